"""Users' files and tables, as `Annotations`, with an account of how they were read."""

import dataclasses
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wel_jax.annotations import Annotations
from wel_jax.data import exports, labels, layout, lewidi, parts, shapes
from wel_jax.data.cells import column_key, factorize, number
from wel_jax.data.controls import Controls, apply_controls, person_key
from wel_jax.data.labels import label_key
from wel_jax.data.layout import Columns
from wel_jax.data.parts import Part
from wel_jax.data.sheet import Sheet, from_memory, plain_name, read_sheet
from wel_jax.errors import WelError, closest, listing

log = logging.getLogger(__name__)


class Reading(NamedTuple):
    annotations: Annotations
    account: list[str]
    """How each file was read, and all that was dropped or merged."""
    checks: Mapping[str, tuple[int, int]]
    """For each annotator who met control tasks, how many they got right, of how many."""


def read_annotations(source: Any, *, dev: Any = (), test: Any = (), **options: Any) -> Annotations:
    """Read a file, a list of files, a DataFrame, a dict of columns or a list of records.

    `dev` and `test` are further sources that make up those splits. The other keywords are the
    reading flags of `wel inspect`: `text`, `item`, `annotator`, `label`, `counts`, `split`,
    `group`, `exclude`, `drop`, `merge`, `order`, `repeats` and `encoding`, and the `seed` for ties.
    """
    reading = read(source, dev, test, options)
    for line in reading.account:
        log.info("%s", line)
    return reading.annotations


def read(
    source: Any, dev: Any, test: Any, options: Mapping[str, Any], usual_text: Sequence[str] = ()
) -> Reading:
    """`usual_text` are the text columns of a sheet that has them, unless `options` names others."""
    given, controls = _options(options)
    main, held = _sources(source), [("dev", _sources(dev)), ("test", _sources(test))]
    if not main:
        raise WelError("there is nothing to read. Name a file, or pass a table with rows.")
    splits = parts.split_by_name([str(s) if isinstance(s, Path) else "" for s in main])
    found = []
    for one, split in [*zip(main, splits), *((one, name) for name, some in held for one in some)]:
        export = exports.recognise(_sheet(one, given, controls.encoding))
        if export.sheet.frame.empty:
            raise WelError(_nothing_left(export.sheet.name, export.sheet.notes))
        familiar = all(export.sheet.matching([column_key(name)]) for name in usual_text)
        columns = given._replace(text=given.text or (usual_text if familiar else ()))
        found.append(Part(export, *layout.resolve(export, columns), split))
    found = parts.without_copies([parts.without_total(part) for part in found])
    notes: list[str] = []
    annotations = _assemble(found, controls, notes)
    account = []
    for part in found:
        account += [part.describe(), *(f"  {note}" for note in part.sheet.notes)]
    return Reading(annotations, account + [f"  {note}" for note in notes], _checks(found))


def _options(options: Mapping[str, Any]) -> tuple[Columns, Controls]:
    defaults = Columns._field_defaults | Controls._field_defaults
    values: dict[str, Any] = {}
    for key, value in options.items():
        if key not in defaults:
            raise WelError(f'there is no reading option "{key}".{closest(key, defaults)}')
        if isinstance(value, Mapping):
            value = [f"{old}={new}" for old, new in value.items()]
        if defaults[key] == ():
            value = tuple(map(str, value if isinstance(value, list | tuple) else [value]))
        values[key] = value
    if values.get("repeats", "keep") not in ("keep", "first", "last"):
        raise WelError(f'--repeats takes keep, first or last, not "{values["repeats"]}".')
    columns = Columns(**{key: values.pop(key) for key in Columns._fields if key in values})
    return columns, Controls(**values)


def _sources(source: Any) -> list[Any]:
    several = isinstance(source, list | tuple) and not any(isinstance(s, dict) for s in source)
    listed = list(source) if several else [source]
    paths = {Path(s).resolve(): Path(s) for s in listed if isinstance(s, str | Path)}
    return [*paths.values(), *(s for s in listed if not isinstance(s, str | Path))]


def _sheet(source: Any, given: Columns, encoding: str) -> Sheet:
    if isinstance(source, Path):
        return read_sheet(source, given.names(), encoding)
    return from_memory(source)


def _nothing_left(name: str, notes: Sequence[str]) -> str:
    reasons = f" ({'; '.join(notes)})" if notes else ""
    return f"{name} has no judgement to keep{reasons}. Check the export, and --label."


