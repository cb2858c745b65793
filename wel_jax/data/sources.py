"""The data that a config's `data` section names, with its splits."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wel_jax.annotations import Annotations
from wel_jax.config.plan import DataPlan
from wel_jax.data.read import Reading, read
from wel_jax.data.splits import with_splits
from wel_jax.errors import WelError

log = logging.getLogger(__name__)

DEMO = Path(__file__).with_name("demo.csv")


def load(section: DataPlan, source: Any = None, **keywords: Any) -> Reading:
    """Read and split. A `source` and reading `keywords` take the place of the section's own."""
    dev, test = keywords.pop("dev", section.dev), keywords.pop("test", section.test)
    options = reading_options(vars(section), keywords)
    given = [*options, *(key for key, x in (("dev", dev), ("test", test)) if _is_set(x))]
    if source is None:
        source = section.files or (DEMO if section.name == "demo" else None)
    if isinstance(source, Annotations):
        if given := [key for key in given if not (key == "multi_label" and source.multi_label)]:
            raise WelError(
                f"{given[0]} is set, and these Annotations are read already. Pass it to"
                " read_annotations, and leave it out of train and of the config's data section."
            )
        reading = Reading(source, [], {})
    elif source is not None:
        reading = read(source, dev, test, {"seed": section.seed, **options})
    elif section.name:
        from wel_jax.data.builders import load_dataset

        if given := [key for key in given if (key, section.name) != ("multi_label", "varierrnli")]:
            flag = given[0].replace("_", "-")
            raise WelError(f"--{flag} is for your own files. Pass them with --data.")
        reading = Reading(load_dataset(section.name), [], {})
    else:
        raise WelError("the config names no data. Set data.name or data.files.")
    for line in reading.account:
        log.info("%s", line)
    shares = section.dev_share, section.test_share
    divided = with_splits(
        reading.annotations, *shares, section.seed, section.draw, section.join_near_duplicates
    )
    return reading._replace(annotations=divided)


def reading_options(section: Mapping[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The reading flags that are set, in the section or as keywords."""
    others = (
        "name",
        "files",
        "dev",
        "test",
        "seed",
        "dev_share",
        "test_share",
        "draw",
        "join_near_duplicates",
    )
    options = {key: value for key, value in section.items() if key not in others}
    options |= {key: value for key, value in keywords.items() if key not in ("dev", "test")}
    return {key: value for key, value in options.items() if _is_set(value)}


def _is_set(value: Any) -> bool:
    plain = isinstance(value, str | tuple | list | bool)
    return value not in ("", "keep", (), [], False) if plain else True


def input_files(section: DataPlan, *sources: Any) -> tuple[Path, ...]:
    """The files among the section's sources and these."""
    groups = [section.files, section.dev, section.test, *sources]
    listed = [
        x for group in groups for x in (group if isinstance(group, list | tuple) else [group])
    ]
    return tuple(Path(x) for x in listed if isinstance(x, str | Path))


def tables(section: DataPlan, source: Any, dev: Any, test: Any) -> list[Any]:
    """The files and the tables in memory that `load` reads annotations from."""
    found: list[Any] = []
    for given, own in ((source, section.files), (dev, section.dev), (test, section.test)):
        given = own if given is None else given
        several = isinstance(given, list | tuple) and not any(isinstance(x, dict) for x in given)
        found += given if several else [given]
    return [table for table in found if not isinstance(table, Annotations)]
