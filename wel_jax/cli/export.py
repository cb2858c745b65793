"""The command `wel export`."""

import argparse
import logging

from wel_jax.annotations import Text
from wel_jax.cli import common
from wel_jax.cli.arguments import reading
from wel_jax.data.inputs import read_inputs
from wel_jax.ensemble.model import Ensemble
from wel_jax.errors import WelError
from wel_jax.pipeline.export import check, export
from wel_jax.pipeline.recorded import as_flags
from wel_jax.runtime import process

log = logging.getLogger(__name__)


def main(args: argparse.Namespace) -> None:
    """Distil a saved run into one small model, and print its scores."""
    check(args.out)
    reading_flags = as_flags(reading(args))
    if reading_flags and not args.texts:
        raise WelError(
            f"{reading_flags[0]} says how to read --texts. Name that file, or leave it out."
        )
    process.tune_process()
    teacher = Ensemble.load(args.folder, precision="auto")
    unlabelled: list[Text] = []
    for path in args.texts or ():
        for piece in read_inputs(path, teacher.fields, **reading(args)):
            unlabelled += piece.texts
    common.show(*export(teacher, args.folder, args.out, unlabelled, args.encoder))
    log.info("Wrote %s. Its README.md says how to use it.", args.out)
