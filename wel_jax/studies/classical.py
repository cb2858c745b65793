"""The annotator-ranked baselines, from annotations to their tables and their stack."""

import dataclasses
import json
import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.ranking import rank_annotators
from wel_jax.baselines.catalogue import Feature, catalogue, check_names, on_disk
from wel_jax.baselines.cells import Result
from wel_jax.baselines.grid import FINAL, Cell, Grid, weightings_for
from wel_jax.baselines.learners import LEARNERS
from wel_jax.config.plan import BaselinesPlan, Plan
from wel_jax.config.values import nest
from wel_jax.data.clusters import cluster_numbers
from wel_jax.errors import WelError
from wel_jax.evaluation.resampling import Resamples, interval
from wel_jax.evaluation.scores import Prediction, Scores, per_item, score
from wel_jax.losses import FLOOR, TaskTargets, metrics_for
from wel_jax.metrics import chosen_metrics
from wel_jax.models.hub import local_files
from wel_jax.models.language import detect, resolve_encoder
from wel_jax.pipeline.dry_runs import dry_run_metrics
from wel_jax.pipeline.experiment import Experiment
from wel_jax.report.audit import whole
from wel_jax.report.tables import Table, from_columns, save_csv
from wel_jax.runtime import fingerprints
from wel_jax.runtime.files import FORMAT
from wel_jax.stack import Stack, targets_of
from wel_jax.storage.names import STACK
from wel_jax.storage.record import Settings
from wel_jax.storage.workdir import Workdir

log = logging.getLogger(__name__)

STACKED = 10
"""How many of the cells with the least CE are fitted again on all of train, for the stack."""
_RANKING, _GRID, _SUMMARY = "ranking.csv", "grid.csv", "baselines.json"


class CellScores(NamedTuple):
    """A row of `grid.csv`."""

    cell: Cell
    scores: Scores
    """Its mean scores and times on the splits. A failed cell has none."""
    params: str
    error: str


class Baselines(NamedTuple):
    """What the grid shows."""

    ranking: Table | None
    """The annotators of train, where they are named."""
    cells: list[CellScores]
    """The best F1 first, and those that failed last."""
    effects: dict[str, dict[str, list[float]]]
    """By weighting and metric, the change from no weighting and the ends of its interval."""
    results: dict[str, dict[str, Scores]]
    """By cell and split, the scores of those that were fitted on all of train."""
    stack: Stack


def run_baselines(experiment: Experiment) -> Baselines:
    """Run the grid of features, learners and weightings, and save and return what it shows."""
    plan, data = experiment.plan, experiment.data
    section = plan.baselines
    check_names(section.learners, list(LEARNERS), "baselines.learners")
    if data.also:
        raise WelError("--also trains an encoder, and the baselines have none. Leave it out.")
    if not section.jobs:
        raise WelError("baselines.jobs is 0. Give a number of processes, or -1 for every core.")
    dry_run_metrics(plan, data)
    train_texts = data.part("train").texts
    language = section.language
    if language == "auto":
        language = detect(train_texts).replace("other", "none")
    encoder, _ = resolve_encoder(section.encoder, train_texts)
    log.info("Stemming: %s. Token embeddings: %s.", language, encoder or "none")
    features = catalogue(data.texts, language, encoder, section.vectors, section.features)
    settings = _settings(section, language, encoder)
    with experiment.claim("baselines", settings, [_RANKING, _GRID, STACK, _SUMMARY]) as folder:
        baselines = _run_grid(plan, data, features, folder.inside("cells"))
        _save(baselines, plan, folder)
    return baselines


def _settings(section: BaselinesPlan, language: str, encoder: str) -> Settings:
    """Return the settings that the grid's saved results depend on, by config key.

    `language` and `encoder` are those that were chosen, where the config says `auto`.
    """
    settings = {
        "language": language,
        "encoder": encoder,
        "full": section.full,
        "combine": section.combine,
    }
    for name in section.vectors:
        path = on_disk(section.vectors, name)
        if path:
            settings[f"vectors.{name}"] = f"{path.name} ({path.stat().st_size} bytes)"
            settings[f"vectors.{name}.checksum"] = fingerprints.of_files([path])
    encoder_files = local_files(encoder)
    if encoder_files:
        settings["encoder.checksum"] = fingerprints.of_files(encoder_files)
    return {f"baselines.{key}": value for key, value in settings.items()}


def _save(baselines: Baselines, plan: Plan, folder: Workdir) -> None:
    """Write the tables, the stack, and last the summary."""
    if baselines.ranking:
        save_csv(folder, _RANKING, baselines.ranking.header, baselines.ranking.rows)
    metrics = list(baselines.cells[0].scores)
    rows = [
        [*row.cell, *(row.scores.get(metric) for metric in metrics), row.params, row.error]
        for row in baselines.cells
    ]
    save_csv(folder, _GRID, [*Cell._fields, *metrics, "params", "error"], rows)
    folder.write(STACK, baselines.stack.save)
    summary = {
        "format": FORMAT,
        "config": nest(plan.values),
        "results": baselines.results,
        "weighting": baselines.effects,
    }
    folder.write_json(_SUMMARY, summary)


