"""Opening what earlier releases stored. The rest of the package knows only today's format."""

import contextlib
import dataclasses
import itertools
import re
import sys
import types
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax.annotations import Text
from wel_jax.errors import WelError
from wel_jax.questions import task_for
from wel_jax.runtime.files import read_arrays, read_json

OBSOLETE_FILES = ("members/seen.npz", "members/single.npz", "annotators.csv")
"""What a run of format 1 or 2 had and today's lacks. They go when it is saved again."""
TEXT_HASHES = "members/seen.npz"
"""Up to format 2, a run and a saved model had a salted hash of each of their texts here."""

_FIELD_SEPARATOR = " | "
_MOST_WAYS_TO_SPLIT = 1000


def texts_from_items_table(run: Path, fields: int) -> dict[str, dict[str, Text]] | None:
    """Recover the texts of a run of format 1 or 2 from its `items.csv`, by split and id.

    That table joins a text's fields with " | ", which a field may itself contain. So each way of
    parting a cell into `fields` fields is checked against the hashes that the run kept of its
    texts. The result is None if the table is missing or unusable.
    """
    from wel_jax.data.formats import read_table

    try:
        table = read_table(run / "items.csv")
    except WelError:
        return None
    if not {"id", "split", "text"} <= table.cells.keys():
        return None
    ways_by_row = [_ways_to_split(joined, fields) for joined in table["text"]]
    is_known = hashed_texts(
        run, [way for ways in ways_by_row for way in ways], ("train", "dev", "test")
    )
    known = iter(itertools.repeat(False) if is_known is None else is_known)
    by_split: dict[str, dict[str, Text]] = {"train": {}, "dev": {}, "test": {}}
    for item_id, split, ways in zip(table["id"], table["split"], ways_by_row):
        matching = [way for way in ways if next(known)]
        if split in by_split:
            by_split[split][item_id] = (matching or ways)[-1]
    return by_split if by_split["train"] and by_split["dev"] else None


def _ways_to_split(joined: str, fields: int) -> list[Text]:
    """List the ways to part a cell of `items.csv` at its separators, into `fields` fields."""
    # A reader strips the space before the separator that follows an empty first field.
    if fields > 1 and joined.startswith("| "):
        joined = " " + joined
    parts = joined.split(_FIELD_SEPARATOR)
    parts = [""] * (fields - len(parts)) + parts
    ways = []
    all_cuts = itertools.combinations(range(1, len(parts)), fields - 1)
    for cuts in itertools.islice(all_cuts, _MOST_WAYS_TO_SPLIT):
        spans = itertools.pairwise([0, *cuts, len(parts)])
        ways.append(tuple(_FIELD_SEPARATOR.join(parts[start:end]) for start, end in spans))
    return ways


def hashed_texts(run: Path, texts: Sequence[Text], splits: Sequence[str]) -> np.ndarray | None:
    """Return whether each text is in one of these splits, by the `TEXT_HASHES` of a folder.

    The result is None for a folder with no such file.
    """
    from wel_jax.data.clusters import text_hashes

    salt = read_arrays(run / TEXT_HASHES, "salt")
    if not salt:
        return None
    # The first release kept no hashes of test.
    known = [hashes for split in splits for hashes in read_arrays(run / TEXT_HASHES, split)]
    return np.isin(text_hashes(str(salt[0]), texts), np.concatenate([np.zeros(0, "<u8"), *known]))


