"""The annotator-ranked baselines, from annotations to their tables and their stack."""

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.ranking import rank_annotators
from wel_jax.baselines.catalogue import Feature, catalogue, check_names, on_disk
from wel_jax.baselines.cells import Result
from wel_jax.baselines.grid import FINAL, Cell, Grid, weightings_for
from wel_jax.baselines.learners import LEARNERS
from wel_jax.config.plan import Plan
from wel_jax.data.clusters import cluster_numbers
from wel_jax.errors import WelError
from wel_jax.evaluation.resampling import Resamples, interval
from wel_jax.evaluation.scores import Prediction, Scores, per_item, score
from wel_jax.losses import FLOOR, Targets, metrics_for
from wel_jax.models.hub import local_files
from wel_jax.models.language import detect, resolve_encoder
from wel_jax.pipeline.experiment import Experiment
from wel_jax.report.audit import whole
from wel_jax.report.tables import Table, from_columns, save_csv
from wel_jax.runtime import fingerprints
from wel_jax.runtime.claim import claimed
from wel_jax.runtime.files import FORMAT
from wel_jax.runtime.workdir import Workdir
from wel_jax.stack import Stack, targets_of

log = logging.getLogger(__name__)

STACKED = 10

Json = dict[str, Any]


def run_baselines(experiment: Experiment) -> tuple[Table | None, list[Json], Json]:
    """Run and save the grid. Give the content of `ranking.csv`, `grid.csv` and `baselines.json`."""
    plan, data = experiment.plan, experiment.data
    section, train = plan.baselines, data.part("train")
    check_names(section.learners, list(LEARNERS), "baselines.learners")
    if data.also:
        raise WelError("--also trains an encoder, and the baselines have none. Leave it out.")
    if not section.jobs:
        raise WelError("baselines.jobs is 0. Give a number of processes, or -1 for every core.")
    language = section.language
    if language == "auto":
        language = detect(train.texts).replace("other", "none")
    encoder = resolve_encoder(section.encoder, train.texts)[0]
    log.info("Stemming: %s. Token embeddings: %s.", language, encoder or "none")
    features = catalogue(data.texts, language, encoder, section.vectors, section.features)
    own: Json = {"language": language, "encoder": encoder}
    own |= {"full": section.full, "combine": section.combine}
    for name in section.vectors:
        if path := on_disk(section.vectors, name):
            own[f"vectors.{name}"] = f"{path.name} ({path.stat().st_size} bytes)"
            own[f"vectors.{name}.checksum"] = fingerprints.of_files([path])
    if files := local_files(encoder):
        own["encoder.checksum"] = fingerprints.of_files(files)
    settings = {f"baselines.{key}": value for key, value in own.items()}
    outputs = ["ranking.csv", "grid.csv", "stack.npz", "baselines.json"]
    with claimed(experiment.claim("baselines", settings, outputs)) as workdir:
        cells, summary, stack = _outcome(plan, data, features, workdir.inside("cells"))
        if ranking := _ranking(train):
            save_csv(workdir, "ranking.csv", ranking.header, ranking.rows)
        save_csv(workdir, "grid.csv", list(cells[0]), [list(map(c.get, cells[0])) for c in cells])
        with workdir.writing("stack.npz") as path:
            stack.save(path)
        summary = {"format": FORMAT, "config": plan.keys.nested(), **summary}
        workdir.write_json("baselines.json", summary)
    return ranking, cells, summary


def _ranking(train: Annotations) -> Table | None:
    if train.annotators is None:
        return None
    ranking = rank_annotators(train)
    columns = {"annotator": train.annotators, **ranking._asdict()}
    columns["workload"] = whole(ranking.workload)
    order = np.argsort(-ranking.workload_aware, kind="stable")[: np.count_nonzero(ranking.workload)]
    return from_columns(columns, order)._replace(title="Annotators in train, best first")


def _outcome(
    plan: Plan, data: Annotations, features: Mapping[str, Feature], workdir: Workdir
) -> tuple[list[Json], Json, Stack]:
    """A record per cell, best F1 first, the summary, and the stack of the best by CE."""
    section, train = plan.baselines, data.part("train")
    weightings = weightings_for(train, section.full)
    cells = [
        Cell(name, learner, weighting)
        for name, feature in features.items()
        for learner in section.learners or LEARNERS
        if section.full or section.learners or learner not in feature.slow
        for weighting in weightings
    ]
    grid = Grid(data, cluster_numbers(train), features, workdir, plan.seed, section)
    tuned, splits = grid.tune(cells), range(section.splits)
    results = grid.fit("Fitting", tuned, splits)
    done = _successful(results)
    sides = [grid.sides(split)[1] for split in splits]
    scores = {cell: _mean_scores(data, sides, runs) for cell, runs in done.items()}
    by_f1 = sorted(done, key=lambda cell: (-scores[cell]["f1"], scores[cell]["ce"]))
    by_ce = sorted(done, key=lambda cell: scores[cell]["ce"])[:STACKED]

    finals = _successful(grid.fit("Refitting", {c: tuned[c] for c in [*by_ce, by_f1[0]]}, [FINAL]))
    stack = _stack(data, {cell: runs[0]["probs"] for cell, runs in finals.items()})
    records = [
        {**cell._asdict(), **scores[cell], "params": _params(done[cell][0]), "error": ""}
        for cell in by_f1
    ] + [{**cell._asdict(), "error": _error(results[cell])} for cell in cells if cell not in done]
    best = [i for i, cell in enumerate(finals) if cell in by_ce]
    summary = {"results": _final_scores(stack), "weighting": _effects(data, sides, done)}
    return records, summary, stack.select(best)


