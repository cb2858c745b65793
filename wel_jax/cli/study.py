"""`wel study`"""

import argparse
import logging

from wel_jax import devices, experiment, workdir
from wel_jax.cli import job
from wel_jax.data.sources import load
from wel_jax.files import write_text
from wel_jax.report.tables import as_csv, as_latex, as_markdown
from wel_jax.studies.paper import study

log = logging.getLogger(__name__)

_FORMATS = {"md": as_markdown, "csv": as_csv, "tex": as_latex}


def main(args: argparse.Namespace) -> None:
    config = job.configure(args)
    devices.announce(config.require_accelerator)
    experiment.warn_if_slow(config, (2 * config.members.count + 1) * config.study.seeds)
    data, folder = load(config.data).annotations, job.folder_for(args, config, "study")
    with workdir.held(folder):
        tables = study(config, data, folder, args.overwrite)

        def write() -> None:
            for name, table in tables.items():
                for suffix, render in _FORMATS.items():
                    write_text(folder / "tables" / f"table-{name}.{suffix}", render(table))

        devices.on_leader(write)
    log.info("Wrote Markdown, CSV and LaTeX in %s.", folder / "tables")
    job.show(*tables.values())
