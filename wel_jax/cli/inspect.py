"""The command `wel inspect`."""

import argparse
import json
import logging
from pathlib import Path

from wel_jax.cli.arguments import reading
from wel_jax.data.read import TO_AUDIT, Reading, read
from wel_jax.errors import WelError
from wel_jax.machines.stand_in import MARGIN
from wel_jax.pipeline.audit import audit_tables, groups_of, write_audit
from wel_jax.report import agreement, audit, escape
from wel_jax.report.machines import DISPUTED, MachineAudit, audit_machines
from wel_jax.report.tables import Table, as_text
from wel_jax.storage.workdir import Workdir

log = logging.getLogger(__name__)

_ANNOTATORS_SHOWN = 10
_DISPUTES_SHOWN = 10


def main(args: argparse.Namespace) -> None:
    """Print how the files are read and what they hold, and write the audit if asked."""
    flags = reading(args)
    result = read(args.files, (), (), flags, needs=TO_AUDIT)
    groups = groups_of(result, args.files, flags, args.profiles, args.trait)
    if args.margin is not None and result.annotations.machines is None:
        raise WelError("--margin is for testing a machine. Name one with --machine.")
    machines = audit_machines(result.annotations, MARGIN if args.margin is None else args.margin)
    annotators = _write_audit(args, result, groups, machines) if args.workdir else None
    if args.json:
        _print_json(result, groups, machines)
        return
    if machines:
        print(*map(escape.terminal, machines.verdicts), "", sep="\n")
    _print_text(result, groups, annotators)
    if machines:
        _print_machines(machines)


def _write_audit(
    args: argparse.Namespace, result: Reading, groups: Table | None, machines: MachineAudit | None
) -> Table | None:
    """Write the audit in `--workdir`, and return its table of annotators if they are named."""
    inputs = tuple(Path(file) for file in (*args.files, args.profiles) if file)
    tables = audit_tables(result, groups, machines)
    folder = Workdir(args.workdir, inputs, purpose="an audit")
    write_audit(folder, args.files, result, tables, machines=machines)
    if not tables[audit.ANNOTATORS]:
        log.warning("annotators are not named, so there is no annotators.csv.")
    return tables[audit.ANNOTATORS]


def _print_json(result: Reading, groups: Table | None, machines: MachineAudit | None) -> None:
    """Print the facts, any groups and machines, and the account of the reading as JSON."""
    output = agreement.facts_of(result.annotations).as_json()
    if groups:
        output["groups"] = [dict(zip(groups.header, row)) for row in groups.rows]
    if machines:
        output["machines"] = machines.as_json()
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


def _print_machines(machines: MachineAudit) -> None:
    """Print the machines' figures and confusions, and the first items that people dispute."""
    for table in (machines.table, *machines.confusions.values()):
        if table.rows:
            print(as_text(table))
    disputed = [[*row[:-1], row[-1][:60]] for row in machines.disputed.rows[:_DISPUTES_SHOWN]]
    if disputed:
        note = f"With --workdir, {DISPUTED} has all {len(machines.disputed.rows):,}."
        print(as_text(machines.disputed._replace(rows=disputed, note=note)))
