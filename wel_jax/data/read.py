"""Users' files and tables, as `Annotations`, with an account of how they were read."""

import dataclasses
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.data import forms, layout, lewidi, own_tables, shapes, tools
from wel_jax.data.cells import Inherited, as_cell, repeated
from wel_jax.data.classes import classify, further_question, with_annotators
from wel_jax.data.controls import Controls, apply_controls, person_key
from wel_jax.data.export import Columns, Export
from wel_jax.data.formats import read_table
from wel_jax.data.join import agreed, describe, join, split_by_name
from wel_jax.data.labels import label_key
from wel_jax.data.table import Account, Table, plain_name
from wel_jax.data.texts import NO_TEXT, has_texts, lend_texts, with_ids_for_texts
from wel_jax.errors import WelError, closest

log = logging.getLogger(__name__)


class Reading(NamedTuple):
    """The annotations, and what was learned in reading them."""

    annotations: Annotations
    account: list[str]
    """How each file was read, and all that was dropped or merged."""
    checks: Mapping[str, tuple[int, int]]
    """For each annotator who met control tasks, how many they got right, of how many."""


def read_annotations(source: Any, *, dev: Any = (), test: Any = (), **options: Any) -> Annotations:
    """Read a file, a list of files, a DataFrame, a dict of columns or a list of records.

    `dev` and `test` are further sources that make up those splits. The other keywords are the
    reading flags of `wel inspect`: `text`, `item`, `annotator`, `label`, `counts`,
    `multi_label`, `empty`, `also`, `split`, `group`, `exclude`, `drop`, `merge`, `order`, `repeats`
    and `encoding`, and the `seed` for ties.

    >>> rows = {"review": ["Hi", "Hi"], "rater": ["ann", "bo"], "tone": ["ok", "unsure"]}
    >>> read_annotations(rows, label="tone", merge={"unsure": "rude"}).votes.tolist()
    [[1.0, 1.0]]
    """
    return logged(read(source, dev, test, options)).annotations


def logged(reading: Reading) -> Reading:
    """The reading, once its account is logged."""
    for line in reading.account:
        log.info("%s", line)
    return reading


def read(
    source: Any,
    dev: Any,
    test: Any,
    options: Mapping[str, Any],
    inherited: Any = None,
    needs_text: bool = True,
) -> Reading:
    """Read the sources, with `dev` and `test` as those splits, by the flags in `options`.

    The `inherited` flags fill in for those, as far as the data has what they name. Unless it
    `needs_text`, an item may lack one, and if all do, the annotations have no `fields`.
    """
    given, controls = _options(options)
    usual, earlier = _options(inherited or {})
    for key in {*(inherited or {})} - {*options, *Columns._fields}:
        value: Any = getattr(earlier, key)
        marked: Any = tuple(map(Inherited, value)) if isinstance(value, tuple) else Inherited(value)
        changes: Any = {key: value if key in ("seed", "multi_label") else marked}
        controls = controls._replace(**changes)
    if controls.multi_label and [*controls.order] not in ([], ["none"]):
        raise WelError("classes that are ticked one by one are no scale. Leave out --order.")
    if not _sources(source):
        raise WelError("there is nothing to read. Name a file, or pass a table with rows.")
    held = {"": source, "dev": dev, "test": test}
    sources = [(x, split) for split in held for x in _sources(held[split])]
    exports = [_export(*source, given, usual, controls) for source in sources]

    def flags(export: Export) -> Columns:
        return _with_usual(given, usual, export.table)

    found, lent = lend_texts(exports, max(map(flags, exports), key=lambda x: len(x.text)))
    if textless := not (needs_text or given.text or any(map(has_texts, found))):
        found = [with_ids_for_texts(export, flags(export)) for export in found]
        given = given._replace(text=[NO_TEXT])
    by_name = iter(split_by_name([x.table.account.name for x in found if not x.split]))
    found = [layout.resolve(x._replace(split=x.split or next(by_name)), flags(x)) for x in found]
    notes: list[str] = []
    annotations, judged = _assemble(
        found, [*dict.fromkeys(given.also)], controls, needs_text, notes
    )
    annotations = dataclasses.replace(annotations, fields=()) if textless else annotations
    lines = [line for x in found for line in _account(x.table.account, describe(x), judged)]
    lines += [line for x in lent for line in _account(x.account, "texts for other files", x)]
    return Reading(annotations, lines + [f"  {note}" for note in notes], _checks(found))


