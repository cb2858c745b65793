"""`wel consensus`"""

import argparse
from pathlib import Path

import pandas as pd

from wel_jax.cli.arguments import reading
from wel_jax.pipeline.audit import audit_tables, groups_of, write_audit
from wel_jax.pipeline.consensus import infer, read_votes
from wel_jax.questions import in_one_cell
from wel_jax.report import audit, escape
from wel_jax.report.audit_page import overruled
from wel_jax.report.tables import Table, as_text
from wel_jax.runtime.workdir import Workdir

_FILES = {"labels.csv": "labels", "suspects.csv": "suspects", "revisit.csv": "revisit"}


def main(args: argparse.Namespace) -> None:
    """Write each item's right answer, the doubtful votes and the audit."""
    files, options = args.files, reading(args)
    inputs = [*files, args.profiles, args.gold]
    workdir = Workdir(args.workdir, tuple(map(Path, filter(None, inputs))), purpose="a consensus")
    workdir.check(*_FILES)
    votes = read_votes(files, options)
    groups = groups_of(votes, files, options, args.profiles, args.trait)
    found = infer(votes, args.gold, args.encoder, not args.no_text, options)
    tables = {name: _as_table(getattr(found, field)) for name, field in _FILES.items()}
    audited = audit_tables(votes, groups)
    if annotators := audited[audit.ANNOTATORS]:
        audited[audit.ANNOTATORS] = annotators = _with_quality(annotators, found.annotators)
    write_audit(workdir, files, votes, tables | audited, found)
    print(*map(escape.terminal, found.notes), sep="\n")
    print(f"The consensus labels {len(found.labels):,} items.", overruled(votes.annotations, found))
    if annotators:
        print("", as_text(audit.weakest(annotators, 10)), sep="\n", end="")


def _as_table(frame: pd.DataFrame) -> Table:
    columns = {name: frame[name].tolist() for name in frame}
    for name in {"label", "consensus"} & set(columns):
        columns[name] = [*map(in_one_cell, columns[name])]
    return Table(list(columns), list(zip(*columns.values())))


def _with_quality(audited: Table, quality: pd.DataFrame) -> Table:
    """The audit's table of annotators, in the order and with the columns of the consensus's."""
    rest, ours = {row[0]: row[2:] for row in audited.rows}, _as_table(quality)
    rows = [[*row, *rest[row[0]]] for row in ours.rows]
    header = [*ours.header, *audited.header[2:]]
    return Table(header, rows, "Annotators, those most surely low in quality first", audited.note)
