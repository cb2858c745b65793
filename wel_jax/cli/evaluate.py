"""`wel evaluate`"""

import argparse
import json
import logging
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.cli import common
from wel_jax.cli.arguments import as_flags, reading
from wel_jax.ensemble.audience import Audience, warn_of_strangers
from wel_jax.ensemble.model import Ensemble
from wel_jax.evaluation.decisions import per_class
from wel_jax.evaluation.people import with_people
from wel_jax.evaluation.resampling import Resamples, interval
from wel_jax.evaluation.scores import blind_rivals, bootstrap, readouts, score
from wel_jax.evaluation.thresholds import caught
from wel_jax.losses import metrics_for
from wel_jax.pipeline.new_annotations import describe_left_out, read_for, without_learned
from wel_jax.pipeline.recorded import common_reading
from wel_jax.report import tables
from wel_jax.report.verdict import describe_scores
from wel_jax.runtime import devices
from wel_jax.stack import targets_of

log = logging.getLogger(__name__)


def main(args: argparse.Namespace) -> None:
    """Print a saved run's scores on new annotations."""
    devices.tune_process()
    model = Ensemble.load(args.folder)
    data = annotations_for(model, [args.folder], args.files, args)
    data, left_out = without_learned(data, {args.folder: model})
    targets, probs = targets_of(data), model._answer(data.texts, "ce", None, None).probs
    leaks = left_out[args.folder]
    methods = readouts(probs, model._manifest)
    methods |= blind_rivals(model._manifest.prior, len(data))
    if data.annotators:
        methods = with_people(methods, data, model._manifest, model._people)
        if model._people:
            unknown = Audience.of_judgements(model._people, data).members < 0
            names = np.array(data.annotators, object)[data.annotator]
            warn_of_strangers(Counter(names[unknown]))
    metrics = metrics_for(model.values is not None)
    results = {name: score(said, targets, metrics) for name, said in methods.items()}
    resamples = Resamples.of(len(data), data.cluster)
    drawn = {name: bootstrap(said, targets, metrics, resamples) for name, said in methods.items()}
    ends = {name: {metric: interval(x[metric]) for metric in x} for name, x in drawn.items()}
    classes = per_class(data, probs, model._manifest.decide(probs), model._manifest.prior)
    catches = {x.label: caught(x, probs, data.classes, targets) for x in model._manifest.thresholds}
    against_prior = interval(drawn["wel"]["ce"] - drawn["prior"]["ce"])
    verdict = describe_scores(results, against_prior, len(data), data.ties, "new", data.multi_label)
    verdict += describe_left_out("the model", leaks)
    if data.picked is not None and data.picked.any():
        verdict.append(f"--next picked {data.picked.sum():,} of them for being hard.")
    if args.json:
        found = {"items": len(data), "results": results, "intervals": ends, "per_class": classes}
        found |= {"caught": catches, "leaks": leaks, "ties": data.ties, "verdict": verdict}
        return print(json.dumps(found, indent=1))
    crowd = {name: scores for name, scores in results.items() if name != "blind"}
    title = f"{len(data):,} items, with 95% intervals"
    scored, bounds = ({name: {"new": x} for name, x in each.items()} for each in (results, ends))
    own = tables.people_table(scored, "new", bounds)
    shown = [
        tables.intervals_table(crowd, ends, "method")._replace(title=title),
        own and own._replace(title="Each annotator's own label"),
        tables.classes_table(classes),
        tables.caught_table(catches),
    ]
    common.show(common.paragraph(verdict), *filter(None, shown))


def annotations_for(
    model: Ensemble, folders: Sequence[Path], files: Sequence[str], args: argparse.Namespace
) -> Annotations:
    """The files, read by the command's flags and then by those of the runs in the folders."""
    given, recorded = reading(args), common_reading(folders)
    recorded |= {"multi_label": True} if model.multi_label else {}
    if words := as_flags({key: recorded[key] for key in recorded if key not in (*given, "seed")}):
        log.info("Reading as the run did, where the files allow: %s", shlex.join(words))
    return read_for(model, files, given, recorded)
