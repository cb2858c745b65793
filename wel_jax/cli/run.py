"""`wel run`"""

import argparse
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from wel_jax.cli import common
from wel_jax.data.download import OF_2025, TITLES
from wel_jax.ensemble import Ensemble
from wel_jax.pipeline import seeds, stages
from wel_jax.pipeline.experiment import warn_if_slow
from wel_jax.questions import in_one_cell
from wel_jax.report import tables
from wel_jax.report.verdict import describe_run
from wel_jax.runtime import hosts

log = logging.getLogger(__name__)


def main(args: argparse.Namespace) -> None:
    """Run the stages, and print the report in short."""
    plan = common.start(args)
    warn_if_slow(plan, plan.groups[0].members.count * (args.seeds or 1))
    if args.seeds:
        with common.experiment_for(args, plan) as experiment:
            summary, first_report = seeds.run_seeds(experiment, args.seeds)
        log.info("Saved in %s, with a whole run in each seed's subfolder.", experiment.home.path)
        verdict = common.paragraph([f"Seed {plan.seed}:", *describe_run(first_report)])
        return common.show(verdict, seeds.table_of(summary))
    with common.experiment_for(args, plan) as experiment:
        report, folder = stages.run(experiment), experiment.home.path
    log.info("Saved in %s. Open %s in a browser.", folder, folder / "report.html")
    last = list(report["per_class"])[-1]
    title = f"Each class on {last}"
    if threshold := report["threshold"]:
        title += f', saying "{threshold["label"]}" from a probability of {threshold["at"]:.4f} up'
    each = report["multi_label"] and report["thresholds"]
    low, high = report["paired"]["single"][last]["ce"]
    note = f"On {last}, the CE of wel less that of single is {low:+.4f} to {high:+.4f} (95%)."
    choices = tables.threshold_table(report["threshold_choices"]) if plan.threshold.label else None
    shown = [
        tables.scores_table(report["results"])._replace(note=note),
        *filter(None, [tables.people_table(report["results"], last, report["intervals"])]),
        *[_tasks(report["tasks"])] * (TITLES.get(plan.data.name) in OF_2025),
        tables.weights_table(report["members"], report["weights"]),
        tables.classes_table(report["per_class"][last], title, each),
        *filter(None, [choices, tables.caught_table(report["caught"][last], f"Caught on {last}")]),
        tables.referral_table(report["referrals"][last], f"Errors on the rest of {last}"),
    ]
    if plan.examples and len(experiment.data.fields) == 1 and hosts.is_leader():
        shown.append(_examples(model := Ensemble.load(folder), plan.examples))
        shown += filter(None, [_viewpoints(model, plan.examples)])
    common.show(common.paragraph(describe_run(report)), *shown)


def _tasks(tasks: Mapping[str, Any]) -> tables.Table:
    rows = [[s, name, x["score"], *x["interval"]] for s in tasks for name, x in tasks[s].items()]
    return tables.Table(["split", "task", "score", "95% from", "to"], rows, "The 2025 shared task")


def _examples(model: Ensemble, texts: tuple[str, ...]) -> tables.Table:
    probs, labels = model.predict_proba(texts), map(in_one_cell, model.predict(texts))
    shares = [[f"{x:4.0%}" for x in p] for p in probs]
    rows = [[label, *p, text] for label, p, text in zip(labels, shares, texts)]
    return tables.Table(["label", *model.classes, "text"], rows, "How people would split")


def _viewpoints(model: Ensemble, texts: tuple[str, ...]) -> tables.Table | None:
    """A small panel's predictions for the text on which they part most."""
    people = model._people
    names = [x for x, known in zip(people.roster.names, people.known) if known] if people else []
    if not 2 <= len(names) <= 10:
        return None
    probs = model.predict_proba(texts * len(names), annotator=np.repeat(names, len(texts)))
    probs = probs.reshape(len(names), len(texts), -1)
    text = np.ptp(probs, axis=0).max(1).argmax()
    labels = map(in_one_cell, model.predict([texts[text]] * len(names), annotator=names))
    rows = [
        [x, y, *(f"{share:4.0%}" for share in p)] for x, y, p in zip(names, labels, probs[:, text])
    ]
    title = f'What each would say of "{texts[text]}"'
    return tables.Table(["annotator", "label", *model.classes], rows, title)
