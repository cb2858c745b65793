"""The command `wel compare`."""

import argparse
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wel_jax.cli import common
from wel_jax.cli.arguments import reading
from wel_jax.ensemble.model import Ensemble
from wel_jax.errors import WelError, listing
from wel_jax.evaluation.comparison import Comparison, compare
from wel_jax.metrics import ANNOTATOR_F1, chosen_metrics
from wel_jax.pipeline import shared_items
from wel_jax.pipeline.new_annotations import (
    LeftOut,
    annotations_for,
    describe_left_out,
    without_learned,
)
from wel_jax.pipeline.recorded import as_flags, differing_settings
from wel_jax.pipeline.saved_metrics import metrics_to_report
from wel_jax.report.comparison import (
    describe_difference,
    differences_table,
    has_seeds,
    scores_table,
    which_way_is_better,
)
from wel_jax.report.tables import Table, files_for, intervals_table
from wel_jax.runtime import process
from wel_jax.storage.run_folder import RunFolder
from wel_jax.storage.workdir import Workdir

log = logging.getLogger(__name__)

_LONGEST_VALUE = 50


class _Findings(NamedTuple):
    """All that the command tells. Every mapping but `settings` is by the runs' folders."""

    comparison: Comparison
    verdicts: dict[str, str]
    left_out: dict[str, LeftOut | None]
    settings: dict[str, list[object]]
    """The keys that differ, with each run's value."""


def main(args: argparse.Namespace) -> None:
    """Print saved runs' scores side by side, and whether each beats the first."""
    distinct_folders = {folder.resolve() for folder in args.folders}
    if len(args.folders) < 2 or len(distinct_folders) < len(args.folders):
        raise WelError(
            "compare needs two or more different runs. Name each once, the oldest first."
        )
    reading_flags = as_flags(reading(args))
    if reading_flags and not args.data:
        raise WelError(
            f"{reading_flags[0]} says how to read --data. Name that file, or leave it out."
        )
    titles = _titles(args.folders, args.name)
    process.tune_process()
    printed_titles = titles if args.name else {run: run for run in titles}
    findings = _compare_runs(args, printed_titles)
    if args.workdir:
        _save(args.workdir, findings.comparison, titles, args.data or ())
    if args.json:
        print(json.dumps(_as_json(findings), indent=1))
    else:
        _show(findings, printed_titles)


def _compare_runs(args: argparse.Namespace, titles: Mapping[str, str]) -> _Findings:
    """Score the command's runs on its `--data`, or else on the test items that they share.

    `titles` has what the verdicts call each run.
    """
    seeds_by_run = {str(folder): _seed_folders(folder) for folder in args.folders}
    folders = [folder for seeds in seeds_by_run.values() for folder in seeds]
    left_out: dict[Path, LeftOut | None] = {}
    if args.data:
        models = {folder: Ensemble.load(folder) for folder in folders}
        manifests = {folder: model._manifest for folder, model in models.items()}
        reference = models[shared_items.reference_of(manifests)]
        data = annotations_for(reference, folders, args.data, reading(args))
        data, left_out = without_learned(data, models)
        shared = shared_items.on_data(models, data)
    else:
        shared = shared_items.on_shared_tests(folders)

    predictions = {
        run: [shared.predictions[folder] for folder in seeds] for run, seeds in seeds_by_run.items()
    }
    section = metrics_to_report(folders, common.metrics_config(args), shared.targets)
    if section.get(ANNOTATOR_F1):
        log.info("This compares the crowd's shares. Each run's report has %s.", ANNOTATOR_F1)
    comparison = compare(predictions, shared.targets, shared.clusters, chosen_metrics(section))
    first_seeds = {run: seeds[0] for run, seeds in seeds_by_run.items()}
    return _Findings(
        comparison,
        verdicts={run: describe_difference(comparison, run, titles) for run in comparison.paired},
        left_out={run: left_out.get(folder) for run, folder in first_seeds.items()},
        settings=differing_settings(list(first_seeds.values())),
    )


def _seed_folders(folder: Path) -> list[Path]:
    """Return the folder of each of a run's seeds, and refuse seeds whose settings differ."""
    seeds = [run.root for run in RunFolder(folder).finished_runs()]
    differing_keys = differing_settings(seeds).keys() - {"seed"} if len(seeds) > 1 else set()
    if differing_keys:
        raise WelError(
            f"the seeds in {folder} differ in {listing(sorted(differing_keys))}. Run the"
            " command that made them again, which gives all the same settings."
        )
    return seeds


def _titles(folders: Sequence[Path], given: Sequence[str] | None) -> dict[str, str]:
    """Return what the tables call each run, by its folder's path.

    That is its `--name` if those are `given`. Otherwise it is the folder's own name, or its whole
    path if two folders have the same name.
    """
    paths = [str(folder) for folder in folders]
    if given:
        if len(given) != len(folders) or len(set(given)) < len(given):
            raise WelError(
                f"there are {len(folders)} runs. Give each a --name of its own, or none."
            )
        return dict(zip(paths, given))
    own_names = [folder.resolve().name for folder in folders]
    are_unique = len(set(own_names)) == len(own_names)
    return dict(zip(paths, own_names if are_unique else paths))


def _as_json(findings: _Findings) -> dict[str, object]:
    """Return what `--json` prints."""
    seen = {run: sum(counts.values()) if counts else 0 for run, counts in findings.left_out.items()}
    return {
        **vars(findings.comparison),
        "leaks": findings.left_out,
        "seen": seen,
        "settings": findings.settings,
        "verdicts": findings.verdicts,
    }


def _show(findings: _Findings, titles: Mapping[str, str]) -> None:
    """Print the verdicts, and then the tables, in which the runs have these titles."""
    comparison = findings.comparison
    sentences = list(findings.verdicts.values())
    for run, title in titles.items():
        sentences += describe_left_out(title, findings.left_out[run])
    results = {title: comparison.results[run] for run, title in titles.items()}
    intervals = {title: comparison.intervals[run] for run, title in titles.items()}
    heading = (
        f"On {comparison.items:,} items, with 95% intervals. {which_way_is_better(comparison)}"
    )
    settings = [[key, *map(_as_cell, values)] for key, values in findings.settings.items()]
    common.show(
        common.paragraph(sentences),
        intervals_table(results, intervals, first_column="run")._replace(title=heading),
        scores_table(comparison, titles) if has_seeds(comparison) else None,
        differences_table(comparison, titles),
        Table(["setting", *titles.values()], settings, title="What differs") if settings else None,
    )


def _save(
    path: Path, comparison: Comparison, titles: Mapping[str, str], inputs: Sequence[str]
) -> None:
    """Write the tables of scores and of differences in a folder, in every format."""
    tables = {
        "scores": scores_table(comparison, titles),
        "differences": differences_table(comparison, titles),
    }
    files = files_for(tables, document="comparison.tex")
    folder = Workdir(path, tuple(map(Path, inputs)), purpose="a comparison")
    with folder.lock():
        folder.check(*files)
        for name, text in files.items():
            folder.write_text(name, text)
    log.info("Wrote the tables in %s. pdflatex compiles comparison.tex, which has both.", path)


def _as_cell(value: object) -> str:
    """Return a setting's value for a table. Of a long one, such as a path, the end is kept."""
    if value is None:
        return ""
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= _LONGEST_VALUE else "…" + text[1 - _LONGEST_VALUE :]
