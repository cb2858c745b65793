"""The content of `report.json`."""

import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.plan import Plan
from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.people import People
from wel_jax.ensemble.readout import read_out
from wel_jax.evaluation import scores
from wel_jax.evaluation.decisions import per_class, referrals
from wel_jax.evaluation.people import task_a, usual, with_people
from wel_jax.evaluation.resampling import Resamples, interval
from wel_jax.evaluation.thresholds import caught, choices, labels_to_catch
from wel_jax.losses import TERMS, metrics_for, sign
from wel_jax.members.pretrained import PINNED
from wel_jax.models.language import resolve_encoder
from wel_jax.runtime import devices
from wel_jax.runtime.files import FORMAT
from wel_jax.stack import Split, Stack

_LIBRARIES = (
    *("wel-jax", "jax", "flax", "optax", "evosax", "transformers", "tokenizers", "numpy"),
    *("scikit-learn", "orbax-checkpoint", "tensorflow-datasets", "ml-collections"),
)


def _version(name: str) -> str:
    # A checkout runs without being installed.
    return next((found.version for found in metadata.distributions(name=name)), "not installed")


def summarise(
    plan: Plan,
    data: Annotations,
    stack: Stack,
    single: Stack,
    model: Manifest,
    people: People | None,
) -> dict[str, Any]:
    """Score the model and its rivals on dev and test. `single` is the main encoder alone."""
    used = {name: TERMS[name] for name in TERMS if plan.loss.get(name)}
    metrics = metrics_for(data.values is not None, used | plan.terms)
    probs = {name: read_out(held.probs, model.readout) for name, held in stack.splits.items()}
    parts = {name: data.part(name) for name in stack.splits}
    results: dict[str, Any] = {}
    tasks: dict[str, Any] = {}
    for split, held in stack.splits.items():
        resamples = Resamples.of(len(held.hard), held.clusters)
        methods = scores.readouts(probs[split], model) | _rivals(held, single.splits[split], model)
        if data.annotators:
            methods = with_people(methods, part := parts[split], model, people)
            methods["usual"] = usual(data.part("train"), part)
            each = {"A": task_a(probs[split], part, model, people), "B": methods["wel"].errors}
            tasks[split] = {
                name: _with_interval(values, resamples) for name, values in each.items()
            }
        for method, said in methods.items():
            found = scores.score(said, stack.targets(split), metrics)
            results.setdefault(method, {})[split] = found
    # Only the last split has intervals.
    drawn = {
        k: scores.bootstrap(x, stack.targets(split), metrics, resamples) for k, x in methods.items()
    }
    intervals = {k: {split: {m: interval(x[m]) for m in x}} for k, x in drawn.items()}
    paired = {
        rival: {split: {m: interval(drawn["wel"][m] - x) for m, x in drawn[rival].items()}}
        for rival in ("single", "prior", "commonest", "blind", "usual")
        if rival in drawn
    }
    terms = {"l2": float(np.linalg.norm(model.readout.weights))}
    terms |= results.get("likeliest", results["wel"])["dev"]
    main = plan.groups[0]
    acted = {name: (p, model.decide(p), stack.targets(name)) for name, p in probs.items()}
    return {
        "format": FORMAT,
        "config": plan.keys.nested(),
        "versions": {"python": platform.python_version()} | {x: _version(x) for x in _LIBRARIES},
        "encoder": resolve_encoder(main.encoder.name, data.part("train").texts, main.members.kind)[
            0
        ],
        "pretrained": {
            Path(group["folder"]).name: name
            for group in model.groups
            if (name := group.get("architecture", {}).get(PINNED))
        },
        "devices": devices.describe(),
        "classes": data.classes,
        "multi_label": data.multi_label,
        "also": {extra.name: extra.classes for extra in data.also},
        "items": {split: len(data.indices(split)) for split in ("train", *stack.splits)},
        "ties": {split: part.ties for split, part in parts.items()},
        "members": stack.members,
        "weights": model.readout.weights.tolist(),
        "readout": model.as_json()["readout"],
        "loss": sum(sign(name) * coef * terms[name] for name, coef in plan.loss.items() if coef),
        "results": results,
        "intervals": intervals,
        "paired": paired,
        "tasks": tasks,
        "threshold": model.as_json()["threshold"],
        "thresholds": dict(model.thresholds),
        "threshold_choices": {
            label: choices(label, probs["dev"], data.classes, stack.targets("dev"))
            for label in labels_to_catch(plan.threshold, parts["dev"])
        },
        "caught": {
            name: {
                x.label: caught(x, probs[name], part.classes, stack.targets(name))
                for x in model.thresholds
            }
            for name, part in parts.items()
        },
        "per_class": {k: per_class(parts[k], *x[:2], model.prior) for k, x in acted.items()},
        "referrals": {name: referrals(*inputs) for name, inputs in acted.items()},
    }


def _rivals(held: Split, single: Split, model: Manifest) -> dict[str, scores.Prediction]:
    rivals = {"single": scores.averaging(single.probs), **scores.rivals(held.probs)}
    rivals |= scores.blind_rivals(model.prior, len(held.hard))
    if len(model.groups) > 1:
        ends = np.cumsum([len(group["members"]) for group in model.groups])
        for group, own in zip(model.groups, np.split(held.probs, ends)):
            rivals[f"{Path(group['folder']).name}_alone"] = scores.averaging(own)
    return rivals


def _with_interval(values: Any, resamples: Resamples) -> dict[str, Any]:
    ends = interval(resamples.means(values))
    return {"score": float(values.mean()), "interval": ends}