def _error(runs: Sequence[Result]) -> str:
    return next((run["error"] for run in runs if "error" in run), "")


def _params(result: Result) -> str:
    return json.dumps({k.removeprefix("estimator__"): v for k, v in result["params"].items()})


def _successful(results: Mapping[Cell, list[Result]]) -> dict[Cell, list[Result]]:
    errors = {cell: error for cell, runs in results.items() if (error := _error(runs))}
    if len(errors) == len(results):
        cell, error = next(iter(errors.items()))
        raise WelError(f"every cell failed, as {cell} did: {error}. Try other baselines.features.")
    for cell, error in errors.items():
        log.warning("%s failed: %s", cell, error)
    return {cell: runs for cell, runs in results.items() if cell not in errors}


def _scores(probs: np.ndarray, targets: Targets) -> Scores:
    metrics = metrics_for(targets.values is not None)
    scores = score(Prediction(probs, np.ones(1)), targets, metrics)
    by_question = [x.reshape(len(probs), -1).T for x in (probs.argmax(-1), targets.hard)]
    recalls = []
    for said, true, counted in zip(*by_question, targets.counted.reshape(len(probs), -1).T > 0):
        said, true = said[counted], true[counted]
        recalls.append(np.mean([(said[true == c] == c).mean() for c in np.unique(true)] or [0]))
    return {"balanced_accuracy": float(np.mean(recalls)), **scores}


def _mean_scores(data: Annotations, sides: Sequence[np.ndarray], runs: Sequence[Result]) -> Scores:
    each = [
        _scores(run["probs"], targets_of(data).select(items)._replace(values=None))
        | {key: run[key] for key in ("train_seconds", "test_seconds")}
        for items, run in zip(sides, runs)
    ]
    return {key: float(np.mean([scores[key] for scores in each])) for key in each[0]}


def _stack(data: Annotations, probs: Mapping[Cell, np.ndarray]) -> Stack:
    logits = np.log(np.maximum(np.stack(list(probs.values())), FLOOR))
    logits = logits[..., 1] - logits[..., 0] if data.multi_label else logits
    return Stack.of(logits, tuple(map(str, probs)), data)


def _final_scores(stack: Stack) -> dict[str, dict[str, Scores]]:
    def one(member: int) -> dict[str, Scores]:
        return {k: _scores(s.probs[member], stack.targets(k)) for k, s in stack.splits.items()}

    scores = {name: one(member) for member, name in enumerate(stack.members)}
    return dict(sorted(scores.items(), key=lambda pair: pair[1]["dev"]["ce"]))


def _effects(
    data: Annotations, sides: Sequence[np.ndarray], done: Mapping[Cell, list[Result]]
) -> dict[str, dict[str, list[float]]]:
    """The change, averaged over features, learners and splits. Clusters are bootstrapped."""
    items = np.concatenate(sides)
    targets = targets_of(data).select(items)
    distinct_items, place = np.unique(items, return_inverse=True)
    share = 1 / np.bincount(place)[place]
    resamples = Resamples(cluster_numbers(data)[distinct_items])

    def samples(runs: Sequence[Result]) -> dict[str, np.ndarray]:
        """Each metric on the items, and then on each resample."""
        probs = np.concatenate([run["probs"] for run in runs])
        each = per_item(Prediction(probs, np.ones(1)), targets)
        sizes = dict.fromkeys(each, np.ones(len(probs)))
        sizes["f1"] = targets.counted
        if data.multi_label:  # Micro F1 counts an item by its ticks.
            sizes["f1"] = ((probs.argmax(-1) + targets.hard) * targets.counted).sum(1)

        def total(values: np.ndarray) -> np.ndarray:
            by_item = np.bincount(place, values * share)
            return np.r_[by_item.sum(), resamples.totals(by_item)]

        return {m: total(each[m] * sizes[m]) / np.maximum(total(sizes[m]), 1e-9) for m in each}

    drawn = {cell: samples(runs) for cell, runs in done.items()}

    def effect(pairs: list[tuple[Cell, Cell]], metric: str) -> list[float]:
        change = np.mean([drawn[new][metric] - drawn[old][metric] for new, old in pairs], 0)
        return [float(change[0]), *interval(change[1:])]

    pairs: dict[str, list[tuple[Cell, Cell]]] = {}
    for cell in done:
        if cell != (plain := cell._replace(weighting="none")) and plain in done:
            pairs.setdefault(cell.weighting, []).append((cell, plain))
    return {name: {m: effect(pairs[name], m) for m in ("f1", "ce", "md")} for name in pairs}