_STARTS_OF_OUR_FILES = {
    "items.csv": rb"id,(split,)?text,votes_.*,majority,disagreement",
    "annotators.csv": rb"annotator,workload,shared_items,rate_",
    "sweep.csv": rb"coef_f1,coef_ce,coef_md,coef_l2,",
    "ranking.csv": rb"annotator,workload,annohard,annosoft,",
    "grid.csv": rb"feature,learner,weighting,balanced_accuracy,",
    "trials.csv": rb"(train|members)\.learning_rate,.*dev_loss",
    "report.html": rb"(?s).*wel-jax report</title>",
    "tables/table-*.*": rb"(?s)(## |\\begin\{table\}).*\(Tables? \d|"
    rb"(train,dev|view,|terms,|parameter,over|method,)",
    "annotators/annotators.csv": rb"annotator,workload,shared_items,rate_",
    "annotators/groups.csv": rb"trait,group,people,judgements,",
    "annotators/report.html": rb"(?s).*wel-jax report</title>",
    **dict.fromkeys(
        ("run.json", "ensemble.json", "report.json", "baselines.json", "texts.json"),
        rb'\{\s*"format": \d+,',
    ),
}
"""For each pattern of names, how such a file begins if a command wrote it."""
_FILES_OF_MEMBERS = (
    *("members/*/tokenizer.json", "members/*/architecture.json", "members/*/curves/*.csv"),
    *("members/*/logits.npz", "members/*/out_of_fold.npz"),
    *("members/seen.npz", "members/single.npz", "annotators/model.npz"),
)
_OURS_BESIDE = {
    "run.json": (
        "ensemble.json",
        "stack.npz",
        "familiarity.npz",
        "trials.log",
        "cells/*-*-*-*.npz",
        *_FILES_OF_MEMBERS,
    ),
    "ensemble.json": ("run.json", *_FILES_OF_MEMBERS),
    "sweep.csv": ("sweep-tradeoff.png", "sweep-weights.png"),
}
"""Files that cannot be recognised by their first bytes, or that may be damaged. They count as ours
if the folder has the file that is their key, and that one was recognised."""
_CHECKPOINT = re.compile(r"trunk|chars|probe|(random|topann|soft|own|progress)-\d+(-fold\d+)?")


def recognise_files(folder: Path) -> list[str]:
    """Return the names of the files that commands wrote in a folder that has no ledger.

    The ledger lists the files that commands may replace, and the first release kept none. So the
    files are recognised by their names and their first bytes.
    """
    paths = []
    for pattern, start in _STARTS_OF_OUR_FILES.items():
        paths += [path for path in folder.glob(pattern) if _starts_with(path, start)]
    recognised_keys = [name for name in _OURS_BESIDE if folder / name in paths]
    for key in recognised_keys:
        for pattern in _OURS_BESIDE[key]:
            paths += folder.glob(pattern)
    if {"run.json", "ensemble.json"} & set(recognised_keys):
        paths += [path for path in folder.glob("members/*/*/") if _CHECKPOINT.fullmatch(path.name)]
    # A table of curves is ours only if it is named after a member.
    ours = [
        path for path in paths if path.parent.name != "curves" or _CHECKPOINT.fullmatch(path.stem)
    ]
    return [path.relative_to(folder).as_posix() for path in ours]


def _starts_with(path: Path, pattern: bytes) -> bool:
    """Return whether a path is a file whose first bytes match a regular expression."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(pattern, file.read(2**16)))


_IMPLIED_SETTINGS = {
    "train.optimiser": "adamw",
    "train.item_weights": "equal",
    "members.folds": 0,
    "text.windows": 1,
    "members.head": "crowd",
    "train.select": "ce",
    "train.patience": 0,
}
"""What a group was made with, where its release did not yet have the key."""
_EARLIER_DEFAULTS = {
    "train.learning_rate": (1e-4, 3e-5),
    "members.learning_rate": (1e-4,),
    "train.dropout": (0.1,),
    "members.kind": ("encoder",),
}
"""The values that shipped configs had, up to format 2, for keys that are now `auto`."""


def run_record(saved: Mapping[str, Any], run: Path) -> Mapping[str, Any]:
    """Return the content of a `run.json` of any format in today's form.

    Args:
        saved: The file's content.
        run: Its folder. The first release kept the config only in `report.json`.
    """
    from wel_jax.config.values import flatten

    if saved["format"] >= 3:
        return saved
    settings = _settings(saved["settings"])
    values: dict[str, Any] = {}
    if saved.get("config"):
        values = {**saved["config"]["defaults"], **saved["config"]["values"]}
    else:
        with contextlib.suppress(WelError, KeyError, TypeError):
            values = flatten(read_json(run / "report.json")["config"])
    return {
        "settings": settings,
        "values": {"threshold.confidence": 0.0, **values},  # Its thresholds promised nothing.
        "reading": saved.get("reading") or _reading_flags(values),
        "arguments": saved.get("arguments"),
        "carried": _carried_values(settings, values, has_config=bool(saved.get("config"))),
    }


def _settings(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of a `run.json` of format 1 or 2 with today's keys and values."""
    group_names = {key.split(".")[1] for key in saved if key.startswith("groups.")}
    prefixes = ["", *(f"groups.{name}." for name in group_names)]
    settings = {
        prefix + key: value for prefix in prefixes for key, value in _IMPLIED_SETTINGS.items()
    }
    settings["data.join_near_duplicates"] = False
    for key, value in saved.items():
        settings[key] = value
        if key.endswith("train.loss") and isinstance(value, str):
            settings[key] = {"source": value}
        if key.endswith("text.max_length") and isinstance(value, str):
            length, windows = re.findall(r"\d+", value)  # As in "64 in each of 2 text.windows".
            settings[key] = int(length)
            settings[key.replace("max_length", "windows")] = int(windows)
    return settings