def _assemble(found: Sequence[Part], controls: Controls, notes: list[str]) -> Annotations:
    rows, judged = parts.join(found)
    judged["item"] = rows["item"].to_numpy()[judged["row"]]
    # An item takes its text and group from the first of its rows that has them.
    items = rows.drop_duplicates("item").set_index("item")
    for column in [*parts.text_columns(rows), "group"] if len(items) < len(rows) else []:
        if (blank := (items[column] == "").to_numpy()).any():
            later = rows.loc[blank[rows["item"]] & (rows[column] != ""), ["item", column]]
            later = later.drop_duplicates("item")
            items.loc[later["item"], column] = later[column].to_numpy()
    fields = parts.text_columns(items)
    textless = (items[fields] == "").all(axis=1).to_numpy()
    judged = apply_controls(judged, textless, controls, notes)
    name = listing([part.sheet.name for part in found], 3)
    if judged.empty:
        raise WelError(_nothing_left(name, [*found[0].sheet.notes, *notes]))

    kept, item = np.unique(judged["item"], return_inverse=True)
    if unjudged := len(items) - len(kept):
        notes.append(f"items with no judgement, left out: {unjudged:,}")
    items = items.iloc[kept]
    classes, values, label = _classes(name, found, judged, items, controls, notes)
    people: dict[str, Any] = {}
    if judged["annotator"].notna().all():
        codes, annotators = factorize(judged["annotator"].to_numpy(), sort=True)
        people = {"annotator": codes, "annotators": tuple(annotators)}
    annotations = Annotations(
        ids=items["id"].tolist() if "id" in items else [str(n + 1) for n in kept],
        texts=list(zip(*(items[field] for field in fields))),
        classes=classes,
        values=values,
        item=item,
        label=label,
        count=judged["count"].to_numpy(float),
        fields=tuple(plain_name(name) for name in found[0].columns.text),
        split=items["split"].to_numpy("U5"),
        group=items["group"].to_numpy(object) if found[0].columns.group else None,
        tie_seed=controls.seed,
        **people,
    )
    untouched = (
        not (controls.exclude or controls.drop or controls.merge) and controls.repeats == "keep"
    )
    stored = untouched and all(part.export.tool == "Le-Wi-Di" for part in found)
    return _with_stored_labels(annotations, items) if stored else annotations


def _classes(
    name: str,
    found: Sequence[Part],
    judged: pd.DataFrame,
    items: pd.DataFrame,
    controls: Controls,
    notes: list[str],
) -> tuple[tuple[str, ...], tuple[float, ...] | None, np.ndarray]:
    codes, distinct = factorize(judged["label"].to_numpy())
    used = distinct.tolist()
    labels.check_class_count(name, used, int(max(len(judged), judged["count"].sum())), len(items))
    if both := labels.combined(used):
        row, sizes = (
            int(judged["row"][judged["label"] == both].iloc[0]),
            [len(p.sheet.frame) for p in found],
        )
        part = int(np.searchsorted(np.cumsum(sizes), row, "right"))
        shapes.refuse_several(found[part].sheet.place(row - sum(sizes[:part])), both)
    # A table of counts, or a benchmark, has its classes even where nobody chose one.
    declared = [
        label
        for part in found
        if part.columns.counts
        for label in shapes.count_classes(part.columns.counts)
    ]
    if lewidi.SOFT in items:
        declared += [
            label for cell in set(items[lewidi.SOFT]) for label in json.loads(cell or "{}")
        ]
    gone = {label_key(word.partition("=")[0]) for word in [*controls.drop, *controls.merge]}
    by_key = {label_key(x): x for x in declared if label_key(x) not in gone}
    by_key |= {label_key(label): label for label in used}
    plain = [key if number(key) is not None else label for key, label in by_key.items()]
    classes, values = labels.in_order(plain, controls.order)
    notes += labels.doubts(classes)
    index = {label_key(label): c for c, label in enumerate(classes)}
    return classes, values, np.array([index[label_key(label)] for label in used])[codes]


def _with_stored_labels(annotations: Annotations, items: pd.DataFrame) -> Annotations:
    """A benchmark is scored against its organisers' labels, with their rounding and their ties."""
    index = {label_key(label): c for c, label in enumerate(annotations.classes)}
    soft, hard = annotations.soft.copy(), annotations.hard.copy()
    for i, (shares, label) in enumerate(zip(items[lewidi.SOFT], items[lewidi.HARD])):
        if stored := json.loads(shares):
            soft[i] = 0
            soft[i, [index[label_key(name)] for name in stored]] = list(stored.values())
        hard[i] = index.get(label_key(label), hard[i])
    return dataclasses.replace(annotations, stored_soft=soft, stored_hard=hard)


def _checks(found: Sequence[Part]) -> dict[str, tuple[int, int]]:
    checks: dict[str, tuple[int, int]] = {}
    for part in found:
        for who, right in part.export.controls.get(next(iter(part.columns.label), ""), ()):
            good, total = checks.get(person_key(who), (0, 0))
            checks[person_key(who)] = good + int(right), total + 1
    return checks
