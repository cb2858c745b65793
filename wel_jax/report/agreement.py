"""What a set of annotations holds, and how far its annotators agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import fleiss_kappa, krippendorff_alpha, pairwise_agreement
from wel_jax.report.audit import whole
from wel_jax.report.tables import Columns, Table, from_columns

_MOST_CLASSES_IN_A_MATRIX = 12
_MOST_CONFUSIONS_LISTED = 15
_LEAST_COUNT_LISTED = 0.05


class Facts(NamedTuple):
    """The figures that `wel inspect` prints. A measure of agreement is None if undefined."""

    items: int
    annotators: int | None
    """None where they are not named."""
    judgements: float
    classes: tuple[str, ...]
    ordered: bool
    ties: int
    alpha: float | None
    """Krippendorff's, with every disagreement counting the same."""
    alpha_ordinal: float | None
    alpha_interval: float | None
    fleiss_kappa: float | None
    pairwise_agreement: float | None
    multi_label: bool
    alpha_by_class: dict[str, float | None]
    """Empty unless the data is multi-label."""

    def as_json(self) -> dict[str, object]:
        """Return them as `--json` prints them."""
        facts = self._asdict()
        if not self.alpha_by_class:
            del facts["alpha_by_class"]
        return facts


def facts_of(data: Annotations) -> Facts:
    """Count the annotations, and measure how far their annotators agree."""
    judgements = round(float(data.times_given.sum()), 6)
    alpha_by_class = {}
    if data.multi_label:
        for name, question in zip(data.classes, data.questions):
            alpha_by_class[name] = krippendorff_alpha(question)
    return Facts(
        items=len(data),
        annotators=len(data.annotators) if data.annotators else None,
        judgements=int(judgements) if judgements.is_integer() else judgements,
        classes=data.classes,
        ordered=data.values is not None,
        ties=int(data.tied.sum()),
        alpha=krippendorff_alpha(data),
        alpha_ordinal=krippendorff_alpha(data, "ordinal") if data.values else None,
        alpha_interval=krippendorff_alpha(data, "interval") if data.values else None,
        fleiss_kappa=fleiss_kappa(data),
        pairwise_agreement=pairwise_agreement(data),
        multi_label=data.multi_label,
        alpha_by_class=alpha_by_class,
    )


def summary(data: Annotations, facts: Facts) -> list[str]:
    """Return the facts as lines. The first has the sizes, and each other a name and a colon."""
    people = f"{facts.annotators:,} annotators" if facts.annotators else "annotators not named"
    lines = [
        f"{facts.items:,} items, {people}, {facts.judgements:,} judgements",
        f"Judgements per item: {_range_and_median(data.judges)}",
    ]
    if facts.annotators:
        lines.append(f"Judgements per annotator: {_range_and_median(data.workloads)}")
    alpha = _shown(facts.alpha)
    if facts.alpha_interval is not None:
        alpha += f" nominal, {_shown(facts.alpha_interval)} interval,"
        alpha += f" {_shown(facts.alpha_ordinal)} ordinal"
    return [
        *lines,
        f"Ties for the majority: {facts.ties:,}",
        f"Krippendorff's alpha: {alpha}",
        f"Fleiss's kappa: {_shown(facts.fleiss_kappa)}",
        f"Pairs of votes that agree: {_shown(facts.pairwise_agreement, '.1%')}",
    ]


def _range_and_median(numbers: np.ndarray) -> str:
    """Describe some numbers, as in `1 to 5, median 3`."""
    return f"{numbers.min():g} to {numbers.max():g}, median {np.median(numbers):g}"


def _shown(figure: float | None, style: str = ".3f") -> str:
    """Return a figure in this format, or say that it is undefined."""
    return "undefined" if figure is None else format(figure, style)


def votes_table(data: Annotations, facts: Facts) -> Table:
    """Return a row per class, with its votes and the number of items on which it wins."""
    votes = data.votes.sum(0)
    columns: Columns = {
        "class": data.classes,
        "votes": whole(votes),
        "share": votes / data.count.sum(),
        "majority on": data.wins.sum(0),
    }
    if facts.alpha_by_class:
        columns["alpha"] = list(facts.alpha_by_class.values())
    table = from_columns(columns, range(len(votes)))
    if facts.ordered:
        return table._replace(title="Classes, from low to high (--order none if they are no scale)")
    return table


def confusions_table(counts: np.ndarray, classes: Sequence[str], axes: tuple[str, str]) -> Table:
    """Return a confusion matrix, with each row as shares.

    If there are too many classes for a matrix, the commonest mix-ups are listed instead.

    Args:
        counts: [classes, classes], how often the row's class meets the column's.
        classes: Their names.
        axes: What to call the rows and the columns.
    """
    totals = counts.sum(1)
    shares = counts / np.maximum(totals, 1e-9)[:, None]
    if len(classes) <= _MOST_CLASSES_IN_A_MATRIX:
        rows = [
            [classes[row], *shares[row].tolist()] for row in np.flatnonzero(totals > 1e-6).tolist()
        ]
        return Table([axes[0], *classes], rows)
    mix_ups = counts * (1 - np.eye(len(classes)))
    commonest_cells = np.argsort(-mix_ups, axis=None, kind="stable")[:_MOST_CONFUSIONS_LISTED]
    rows = []
    for row, column in zip(*np.unravel_index(commonest_cells, mix_ups.shape)):
        if mix_ups[row, column] >= _LEAST_COUNT_LISTED:
            rows.append([classes[row], classes[column], float(shares[row, column])])
    return Table([*axes, "share"], rows)
