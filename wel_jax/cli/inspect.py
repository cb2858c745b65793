"""The command `wel inspect`."""

import argparse
import json
import logging
from pathlib import Path

from wel_jax.cli.arguments import reading
from wel_jax.data.read import TO_AUDIT, Reading, read
from wel_jax.pipeline.audit import audit_tables, groups_of, write_audit
from wel_jax.report import agreement, audit, escape
from wel_jax.report.tables import Table, as_text
from wel_jax.storage.workdir import Workdir

log = logging.getLogger(__name__)

_ANNOTATORS_SHOWN = 10


def main(args: argparse.Namespace) -> None:
    """Print how the files are read and what they hold, and write the audit if asked."""
    flags = reading(args)
    result = read(args.files, (), (), flags, needs=TO_AUDIT)
    groups = groups_of(result, args.files, flags, args.profiles, args.trait)
    annotators = _write_audit(args, result, groups) if args.workdir else None
    if args.json:
        _print_json(result, groups)
    else:
        _print_text(result, groups, annotators)


def _write_audit(args: argparse.Namespace, result: Reading, groups: Table | None) -> Table | None:
    """Write the audit in `--workdir`, and return its table of annotators if they are named."""
    inputs = tuple(Path(file) for file in (*args.files, args.profiles) if file)
    tables = audit_tables(result, groups)
    write_audit(Workdir(args.workdir, inputs, purpose="an audit"), args.files, result, tables)
    if not tables[audit.ANNOTATORS]:
        log.warning("annotators are not named, so there is no annotators.csv.")
    return tables[audit.ANNOTATORS]


def _print_json(result: Reading, groups: Table | None) -> None:
    """Print the facts, any groups of annotators, and the account of the reading as JSON."""
    output = agreement.facts_of(result.annotations).as_json()
    if groups:
        output["groups"] = [dict(zip(groups.header, row)) for row in groups.rows]
    output["reading"] = [line.strip() for line in result.account]
    print(json.dumps(output, indent=1))


def _print_text(result: Reading, groups: Table | None, annotators: Table | None) -> None:
    """Print the account of the reading, the facts, the classes, and these tables if given."""
    data = result.annotations
    facts = agreement.facts_of(data)
    for line in result.account:
        print(escape.terminal(line))
    print("", *agreement.summary(data, facts), "", sep="\n")
    print(as_text(agreement.votes_table(data, facts)))
    if groups:
        print(as_text(groups))
    if annotators:
        print(as_text(audit.weakest(annotators, _ANNOTATORS_SHOWN)))
