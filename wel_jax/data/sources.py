"""The data that a config's `data` section names, with its splits."""

import logging
from pathlib import Path

from ml_collections import ConfigDict

from wel_jax.annotations import Annotations
from wel_jax.data.controls import Controls
from wel_jax.data.layout import Columns
from wel_jax.data.read import Reading, read
from wel_jax.data.splits import with_splits
from wel_jax.errors import WelError

log = logging.getLogger(__name__)

DEMO = Path(__file__).with_name("demo.csv")


def load(section: ConfigDict) -> Reading:
    options = {key: section[key] for key in Columns._fields + Controls._fields}
    if section.files or section.name == "demo":
        reading = read(section.files or DEMO, section.dev, section.test, options)
    elif section.name:
        from wel_jax.data.builders import load_dataset

        options.pop("seed")
        options |= {"dev": section.dev, "test": section.test}
        if given := [key for key, value in options.items() if value and value != "keep"]:
            raise WelError(f"--{given[0]} is for your own files. Pass them with --data.")
        reading = Reading(load_dataset(section.name), [], {})
    else:
        raise WelError("the config names no data. Set data.name or data.files.")
    for line in reading.account:
        log.info("%s", line)
    return reading._replace(annotations=divided(reading.annotations, section))


def divided(data: Annotations, section: ConfigDict) -> Annotations:
    return with_splits(data, section.dev_share, section.test_share, section.seed)
