"""The command `wel consensus`."""

import argparse
from pathlib import Path

import pandas as pd

from wel_jax.cli.arguments import reading
from wel_jax.pipeline.audit import audit_tables, groups_of, write_audit
from wel_jax.pipeline.consensus import infer, read_votes
from wel_jax.questions import in_one_cell
from wel_jax.report import audit, escape
from wel_jax.report.audit_page import overruled
from wel_jax.report.machines import audit_machines
from wel_jax.report.tables import Table, as_text
from wel_jax.storage.workdir import Workdir

_LABELS, _SUSPECTS, _REVISIT = "labels.csv", "suspects.csv", "revisit.csv"
_ANNOTATORS_SHOWN = 10


def main(args: argparse.Namespace) -> None:
    """Write each item's right answer, the doubtful votes and the audit."""
    flags = reading(args)
    inputs = tuple(Path(file) for file in (*args.files, args.profiles, args.gold) if file)
    folder = Workdir(args.workdir, inputs, purpose="a consensus")
    folder.check(_LABELS, _SUSPECTS, _REVISIT)
    votes = read_votes(args.files, flags)
    groups = groups_of(votes, args.files, flags, args.profiles, args.trait)
    consensus = infer(votes, args.gold, args.encoder, not args.no_text, flags)

    machines = audit_machines(votes.annotations)
    tables = {
        _LABELS: _as_table(consensus.labels),
        _SUSPECTS: _as_table(consensus.suspects),
        _REVISIT: _as_table(consensus.revisit),
        **audit_tables(votes, groups, machines),
    }
    annotators = tables[audit.ANNOTATORS]
    if annotators:
        annotators = _with_quality(annotators, _as_table(consensus.annotators))
        tables[audit.ANNOTATORS] = annotators
    write_audit(folder, args.files, votes, tables, consensus, machines)

    for note in consensus.notes:
        print(escape.terminal(note))
    changes = overruled(votes.annotations, consensus)
    print(f"The consensus labels {len(consensus.labels):,} items. {changes}")
    if annotators:
        print(f"\n{as_text(audit.weakest(annotators, _ANNOTATORS_SHOWN))}", end="")


def _as_table(frame: pd.DataFrame) -> Table:
    """Return one of a consensus's DataFrames as a table, with each set of labels in one cell."""
    columns = {name: frame[name].tolist() for name in frame}
    for name in ("label", "consensus"):
        if name in columns:
            columns[name] = [in_one_cell(label) for label in columns[name]]
    return Table(list(columns), list(zip(*columns.values())))


def _with_quality(audited: Table, quality: Table) -> Table:
    """Join the consensus's table of annotators and the audit's, in the order of the first.

    Both begin with the columns `annotator` and `workload`.
    """
    audit_cells_by_name = {row[0]: row[2:] for row in audited.rows}
    rows = [[*row, *audit_cells_by_name[row[0]]] for row in quality.rows]
    header = [*quality.header, *audited.header[2:]]
    return Table(header, rows, "Annotators, those most surely low in quality first", audited.note)