def _ranking(train: Annotations) -> Table | None:
    """Return a row for each annotator of train, the best first, or None if they are not named."""
    if train.annotators is None:
        return None
    ranking = rank_annotators(train)
    columns = {"annotator": train.annotators, **ranking._asdict()}
    columns["workload"] = whole(ranking.workload)
    # Those with no judgement in train have a score of NaN, and so come last.
    best_first = np.argsort(-ranking.workload_aware, kind="stable")
    table = from_columns(columns, best_first[: np.count_nonzero(ranking.workload)])
    return table._replace(title="Annotators in train, best first")


def _cells_to_run(
    section: BaselinesPlan, features: Mapping[str, Feature], train: Annotations
) -> list[Cell]:
    """List every combination of a feature, a learner and a weighting that is to be run.

    A learner that is slow on a feature is left out, unless the config asks for the full grid or
    names its learners.
    """
    weightings = weightings_for(train, section.full)
    cells = []
    for name, feature in features.items():
        for learner in section.learners or LEARNERS:
            if section.full or section.learners or learner not in feature.slow:
                cells += [Cell(name, learner, weighting) for weighting in weightings]
    return cells


def _run_grid(
    plan: Plan, data: Annotations, features: Mapping[str, Feature], folder: Workdir
) -> Baselines:
    """Tune and score every cell on 70/30 splits of train, and fit the best again on all of it.

    A cell is a feature, a learner and a weighting. The ten with the least CE are fitted again and
    make the stack. The best by F1 is fitted again too, but only to be scored.
    """
    section, train = plan.baselines, data.part("train")
    grid = Grid(data, cluster_numbers(train), features, folder, plan.seed, section)
    tuned = grid.tune(_cells_to_run(section, features, train))
    splits = range(section.splits)
    runs_by_cell = grid.fit("Fitting", tuned, splits)
    successful = _successful(runs_by_cell)
    held_out = [grid.sides(split)[1] for split in splits]
    scores = {cell: _mean_scores(data, held_out, runs, plan) for cell, runs in successful.items()}
    by_f1 = sorted(scores, key=lambda cell: (-scores[cell]["f1"], scores[cell]["ce"]))
    best_by_ce = sorted(scores, key=lambda cell: scores[cell]["ce"])[:STACKED]

    finalists = {cell: tuned[cell] for cell in [*best_by_ce, by_f1[0]]}
    refitted = _successful(grid.fit("Refitting", finalists, [FINAL]))
    stack = _stack(data, {cell: _distributions(run, data) for cell, (run,) in refitted.items()})

    rows = [CellScores(cell, scores[cell], _params(tuned[cell]), error="") for cell in by_f1]
    for cell, runs in runs_by_cell.items():
        if cell not in successful:
            rows.append(CellScores(cell, {}, params="", error=_first_error(runs)))
    return Baselines(
        ranking=_ranking(train),
        cells=rows,
        effects=_effects(data, held_out, successful),
        results=_final_scores(stack, plan),
        stack=stack.select([index for index, cell in enumerate(refitted) if cell in best_by_ce]),
    )


def _first_error(runs: Sequence[Result]) -> str:
    """Return the first error among a cell's runs, or an empty string if none failed."""
    return next((run.error for run in runs if run.error), "")


def _params(result: Result) -> str:
    """Return a cell's parameters as JSON, under the names that its learner has for them."""
    params = {name.removeprefix("estimator__"): value for name, value in result.params.items()}
    return json.dumps(params)


def _successful(runs_by_cell: Mapping[Cell, list[Result]]) -> dict[Cell, list[Result]]:
    """Return the cells whose runs all succeeded, and warn of the others. Refuse if all failed."""
    errors = {cell: _first_error(runs) for cell, runs in runs_by_cell.items()}
    if all(errors.values()):
        cell, error = next(iter(errors.items()))
        raise WelError(f"every cell failed, as {cell} did: {error}. Try other baselines.features.")
    for cell, error in errors.items():
        if error:
            log.warning("%s failed: %s", cell, error)
    return {cell: runs for cell, runs in runs_by_cell.items() if not errors[cell]}


def _distributions(run: Result, data: Annotations) -> np.ndarray:
    """Return a cell's predictions as [items, questions, answers]."""
    return run.probs.reshape(-1, *data.task.shape)


def _scores(probs: np.ndarray, targets: TaskTargets, plan: Plan) -> Scores:
    """Return the balanced accuracy, the usual metrics and the plan's of some distributions."""
    metrics = metrics_for(targets.values is not None, chosen_metrics(plan.metrics))
    scores = score(Prediction(probs, weights=np.ones(1)), targets, metrics)
    by_question = zip(probs.argmax(-1).T, targets.hard.T, targets.counted.T > 0)
    recalls = [
        _mean_recall(predicted[counted], actual[counted])
        for predicted, actual, counted in by_question
    ]
    return {"balanced_accuracy": float(np.mean(recalls)), **scores}