def _export(source: Any, split: str, given: Columns, usual: Columns, controls: Controls) -> Export:
    export = tools.recognise(read_table(source, given.names() + usual.names(), controls.encoding))
    _check_any_left(export.table)
    export = own_tables.without_mark_as_a_role(export)
    if controls.multi_label:
        export = export._replace(table=own_tables.with_sets_as_lists(export.table))
    named = _with_usual(given, usual, export.table)._replace(split="", group="", also=())
    return forms.convert(export, named.names())._replace(
        split=split, multi_label=controls.multi_label
    )


def _with_usual(given: Columns, usual: Columns, table: Table) -> Columns:
    """The given columns, and for each other role the usual ones, if the table has them all."""
    usual = usual._replace(label=(), counts=()) if given.label or given.counts else usual
    usual = usual._replace(annotator="") if given.label[1:] else usual
    fitting: Any = (x if table.has(*[x] if isinstance(x, str) else x) else x[:0] for x in usual)
    return Columns._make(own or other for own, other in zip(given, fitting))


def _account(account: Account, kind: str, kept: Table) -> list[str]:
    lines = account.lines(kept.numbers[kept.origins == account])
    return [f"{account.name}: {kind}", *(f"  {line}" for line in lines)]


def _options(options: Mapping[str, Any]) -> tuple[Columns, Controls]:
    defaults = Columns._field_defaults | Controls._field_defaults
    values: dict[str, Any] = {}
    for key, value in options.items():
        if key not in defaults:
            raise WelError(f'there is no reading option "{key}".{closest(key, defaults)}')
        if value is None:
            continue
        if isinstance(value, Mapping):
            value = [f"{old}={new}" for old, new in value.items()]
        if defaults[key] == ():
            listed = value if isinstance(value, list | tuple) else [value]
            value = tuple(as_cell(str(word)) for word in listed)
        elif isinstance(defaults[key], str) and not isinstance(value, str):
            raise WelError(f"{key} takes one name, as a string, not {value!r}.")
        elif isinstance(defaults[key], bool) and value not in (True, False):
            raise WelError(f"{key} is True or False, not {value!r}.")
        values[key] = value
    if values.get("repeats", "keep") not in ("keep", "first", "last"):
        raise WelError(f'--repeats takes keep, first or last, not "{values["repeats"]}".')
    if values.get("empty", "") not in ("", "nothing", "missing"):
        raise WelError(f'--empty takes nothing or missing, not "{values["empty"]}".')
    columns = Columns(**{key: values.pop(key) for key in Columns._fields if key in values})
    return columns, Controls(**values)


def _sources(source: Any) -> list[Any]:
    several = isinstance(source, list | tuple) and not any(isinstance(s, dict) for s in source)
    listed = list(source) if several else [source]
    paths = {Path(s).resolve(): Path(s) for s in listed if isinstance(s, str | Path)}
    return [*paths.values(), *(s for s in listed if not isinstance(s, str | Path))]


def _check_any_left(table: Table) -> None:
    if not len(table):
        name, reasons = table.account.name, "; ".join(table.account.lines())
        raise WelError(f"{name} has no judgement to keep ({reasons}). Check it, and --label.")


