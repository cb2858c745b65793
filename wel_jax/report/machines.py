"""What `wel inspect` says of machines: a verdict for each, and where it differs from people."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.data.machine_classes import answers_of
from wel_jax.machines.stand_in import FEWEST_ITEMS, FEWEST_PEOPLE, MARGIN, StandIn, compare
from wel_jax.questions import in_one_cell
from wel_jax.report.agreement import confusions_table
from wel_jax.report.tables import Table

MACHINES, DISPUTED = "machines.csv", "disputed.csv"


class MachineAudit(NamedTuple):
    """How machines compare with people."""

    results: Mapping[str, StandIn]
    """By the machines' names, as are the confusions."""
    confusions: Mapping[str, Table]
    disputed: Table
    """The items on which a machine and most people differ, the machines' surest first."""

    @property
    def verdicts(self) -> list[str]:
        """A sentence for each machine."""
        return [_verdict(name, result) for name, result in self.results.items()]

    @property
    def table(self) -> Table:
        """A row for each machine."""
        header = ["machine", "items", "no class", "people tested", "winning rate", "advantage"]
        header += ["agrees with people", "people agree"]
        rows = [[name, *result[:-1]] for name, result in self.results.items()]
        note = "Agreement is the chance of the same answer as a person drawn from the item."
        return Table(header, rows, "Machines, against people", note)

    def as_json(self) -> dict[str, object]:
        """Return each machine's figures, verdict and confusions, by its name."""
        by_name: dict[str, object] = {}
        for (name, result), verdict in zip(self.results.items(), self.verdicts):
            confusions = self.confusions[name]
            by_name[name] = {
                **result._asdict(),
                "passes": result.passes,
                "verdict": verdict,
                "confusions": [dict(zip(confusions.header, row)) for row in confusions.rows],
                "disputed": [row[1] for row in self.disputed.rows if row[0] == name],
            }
        return by_name


def audit_machines(data: Annotations, margin: float = MARGIN) -> MachineAudit | None:
    """Compare each of the data's machines with its people, or return None if it has none.

    Args:
        data: Annotations that were read with `machine`.
        margin: By how much a person's share of wins may exceed the machine's.
    """
    if data.machines is None:
        return None
    answers = answers_of(data.machines, data.task)
    results, confusions = {}, {}
    for index, name in enumerate(data.machines.names):
        results[name] = compare(data, answers[:, index], margin)
        confusions[name] = _confusions(data, answers[:, index], name)
    return MachineAudit(results, confusions, _disputed(data, answers))


def _verdict(name: str, result: StandIn) -> str:
    """Say whether a machine can stand in for an annotator, or why the data cannot tell."""
    if result.agreement is None:
        return f"There is no verdict on {name}: no person labelled any of its items."
    agreement = f"It agrees with people {result.agreement:.0%} of the time"
    if result.peoples_agreement is not None:
        agreement += f", and they with each other {result.peoples_agreement:.0%}"
    if result.passes is None or result.winning_rate is None:
        return (
            f"There are too few people or items for a verdict on {name}. That takes"
            f" {FEWEST_PEOPLE} named people, who each share {FEWEST_ITEMS} items with it and with"
            f" another person, and there are {result.people_tested}. {agreement}."
        )
    beaten = round(result.winning_rate * result.people_tested)
    finding = "can stand in" if result.passes else "is not shown to stand in"
    return (
        f"{name} {finding} for an annotator: it holds its own against {beaten} of"
        f" {result.people_tested} people, at a margin of {result.margin:g}. {agreement}."
    )


def _confusions(data: Annotations, answers: np.ndarray, name: str) -> Table:
    """Return what a machine says for each of people's labels, from its [items, questions] answers.

    For sets of labels, it is how often the machine ticks a class where people do, and do not.
    """
    is_usable = answers[:, 0] >= 0
    machine_marks = data.task.marks(answers[is_usable]).astype(float)
    votes = data.votes[is_usable]
    title = f"What {name} says, for each label that people give"
    if not data.multi_label:
        table = confusions_table(votes.T @ machine_marks, data.classes, ("people say", name))
        return table._replace(title=title)
    non_votes = data.judges[is_usable, None] - votes
    rates = [
        (counts * machine_marks).sum(0) / np.maximum(counts.sum(0), 1e-9)
        for counts in (votes, non_votes)
    ]
    rows = list(zip(data.classes, *(rate.tolist() for rate in rates)))
    return Table(["class", "ticked where people tick it", "where they do not"], rows, title)


def _disputed(data: Annotations, answers: np.ndarray) -> Table:
    """Return the items on which a machine's answer is not the majority's, the surest first.

    Among equally sure ones, and without confidences, those that most people dispute come first.
    """
    assert data.machines is not None
    differs = (answers != data.hard_by_question[:, None]) & data.has_majority_by_question[:, None]
    items, machines = np.nonzero(differs.any(-1) & (answers[..., 0] >= 0))
    disputed_answers = answers[items, machines]
    support = np.take_along_axis(data.distributions[items], disputed_answers[..., None], -1)
    agreeing = support[..., 0].min(1)
    confidence = data.machines.confidence[items, machines].astype(float).round(6)
    order = np.lexsort((-data.judges[items], agreeing, -np.nan_to_num(confidence)))
    machine_labels = data.task.named(disputed_answers)
    peoples_labels = data.task.named(data.hard_by_question[items])
    rows = [
        [
            data.machines.names[machines[row]],
            data.ids[items[row]],
            in_one_cell(machine_labels[row]),
            float(confidence[row]),
            in_one_cell(peoples_labels[row]),
            float(agreeing[row]),
            " | ".join(data.texts[items[row]]) if data.fields else "",
        ]
        for row in order.tolist()
    ]
    header = ["machine", "id", "it says", "confidence", "people say", "share with it", "text"]
    return Table(header, rows, "Where a machine is surest, and people say otherwise")
