"""Reading what an estimate starts from: a pool, people's labels of some of it, and any run."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.data.cells import column_key
from wel_jax.data.controls import parse_merges
from wel_jax.data.labels import label_key
from wel_jax.data.machines import confidence_flags, fits, patterns
from wel_jax.data.options import parse_options
from wel_jax.data.own_tables import PICKED_BY, WITHIN
from wel_jax.data.read import TO_COUNT_VOTES, Reading, list_sources, logged, read
from wel_jax.errors import WelError, listing
from wel_jax.estimates.matching import rows_of
from wel_jax.estimates.pool import Pool, Wanted, read_pool
from wel_jax.machine_labels import MachineLabels
from wel_jax.storage.known_texts import KnownTexts
from wel_jax.storage.predictions_file import check_has_peoples_labels

if TYPE_CHECKING:
    from wel_jax.ensemble.model import Ensemble

_FOR_EITHER_FILE = ("text", "item", "machine", "confidence")
"""These flags name columns that the pool may have, or the labels, or both."""


class Sources(NamedTuple):
    """A pool, with its labelled items."""

    pool: Pool
    labels: Annotations | None
    rows: np.ndarray
    """[labelled items]: the row of each in the pool, or -1."""
    drawn_within: list[str]
    """The pool's columns within whose groups the labelled items say that they were drawn."""
    model: "Ensemble | None"
    is_learned: np.ndarray
    """[pool's rows]: whether the run learned from its text."""


def read_sources(
    pool_source: Any,
    labels: Any,
    run: Path | None,
    by: str,
    flags: Mapping[str, Any],
    texts: str,
    keep: Sequence[str] = (),
) -> Sources:
    """Read a pool and its labels, and find those in it.

    Args:
        pool_source: A file, or a table in memory.
        labels: Annotation files or tables, or None.
        run: A run's folder, or None.
        by: A column of the pool, or "".
        flags: The reading flags.
        texts: What to do with the pool's texts if there is no run. See `Wanted`.
        keep: Further columns of the pool to read.
    """
    options = parse_options(flags, {})
    model, usual = _open_run(run, flags) if run else (None, {})
    reading = None if labels is None else _read_labels(labels, flags, usual, by, model)
    data = reading.annotations if reading else None
    marks = set(data.columns.get(PICKED_BY, ())) if data else set()
    within = sorted(mark.removeprefix(WITHIN) for mark in marks if mark.startswith(WITHIN))
    within = [by if column_key(name) == column_key(by) else name for name in within]

    wanted = Wanted(
        text=options.given.text,
        item=options.given.item,
        machine=options.controls.machine if patterns(options.controls) else (),
        confidence=options.controls.confidence,
        encoding=options.controls.encoding,
        groupings=list(dict.fromkeys(filter(None, [by, *within]))),
        fields=model.fields if model else data.fields if data else (),
        texts="needed" if model else texts,
        keep=keep,
    )
    if data:
        wanted = wanted._replace(multi_label=data.multi_label)
    pool = read_pool(Path(pool_source) if isinstance(pool_source, str) else pool_source, wanted)
    rows = np.zeros(0, int)
    if reading:
        rows = rows_of(reading.annotations, reading.has_ids, pool)
        renamed = {
            label_key(old): new
            for old, new in parse_merges(parse_options(flags, usual).controls.merge)
        }
        pool = dataclasses.replace(pool, machines=_machines_of(pool, reading, wanted, renamed))
    is_learned = np.zeros(pool.size, bool)
    if run and model:
        is_learned = KnownTexts(run, len(model.fields)).learned_from(pool.texts)
    return Sources(pool, data, rows, within, model, is_learned)


def _open_run(run: Path, flags: Mapping[str, Any]) -> tuple["Ensemble", dict[str, Any]]:
    """Return a run's model, and the flags that its annotations were read with. This imports JAX."""
    from wel_jax.ensemble.model import Ensemble
    from wel_jax.pipeline.new_annotations import usual_reading

    model = Ensemble.load(run)
    usual = usual_reading(model, [run], flags)
    return model, {name: value for name, value in usual.items() if name not in ("split", "group")}


def _read_labels(
    source: Any,
    flags: Mapping[str, Any],
    usual: Mapping[str, Any],
    by: str,
    model: "Ensemble | None",
) -> Reading:
    """Read people's labels, in the classes of any model. `usual` has the flags of its run."""
    check_has_peoples_labels(list_sources(source))
    shared = {name: flags[name] for name in _FOR_EITHER_FILE if flags.get(name)}
    if shared.get("machine") in ("none", ["none"]):
        del shared["machine"]
    given = {name: value for name, value in flags.items() if name not in shared}
    where_present = {**usual, **shared, "by": [by] if by else []}
    reading = logged(read(source, (), (), given, where_present, TO_COUNT_VOTES))
    if model is None:
        return reading
    from wel_jax.pipeline.new_annotations import in_models_classes

    return reading._replace(annotations=in_models_classes(reading.annotations, model))


def _machines_of(
    pool: Pool, reading: Reading, wanted: Wanted, renamed: Mapping[str, str]
) -> MachineLabels | None:
    """Return what the wanted machines say of the pool, in its columns or in the labels' files.

    Raises:
        WelError: If a machine or its confidence is in neither.
    """
    names: list[str] = []
    said, confidence = [], []
    if pool.machines:
        names += pool.machines.names
        said += list(pool.machines.said.T)
        confidence += list(pool.machines.confidence.T)
    for word in wanted.machine:
        pattern, _, _ = word.partition("=")
        if any(fits(name, pattern) for name in names):
            continue
        items = reading.annotations.with_machine_only_items()
        labels = items.machines
        fitting = [name for name in labels.names if fits(name, pattern)] if labels else []
        # A machine that labelled only the sample says nothing of the rest.
        if not (labels and fitting and reading.annotations.machine_only):
            raise WelError(
                f'--machine names "{word}", which is no column of {pool.name}. Add its labels of'
                " the whole pool there, or as a further file of --labels."
            )
        rows = rows_of(items, reading.has_ids, pool)
        labels = labels.only(fitting).at_rows(rows, pool.size)
        names += fitting
        said += list(labels.said.T)
        confidence += list(labels.confidence.T)
    for pattern, _ in confidence_flags(wanted.confidence):
        if not any(fits(name, pattern) for name in names):
            raise WelError(f'--confidence names "{pattern}". Choose from {listing(names)}.')
    if not names:
        return None
    return MachineLabels(tuple(names), np.stack(said, 1), np.stack(confidence, 1), renamed)
