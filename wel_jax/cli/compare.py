"""`wel compare`"""

import argparse
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wel_jax.cli.arguments import as_flags, reading
from wel_jax.cli.evaluate import annotations_for
from wel_jax.ensemble.model import Ensemble
from wel_jax.errors import WelError, listing
from wel_jax.evaluation.comparison import FEWEST_ITEMS, UNCLEAR, compare
from wel_jax.pipeline import shared_items
from wel_jax.pipeline.new_annotations import LeftOut, describe_left_out, without_learned
from wel_jax.pipeline.recorded import differing_settings
from wel_jax.report import escape
from wel_jax.report.comparison import differences_table, scores_table
from wel_jax.report.tables import TITLES, Table, as_text, files_for, intervals_table
from wel_jax.runtime import devices
from wel_jax.runtime.claim import held
from wel_jax.runtime.seeds import runs_in
from wel_jax.runtime.workdir import Workdir

log = logging.getLogger(__name__)


def main(args: argparse.Namespace) -> None:
    """Print saved runs' scores side by side, and whether each beats the first."""
    names = [*map(str, args.folders)]
    if len({folder.resolve() for folder in args.folders}) < max(len(names), 2):
        raise WelError(
            "compare needs two or more different runs. Name each once, the oldest first."
        )
    if not args.data and (flags := as_flags(reading(args))):
        raise WelError(f"{flags[0]} says how to read --data. Name that file, or leave it out.")
    titles = _titles(args.folders, args.name)
    devices.tune_process()
    found = _compared(dict(zip(names, map(runs_in, args.folders))), args)
    found["verdicts"] = {name: _verdict(name, names[0], found) for name in names[1:]}
    if args.workdir:
        _save(args.workdir, found, titles, args.data or ())
    if args.json:
        return print(json.dumps(found, indent=1))
    shown = dict(zip(names, args.name or names))
    results = {shown[name]: found["results"][name] for name in names}
    ends = {shown[name]: found["intervals"][name] for name in names}
    title = f"On {found['items']:,} items, with 95% intervals. F1 should be high, and the rest low."
    printed = [intervals_table(results, ends, "run")._replace(title=title)]
    printed += [scores_table(found, shown)] * (max(found["seeds"].values()) > 1)
    printed += [differences_table(found, shown)]
    rows = [[key, *map(_spelled, values)] for key, values in found["settings"].items()]
    printed += [Table(["setting", *shown.values()], rows, "What differs")] if rows else []
    sentences = [*found["verdicts"].values()]
    for name in names:
        sentences += describe_left_out(shown[name], found["leaks"][name])
    print(*map(escape.terminal, sentences), "", *map(as_text, printed), sep="\n", end="")


def _compared(runs: Mapping[str, list[Path]], args: argparse.Namespace) -> dict[str, Any]:
    """The comparison of runs, each of which is the folders of its seeds."""
    folders = [folder for seeds in runs.values() for folder in seeds]
    for name, seeds in runs.items():
        if seeds[1:] and (mixed := [*differing_settings(seeds).keys() - {"seed"}]):
            raise WelError(
                f"the seeds in {name} differ in {listing(sorted(mixed))}. Run its `wel run --seeds`"
                " command again, which gives all the same settings."
            )
    left_out: dict[Path, LeftOut | None] = {}
    if args.data:
        models = {folder: Ensemble.load(folder) for folder in folders}
        reference = shared_items.reference_of({x: model._manifest for x, model in models.items()})
        data = annotations_for(models[reference], folders, args.data, args)
        data, left_out = without_learned(data, models)
        shared = shared_items.on_data(models, data)
    else:
        shared = shared_items.on_shared_tests(folders)
    predictions = {name: [shared.predictions[x] for x in seeds] for name, seeds in runs.items()}
    found = compare(predictions, shared.targets, shared.clusters)
    found["leaks"] = {name: left_out.get(seeds[0]) for name, seeds in runs.items()}
    found["seen"] = {name: sum((found["leaks"][name] or {}).values()) for name in runs}
    return found | {"settings": differing_settings([x[0] for x in runs.values()])}


def _titles(folders: Sequence[Path], given: Sequence[str] | None) -> dict[str, str]:
    """What the saved tables call each folder: the given name, or its own if that is enough."""
    if given and not len(given) == len(set(given)) == len(folders):
        raise WelError(f"there are {len(folders)} runs. Give each a --name of its own, or none.")
    paths, short = [*map(str, folders)], [folder.resolve().name for folder in folders]
    return dict(zip(paths, given or (short if len(set(short)) == len(short) else paths)))


def _save(folder: Path, found: Any, titles: Mapping[str, str], inputs: Sequence[str]) -> None:
    both = {"scores": scores_table(found, titles), "differences": differences_table(found, titles)}
    files = files_for(both, "comparison.tex")
    with held(home := Workdir(folder, tuple(map(Path, inputs)), purpose="a comparison")):
        home.check(*files)
        for name, text in files.items():
            home.write_text(name, text)
    log.info("Wrote the tables in %s. pdflatex compiles comparison.tex, which has both.", folder)


def _spelled(value: Any) -> str:
    if value is None:
        return ""
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= 50 else "…" + text[-49:]


def _verdict(name: str, first: str, found: Mapping[str, Any]) -> str:
    """CE decides, as it is what a run is fitted for. Several metrics would find chance wins."""
    paired, start = found["paired"][name], f"{name} against {first}:"
    if found["items"] < FEWEST_ITEMS:
        return f"{start} {UNCLEAR}, as {found['items']} items are too few to tell."
    verdict = paired["ce"]["verdict"]
    has_seeds = min(found["seeds"][name], found["seeds"][first]) > 1
    subject = "this setting" if has_seeds else "this model"
    words = (
        f"{start} {UNCLEAR}, by CE."
        if verdict == UNCLEAR
        else f"{start} {subject} is {verdict}, by CE."
    )
    if others := [m for m, x in paired.items() if x["verdict"] not in (verdict, UNCLEAR)]:
        clear = (f"its {TITLES[metric]} is {paired[metric]['verdict']}" for metric in others)
        words += f" Yet {' and '.join(clear)}."
    if not has_seeds and (others or verdict != UNCLEAR):
        words += " That may be one seed's luck. To compare settings, train each with --seeds 3."
    return words
