"""What a set of annotations holds, and how far its annotators agree."""

from typing import Any

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import fleiss_kappa, krippendorff_alpha, pairwise_agreement
from wel_jax.report.audit import whole
from wel_jax.report.tables import Table, from_columns

_MATRIX = 12
"""With more classes than this, confusions are a list."""


def facts_of(data: Annotations) -> dict[str, Any]:
    """What `wel inspect --json` prints."""
    judgements = round(float(data.times_given.sum()), 6)
    facts: dict[str, Any] = {
        "items": len(data),
        "annotators": data.annotators and len(data.annotators),
        "judgements": int(judgements) if judgements.is_integer() else judgements,
        "classes": data.classes,
        "ordered": data.values is not None,
        "ties": int(data.tied.sum()),
        "alpha": krippendorff_alpha(data),
        "alpha_ordinal": data.values and krippendorff_alpha(data, "ordinal"),
        "alpha_interval": data.values and krippendorff_alpha(data, "interval"),
        "fleiss_kappa": fleiss_kappa(data),
        "pairwise_agreement": pairwise_agreement(data),
        "multi_label": data.multi_label,
    }
    if data.multi_label:
        facts["alpha_by_class"] = dict(zip(data.classes, map(krippendorff_alpha, data.questions)))
    return facts


def summary(data: Annotations, facts: dict[str, Any]) -> list[str]:
    """The facts as lines. The first has the sizes, and the others a name and a colon."""

    def spread(numbers: np.ndarray) -> str:
        return f"{numbers.min():g} to {numbers.max():g}, median {np.median(numbers):g}"

    def shown(key: str, form: str = ".3f") -> str:
        return "undefined" if facts[key] is None else format(facts[key], form)

    people = f"{facts['annotators']:,} annotators" if data.annotators else "annotators not named"
    alpha = shown("alpha")
    if facts["alpha_interval"] is not None:
        alpha += f" nominal, {shown('alpha_interval')} interval, {shown('alpha_ordinal')} ordinal"
    return [
        f"{len(data):,} items, {people}, {facts['judgements']:,} judgements",
        f"Judgements per item: {spread(data.judges)}",
        *([f"Judgements per annotator: {spread(data.workloads)}"] if data.annotators else []),
        f"Ties for the majority: {facts['ties']:,}",
        f"Krippendorff's alpha: {alpha}",
        f"Fleiss's kappa: {shown('fleiss_kappa')}",
        f"Pairs of votes that agree: {shown('pairwise_agreement', '.1%')}",
    ]


def votes_table(data: Annotations, facts: dict[str, Any]) -> Table:
    """A row per class."""
    votes, wins = data.votes.sum(0), data.wins.sum(0)
    columns: dict[str, Any] = {"class": data.classes, "votes": whole(votes)}
    columns |= {"share": votes / data.count.sum(), "majority on": wins}
    columns |= {"alpha": facts["alpha_by_class"].values()} if data.multi_label else {}
    title = "Classes, from low to high (--order none if they are no scale)" * facts["ordered"]
    return from_columns(columns, range(len(votes)))._replace(title=title)


def confusions_table(counts: np.ndarray, classes: tuple[str, ...], names: tuple[str, str]) -> Table:
    """[classes, classes] counts as shares of each row, or of many classes the commonest mix-ups."""
    totals = counts.sum(1)
    shares = counts / np.maximum(totals, 1e-9)[:, None]
    if len(classes) <= _MATRIX:
        rows = [[name, *shares[c].tolist()] for c, name in enumerate(classes) if totals[c] > 1e-6]
        return Table([names[0], *classes], rows)
    mixed = counts * (1 - np.eye(len(classes)))
    top = zip(*np.unravel_index(np.argsort(-mixed, None, kind="stable")[:15], mixed.shape))
    rows = [[classes[a], classes[b], float(shares[a, b])] for a, b in top if mixed[a, b] >= 0.05]
    return Table([*names, "share"], rows)
