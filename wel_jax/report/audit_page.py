"""The page of `wel inspect` and of `wel consensus`."""

from collections.abc import Mapping, Sequence

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import coincidences
from wel_jax.annotators.outcome import Consensus
from wel_jax.questions import in_one_cell
from wel_jax.report import agreement, audit
from wel_jax.report.html import as_item, template
from wel_jax.report.machines import MachineAudit
from wel_jax.report.tables import Table

_SHOWN = 12


def render(
    name: str,
    data: Annotations,
    account: Sequence[str],
    tables: Mapping[str, Table | None],
    consensus: Consensus | None = None,
    machines: MachineAudit | None = None,
) -> str:
    """Return the page as HTML.

    Args:
        name: What to call the data.
        data: The annotations.
        account: The lines that say how they were read.
        tables: The audit's tables, by their files' names.
        consensus: Their consensus, for the page of that command.
        machines: How any machines compare with the people.
    """
    facts = agreement.facts_of(data)
    items = tables[audit.ITEMS]
    assert items is not None
    first_items = [dict(zip(items.header, row)) for row in items.rows[:_SHOWN]]
    annotators = tables[audit.ANNOTATORS]
    pairs = tables[audit.PAIRS]
    return template("audit.html").render(
        name=name,
        data=data,
        account=account,
        summary=agreement.summary(data, facts),
        classes=agreement.votes_table(data, facts),
        confusions=None if data.multi_label else _confusions(data, consensus),
        annotators=audit.weakest(annotators, _SHOWN) if annotators else None,
        pairs=pairs._replace(rows=pairs.rows[:_SHOWN]) if pairs else None,
        groups=tables[audit.GROUPS],
        machines=machines,
        disputed=machines and machines.disputed._replace(rows=machines.disputed.rows[:_SHOWN]),
        contested=[as_item(item, data.classes) for item in first_items if item["disagreement"] > 0],
        consensus=_consensus_section(data, items, consensus) if consensus else None,
    )


def _confusions(data: Annotations, consensus: Consensus | None) -> Table:
    """Return a table of which classes are mixed up.

    Without a consensus it compares two annotators' votes on the same item. With one, it compares
    each vote with the inferred answer.
    """
    if consensus is None:
        axes = ("one says", "another says")
        return agreement.confusions_table(coincidences(data), data.classes, axes)
    # Any items that only machines labelled come last, and have no votes.
    chances = consensus.labels[[f"p_{name}" for name in data.classes]].to_numpy()[: len(data)]
    return agreement.confusions_table(
        chances.T @ data.votes, data.classes, ("the answer", "the vote")
    )


def overruled(data: Annotations, consensus: Consensus) -> str:
    """Say in a sentence how the labels of a `Consensus` differ from the majority's."""
    majority_labels = data.task.named(data.hard_by_question)
    pairs = zip(consensus.labels["label"], majority_labels)
    differs = np.array([inferred != majority for inferred, majority in pairs])
    ties = data.tied.sum()
    changed = (differs & ~data.tied).sum()
    return f"It settles {ties:,} ties, and overrules the majority on {changed:,} other items."


def _consensus_section(data: Annotations, items: Table, consensus: Consensus) -> dict[str, object]:
    """Return what the page shows of a consensus: the items to revisit and the doubtful votes.

    Args:
        data: The annotations.
        items: The audit's table of items, whose first column is the id.
        consensus: The consensus.
    """
    doubtful_votes = consensus.suspects.head(_SHOWN).to_dict("records")
    is_judged = consensus.revisit["id"].isin(data.ids)
    ids_to_revisit = consensus.revisit["id"][is_judged].head(_SHOWN).tolist()
    ids = {*ids_to_revisit, *(vote["id"] for vote in doubtful_votes)}
    audit_rows = {row[0]: dict(zip(items.header, row)) for row in items.rows if row[0] in ids}
    shown_items = {}
    for row in consensus.labels[consensus.labels["id"].isin(ids)].to_dict("records"):
        shown_items[row["id"]] = as_item(row | audit_rows[row["id"]], data.classes)

    suspects = []
    for vote in doubtful_votes:
        if vote["label"] != vote["consensus"]:
            labels = {
                "label": in_one_cell(vote["label"]),
                "consensus": in_one_cell(vote["consensus"]),
            }
            suspects.append(vote | shown_items[vote["id"]] | labels)
    return {
        "notes": consensus.notes,
        "overruled": overruled(data, consensus),
        "revisit": [shown_items[item_id] for item_id in ids_to_revisit],
        "suspects": suspects,
    }