def _mean_recall(predicted: np.ndarray, actual: np.ndarray) -> float:
    """Return the mean recall of the answers that occur among the `actual` ones, or 0 if none do."""
    recalls = [(predicted[actual == answer] == answer).mean() for answer in np.unique(actual)]
    return float(np.mean(recalls)) if recalls else 0.0


def _mean_scores(
    data: Annotations, held_out_items: Sequence[np.ndarray], runs: Sequence[Result], plan: Plan
) -> Scores:
    """Return one cell's scores and times, averaged over the splits.

    Args:
        data: The annotations.
        held_out_items: The indices of each split's held-out items.
        runs: The cell's result on each split.
        plan: It names any further metrics.
    """
    # Without the scale's values, the Wasserstein distance is not among the scores.
    targets = dataclasses.replace(targets_of(data), values=None)
    by_run = []
    for items, run in zip(held_out_items, runs):
        scores = _scores(_distributions(run, data), targets.select(items), plan)
        by_run.append(
            scores | {"train_seconds": run.train_seconds, "test_seconds": run.test_seconds}
        )
    return {key: float(np.mean([scores[key] for scores in by_run])) for key in by_run[0]}


def _stack(data: Annotations, probs: Mapping[Cell, np.ndarray]) -> Stack:
    """Return the stack whose members are these cells, from their distributions on dev and test."""
    logits = np.log(np.maximum(np.stack(list(probs.values())), FLOOR))
    names = tuple(str(cell) for cell in probs)
    return Stack.of(data.task.head_outputs(logits), names, data)


def _final_scores(stack: Stack, plan: Plan) -> dict[str, dict[str, Scores]]:
    """Return each member's scores by split, with the lowest dev CE first."""
    scores: dict[str, dict[str, Scores]] = {member: {} for member in stack.members}
    for name, split in stack.splits.items():
        for member, probs in zip(stack.members, split.distributions):
            scores[member][name] = _scores(probs, split.targets, plan)
    best_first = sorted(scores, key=lambda member: scores[member]["dev"]["ce"])
    return {member: scores[member] for member in best_first}


def _effects(
    data: Annotations,
    held_out_items: Sequence[np.ndarray],
    runs_by_cell: Mapping[Cell, list[Result]],
) -> dict[str, dict[str, list[float]]]:
    """Return what each weighting changes in F1, CE and MD, with the ends of a 95% interval.

    A change is the mean over all features, learners and splits, against the same unweighted cell.

    Args:
        data: The annotations.
        held_out_items: The held-out items of each split.
        runs_by_cell: Each cell's result on each split.
    """
    items = np.concatenate(held_out_items)
    resamples = Resamples(cluster_numbers(data)[np.unique(items)])
    samples = {}
    for cell, runs in runs_by_cell.items():
        probs = np.concatenate([_distributions(run, data) for run in runs])
        samples[cell] = _pooled_scores(probs, items, data, resamples)

    changes: dict[str, dict[str, list[np.ndarray]]] = {}
    for cell in samples:
        unweighted = cell._replace(weighting="none")
        if cell != unweighted and unweighted in samples:
            for metric in samples[cell]:
                change = samples[cell][metric] - samples[unweighted][metric]
                changes.setdefault(cell.weighting, {}).setdefault(metric, []).append(change)
    effects: dict[str, dict[str, list[float]]] = {weighting: {} for weighting in changes}
    for weighting, by_metric in changes.items():
        for metric, by_cell in by_metric.items():
            on_items, *on_resamples = np.mean(by_cell, axis=0)
            effects[weighting][metric] = [float(on_items), *interval(np.array(on_resamples))]
    return effects


def _pooled_scores(
    probs: np.ndarray, items: np.ndarray, data: Annotations, resamples: Resamples
) -> dict[str, np.ndarray]:
    """Return F1, CE and MD as [1 + resamples] arrays: on the items, and then on each resample.

    Args:
        probs: [predictions, questions, answers], of all splits together.
        items: [predictions], the item of each. The predictions for an item that several splits hold
            out are averaged, so that it counts once.
        data: The annotations.
        resamples: Resamples of the distinct items.
    """
    targets = targets_of(data).select(items)
    _, distinct_item = np.unique(items, return_inverse=True)
    share_of_item = 1 / np.bincount(distinct_item)[distinct_item]

    def totals(values: np.ndarray) -> np.ndarray:
        """Sum [predictions] values over the items, and then over each resample of them."""
        by_item = np.bincount(distinct_item, values * share_of_item)
        return np.append(by_item.sum(), resamples.totals(by_item))

    # Micro F1 weighs an item by the number of its predicted and true classes.
    f1_weights = data.task.f1_counts(probs.argmax(-1), targets.hard, targets.counted).sizes.sum(1)
    scores = {}
    for metric, values in per_item(Prediction(probs, weights=np.ones(1)), targets).items():
        weights = f1_weights if metric == "f1" else np.ones(len(probs))
        scores[metric] = totals(values * weights) / np.maximum(totals(weights), 1e-9)
    return scores
