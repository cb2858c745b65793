"""The data that a config's `data` section names, with its splits."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wel_jax.annotations import Annotations
from wel_jax.config.plan import DataPlan
from wel_jax.data.read import Reading, list_sources, read
from wel_jax.data.splits import with_splits
from wel_jax.data.unseen import with_unseen_annotators
from wel_jax.errors import WelError

log = logging.getLogger(__name__)

DEMO = Path(__file__).with_name("demo.csv")

_KEYS_OF_SOURCES = ("name", "files", "dev", "test")
_KEYS_OF_SPLITTING = (
    "seed",
    "dev_share",
    "test_share",
    "unseen_share",
    "draw",
    "join_near_duplicates",
)
"""The other keys of the `data` section are reading flags."""


def load(section: DataPlan, source: Any = None, **keywords: Any) -> Reading:
    """Read annotations, log how, and split them.

    Args:
        section: The config's `data` section.
        source: `Annotations`, or anything that `read_annotations` takes, in place of its files.
        keywords: Keywords of `read_annotations`, in place of its keys.
    """
    reading = _read_source(section, source, keywords)
    for line in reading.account:
        log.info("%s", line)
    data = with_splits(
        reading.annotations,
        section.dev_share,
        section.test_share,
        section.seed,
        section.draw,
        section.join_near_duplicates,
    )
    if section.unseen_share:
        data = with_unseen_annotators(data, section.unseen_share, section.seed)
    return reading._replace(annotations=data)


def _read_source(section: DataPlan, source: Any, keywords: Mapping[str, Any]) -> Reading:
    """Return the annotations that `load` splits, and refuse flags that cannot apply to them."""
    dev = keywords.get("dev", section.dev)
    test = keywords.get("test", section.test)
    options = reading_options(vars(section), keywords)
    if source is None:
        source = section.files or (DEMO if section.name == "demo" else None)
    if source is not None and not isinstance(source, Annotations):
        return read(source, dev, test, {"seed": section.seed, **options})
    if source is None and not section.name:
        raise WelError("the config names no data. Set data.name or data.files.")

    # These annotations are read already, so a flag could only say what is so anyway.
    holds_sets = source.multi_label if source is not None else section.name == "varierrnli"
    flags = [key for key, value in {**options, "dev": dev, "test": test}.items() if _is_set(value)]
    ignored = [key for key in flags if not (key == "multi_label" and holds_sets)]
    if source is not None:
        if not source.fields:
            raise WelError(
                "these Annotations have no texts to learn from. Name their column with text=, or"
                " pass the file of texts to read_annotations too."
            )
        if ignored:
            raise WelError(
                f"{ignored[0]} is set, and these Annotations are read already. Pass it to"
                " read_annotations, and leave it out of train and of the config's data section."
            )
        return Reading(source, [], {})
    if ignored:
        flag = ignored[0].replace("_", "-")
        raise WelError(f"--{flag} is for your own files. Pass them with --data.")
    from wel_jax.lewidi.builders import load_dataset

    return Reading(load_dataset(section.name), [], {})


def reading_options(section: Mapping[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the reading flags that are set in a `data` section, or as keywords, which win."""
    other_keys = (*_KEYS_OF_SOURCES, *_KEYS_OF_SPLITTING)
    options = {key: value for key, value in section.items() if key not in other_keys}
    options |= {key: value for key, value in keywords.items() if key not in ("dev", "test")}
    return {key: value for key, value in options.items() if _is_set(value)}


def _is_set(value: Any) -> bool:
    """Return whether a reading flag's value is neither its default nor empty."""
    if not isinstance(value, str | tuple | list | bool):
        return True  # Such as a table, which cannot be compared.
    return value not in ("", "keep", (), [], False)


def input_files(section: DataPlan, *sources: Any) -> tuple[Path, ...]:
    """Return the files among a section's sources and these others, which may be lists."""
    files = []
    for source in (section.files, section.dev, section.test, *sources):
        entries = source if isinstance(source, list | tuple) else [source]
        files += [Path(entry) for entry in entries if isinstance(entry, str | Path)]
    return tuple(files)


def tables(section: DataPlan, source: Any, dev: Any, test: Any) -> list[Any]:
    """Return the files and the tables in memory that `load` reads annotations from.

    Each of `source`, `dev` and `test` that is not None takes the place of the section's own.
    """
    listed = []
    for given, configured in [(source, section.files), (dev, section.dev), (test, section.test)]:
        listed += list_sources(configured if given is None else given)
    return [table for table in listed if not isinstance(table, Annotations)]