def _assemble(
    found: Sequence[Export],
    also: Sequence[str],
    controls: Controls,
    needs_text: bool,
    notes: list[str],
) -> tuple[Annotations, Table]:
    (rows, *others), columns = join(found, also, controls.empty), found[0].columns
    remedy = ", or name what identifies an item with --item: that may be the text column"
    texts = [f"text{i}" for i in range(len(columns.text))]
    fields = [agreed(rows, rows["item"], text, "text", remedy) for text in texts]
    blank = np.array([field == "" for field in fields])
    counted = apply_controls(rows, blank.all(0) & needs_text, controls, notes)
    _check_any_left(counted)
    kept = np.flatnonzero(present := np.bincount(counted["item"], minlength=blank.shape[1]) > 0)
    place = np.where(present, present.cumsum() - 1, -1)
    if unjudged := len(fields[0]) - len(kept):
        notes.append(f"items with no judgement, left out: {unjudged:,}")
    if len(fields) == 2 and (halves := blank[:, kept].any(0).sum()):
        notes.append(f"pairs with an empty side, kept: {halves:,}")
    items = rows.take(np.flatnonzero(~repeated(rows["item"]))[kept])
    # A table of counts, or a benchmark, has its classes even where nobody chose one.
    declared = [label for part in found for label in shapes.count_classes(part.columns.counts)]
    declared += [as_cell(x) for cell in set(items[lewidi.SOFT]) for x in json.loads(cell or "{}")]
    judged, classes, values, label = classify(counted, declared, controls, notes)
    # With a row per tick, a person's answer to a further question is on each of their rows.
    once = controls._replace(repeats="first") if len(judged) < len(counted) else controls
    more: dict[str, Any] = {}
    was_picked = rows[own_tables.PICKED_BY] != ""
    if was_picked.any():
        more["picked"] = np.isin(kept, rows["item"][was_picked])
    if columns.group:
        remedy = ", or name a --group that each item has only one of"
        more["group"] = agreed(rows, rows["item"], "group", columns.group, remedy)[kept]
    data = Annotations(
        ids=items["id"].tolist() if "id" in items.cells else [str(n + 1) for n in kept],
        texts=list(zip(*(field[kept] for field in fields))),
        classes=classes,
        values=values,
        item=place[judged["item"]],
        label=label,
        count=judged["count"],
        fields=tuple(map(plain_name, columns.text)),
        split=items["split"].astype("U5"),
        tie_seed=controls.seed,
        also=tuple(further_question(*x, place, once, notes) for x in zip(also, others)),
        **more,
    )
    data = with_annotators(data, judged)
    of_sets = data.multi_label or any(extra.distributions.ndim == 3 for extra in data.also)
    if controls.empty and not (of_sets or isinstance(controls.empty, Inherited)):
        raise WelError("--empty is for sets of labels. Pass --multi-label too, or leave it out.")
    changed = controls.exclude or controls.drop or controls.merge or controls.repeats != "keep"
    stored = not (changed or data.multi_label) and all(x.tool == "Le-Wi-Di" for x in found)
    return _with_stored_labels(data, items) if stored else data, counted


def _with_stored_labels(annotations: Annotations, items: Table) -> Annotations:
    """A benchmark is scored against its organisers' labels, with their rounding and their ties."""
    index = {label_key(label): c for c, label in enumerate(annotations.classes)}
    soft, hard = annotations.soft.copy(), np.full(len(annotations), -1)
    for i, (shares, label) in enumerate(zip(items[lewidi.SOFT], items[lewidi.HARD])):
        if stored := json.loads(shares):
            if not all(isinstance(share, int | float) for share in stored.values()):
                raise WelError(f"{items.place(i)}, is multi-label data. Pass --multi-label.")
            soft[i] = 0
            soft[i, [index[label_key(as_cell(name))] for name in stored]] = list(stored.values())
        hard[i] = index.get(label_key(label), hard[i])
    return dataclasses.replace(annotations, stored_soft=soft, stored_hard=hard)


def _checks(found: Sequence[Export]) -> dict[str, tuple[int, int]]:
    checks: dict[str, tuple[int, int]] = {}
    for part in found:
        for who, right in part.checks.get(next(iter(part.columns.label), ""), ()):
            good, total = checks.get(person_key(who), (0, 0))
            checks[person_key(who)] = good + int(right), total + 1
    return checks