def _reading_flags(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the reading flags among a config's values."""
    from wel_jax.data.sources import reading_options

    section = {
        key[len("data.") :]: value for key, value in values.items() if key.startswith("data.")
    }
    return reading_options(section, {})


def _carried_values(
    settings: Mapping[str, Any], values: Mapping[str, Any], has_config: bool
) -> dict[str, Any]:
    """Return the old defaults that a folder of format 1 or 2 was made with, by config key.

    A command that resumes the folder uses them in place of today's defaults, so that the saved
    members still match its settings.

    Args:
        settings: Its settings.
        values: Its config's values, as far as it has them.
        has_config: Whether its `run.json` has a config, which the first release's lacks.
    """
    carried = {
        "data.join_near_duplicates": False,
        "data.draw": values.get("data.draw", "stratified"),
    }
    for key, value in settings.items():
        for ending, defaults in _EARLIER_DEFAULTS.items():
            if key.endswith(ending) and value in defaults:
                carried[key] = value
    # The first release had ten members by default. Later ones did if any key of theirs was set.
    has_members = "members.view" in settings and not settings["members.folds"]
    if settings["command"] == "run" and has_members:
        count = values.get("members.count", 10)
        if count == 0 or (count == 10 and not has_config):
            carried["members.count"] = 10
    # The first release's study trained independent members, whatever the config said.
    if settings["command"] == "study" and not has_config:
        carried["members.trunk"] = settings["members.trunk"]
    return carried


def manifest(saved: Mapping[str, Any], run: Path) -> Mapping[str, Any]:
    """Return the content of an `ensemble.json` of any format in today's form.

    Args:
        saved: The file's content.
        run: Its folder, whose checkpoints show the sizes that the first release did not write.
    """
    if saved["format"] >= 3:
        return saved
    groups = [group_entry(group, run) for group in saved["groups"]]
    return {**saved, "groups": groups, "readout": {"steepness": 0, **saved["readout"]}}


def group_entry(saved: Mapping[str, Any], run: Path | None) -> dict[str, Any]:
    """Return a group of an `ensemble.json` of format 1 or 2 in today's form.

    `run` is the run's folder, whose checkpoints show any sizes that the entry lacks, or None.
    """
    name = saved["folder"].removeprefix("members/")
    kind = "encoder" if saved["kind"] in ("independent", "shared") else saved["kind"]
    entry = {"name": name, "kind": kind, "members": saved["members"]}
    if "architecture" in saved:
        folder = run and run / "members" / Path(name).name
        entry["architecture"] = architecture(saved["architecture"], folder)
        entry["text"] = saved["rules"]
        entry["pooling"] = saved["pooling"]
        entry["shares_trunk"] = saved["kind"] == "shared"
    return entry


def architecture(saved: Mapping[str, Any], folder: Path | None) -> dict[str, Any]:
    """Return an encoder's saved sizes with all of today's keys.

    The first release left out the sizes that the arrays' shapes show. Those are read from any
    checkpoint in the group's `folder`. If there is none, they are 0, since no member will be
    loaded.
    """
    from wel_jax.storage import checkpoint

    sizes = {"family": "bert", "options": [], "pretrained": "", **saved}
    if "hidden" in sizes:
        return sizes
    sizes |= dict.fromkeys(("hidden", "intermediate", "words", "positions", "types"), 0)
    # The second pattern finds members such as `random-00`, and leaves out `progress-0001`.
    candidates = [*folder.glob("trunk"), *sorted(folder.glob("[!p]*-[0-9]*"))] if folder else []
    for path in candidates:
        with contextlib.suppress(WelError, KeyError):
            params = checkpoint.load(path)
            for table in ("words", "positions", "types"):
                sizes[table] = len(params["embeddings"][table])
            sizes["hidden"], sizes["intermediate"] = params["layer_0"]["up"]["kernel"].shape
            break
    return sizes


def epoch_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    """Return the arrays of a saved epoch of any format, with the optimiser's state numbered.

    The first release saved AdamW's state by name. Today it is a numbered list, which ends in a
    second copy of the step count, for the learning rate's schedule.
    """
    import jax

    # Up to format 2, CE picked the epoch, and only whole epochs were saved.
    if "steps" not in arrays:
        arrays |= {"dev_scores": arrays["dev_ce"], "steps": np.array(arrays["losses"].shape[2:])}
    if "adam" not in arrays:
        return arrays
    adam = arrays.pop("adam")
    leaves = jax.tree.leaves([adam["count"], adam["mu"], adam["nu"], adam["count"].copy()])
    return {**arrays, **{f"optimiser_{number:05}": leaf for number, leaf in enumerate(leaves)}}


def linear_member(
    arrays: dict[str, Any], notes: Mapping[str, Any]
) -> tuple[dict[str, Any], Mapping[str, Any]]:
    """Return the arrays and the notes of a linear member's checkpoint, in today's form.

    Up to format 2 the notes listed the n-grams, where today the arrays have their sorted hashes.
    The first release did not note how many characters it read, which was `MAX_CHARACTERS`.
    """
    from wel_jax.baselines.characters import hash_ngrams
    from wel_jax.models.text import MAX_CHARACTERS

    if "hashes" in arrays:
        return arrays, notes
    hashes = hash_ngrams(notes["ngrams"])
    if len(hashes) != len(arrays["idf"]):
        raise ValueError("the n-grams and their weights differ in number")
    order = hashes.argsort()
    by_hash = {
        "hashes": hashes[order],
        "idf": arrays["idf"][order],
        "kernel": arrays["kernel"][order],
    }
    return {**arrays, **by_hash}, {"characters": notes.get("characters", MAX_CHARACTERS)}


def purpose_of(name: str, names: Collection[str]) -> str:
    """Infer what a file was written for, such as "a run" or "an audit", from its name.

    This is for a folder whose ledger is too old to say.

    Args:
        name: The file, relative to the folder.
        names: All that commands wrote there.
    """
    if name.startswith(("scores.", "differences.", "comparison.")):
        return "a comparison"
    if name.startswith("tables/"):
        return "a study"
    if name in ("labels.csv", "suspects.csv", "revisit.csv", "consensus.html"):
        return "a consensus"
    is_shared_table = name in ("items.csv", "annotators.csv") and "ensemble.json" not in names
    if is_shared_table or name in ("pairs.csv", "groups.csv", "audit.html"):
        if "consensus.html" in names:
            return "a consensus"
        if "audit.html" in names:
            return "an audit"
    return "a run"


class _Dropped:
    """Stands for a class of an old pickle whose value is needed no more."""

    def __new__(cls, *fields: Any) -> "_Dropped":
        """Accept whatever fields the old class had, and keep none."""
        return super().__new__(cls)


def provide_pickled_names() -> None:
    """Register the old names of classes that a pickled `Ensemble` of format 1 or 2 refers to.

    `SeenTexts` is gone, and gets a stand-in. `TextPlan` has moved to another module.
    """
    from wel_jax.config import groups, plan

    module = types.ModuleType("wel_jax.ensemble.seen")
    vars(module)["SeenTexts"] = _Dropped
    sys.modules[module.__name__] = module
    vars(plan)["TextPlan"] = groups.TextPlan


def _pickled_groups(
    saved_entries: Sequence[Mapping[str, Any]], groups: Mapping[str, Any]
) -> tuple[list[object], dict[str, object]]:
    """Return today's entries and loaded groups, for those in a pickle of format 1 or 2.

    Args:
        saved_entries: The groups as that format's `ensemble.json` has them.
        groups: The unpickled groups by their folders. One whose members are all pruned is absent.
    """
    from wel_jax.members.encoder_group import EncoderGroup
    from wel_jax.members.kinds.linear import LinearGroup
    from wel_jax.models.text import window_width
    from wel_jax.storage.group_entry import GroupEntry

    entries: list[object] = []
    loaded: dict[str, object] = {}
    for saved in saved_entries:
        group = groups.get(saved["folder"])
        if isinstance(group, EncoderGroup):
            encoder = group.encoder.clone(window=window_width(group.text))
            group = dataclasses.replace(group, encoder=encoder)
            sizes = vars(group.encoder.architecture)
            saved = {**saved, "architecture": {**saved["architecture"], **sizes}}
        if isinstance(group, LinearGroup):
            old = vars(group)
            arrays = {"idf": old["vectorizer"].idf_, "kernel": old["kernel"], "bias": old["bias"]}
            notes = {**old, "ngrams": old["vectorizer"].ngrams_}
            group = LinearGroup.from_checkpoint(*linear_member(arrays, notes))
        entry = GroupEntry.from_json(group_entry(saved, run=None))
        entries.append(entry)
        if group is not None:
            loaded[entry.name] = group
    return entries, loaded


def majorities(run: Path, soft: np.ndarray, hard: np.ndarray) -> np.ndarray:
    """Return `has_majority` for a split in the stack of a run of format 1 or 2, which lacks it.

    Args:
        run: The run's folder.
        soft: [items, classes], the split's shares.
        hard: Its labels, in which a hash broke each tie unless a shared task published them.
    """
    with contextlib.suppress(WelError, KeyError, TypeError):
        dataset = read_json(run / "report.json")["config"]["data"]["name"]
        # These four publish a label for every item, so none counts as a tie.
        if dataset in ("armis", "convabuse", "hsbrexit", "mdagreement"):
            return np.ones(hard.shape, bool)
    if hard.ndim == 2:  # In multi-label data, a class is tied if exactly half ticked it.
        return abs(soft - 0.5) > 1e-6
    return (soft > soft.max(1, keepdims=True) - 1e-6).sum(1) == 1


def annotator_arrays(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the fields of an `AnnotatorModel`, each with an axis of questions before its last.

    Up to format 2, a model of one label had no such axis, and it is added here. The first field,
    `centre`, has two axes only if the model has it already.
    """
    if arrays[0].ndim == 2:
        return list(arrays)
    return [array[..., None, :] for array in arrays]


def pickled_ensemble(state: dict[str, Any]) -> dict[str, Any]:
    """Return today's attributes of an `Ensemble`, from the state in a pickle of any format.

    Up to format 2 the state had no `format`, the manifest had no task, and the arrays of a model
    of one label had no axis of questions.
    """
    attributes = dict(state)
    if attributes.pop("format", None):
        return attributes
    attributes.pop("_seen", None)
    old_manifest = attributes["_manifest"]
    entries, attributes["_groups"] = _pickled_groups(old_manifest.groups, attributes["_groups"])
    attributes["_manifest"] = _manifest_with_task(old_manifest, entries)
    people = attributes.get("_people")
    if people is not None:
        model = people.model._make(annotator_arrays(people.model))
        attributes["_people"] = people._replace(model=model)
    return attributes


def _manifest_with_task(manifest: Any, groups: Sequence[object]) -> Any:
    """Return a new `Manifest` for one that was unpickled with the fields of format 1 or 2."""
    old = vars(manifest)
    task = task_for(old["classes"], old["values"], multi_label=old["prior"].ndim == 2)
    return type(manifest)(
        task=task,
        fields=old["fields"],
        groups=tuple(groups),
        readout=old["readout"]._replace(bias=old["readout"].bias.reshape(task.shape)),
        prior=old["prior"].reshape(task.shape),
        thresholds=old.get("thresholds", ()),
    )
