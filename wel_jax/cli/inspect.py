"""`wel inspect`"""

import argparse
import json
import logging
from pathlib import Path

from wel_jax.cli.arguments import reading
from wel_jax.data.read import read
from wel_jax.pipeline.audit import audit_tables, groups_of, write_audit
from wel_jax.report import agreement, audit, escape
from wel_jax.report.tables import as_text
from wel_jax.runtime.workdir import Workdir

log = logging.getLogger(__name__)


def main(args: argparse.Namespace) -> None:
    """Print how the files are read and what they hold, and write the audit if asked."""
    data, account, _ = found = read(args.files, (), (), reading(args))
    groups = groups_of(found, args.files, reading(args), args.profiles, args.trait)
    if args.workdir:
        inputs = tuple(map(Path, filter(None, [*args.files, args.profiles])))
        write_audit(
            Workdir(args.workdir, inputs, purpose="an audit"),
            args.files,
            found,
            tables := audit_tables(found, groups),
        )
    facts = agreement.facts_of(data)
    if args.json:
        if groups:
            facts["groups"] = [dict(zip(groups.header, row)) for row in groups.rows]
        print(json.dumps({**facts, "reading": [line.strip() for line in account]}, indent=1))
    else:
        print(*map(escape.terminal, account), "", *agreement.summary(data, facts), "", sep="\n")
        print(*map(as_text, filter(None, [agreement.votes_table(data, facts), groups])), sep="\n")
    if args.workdir:
        if not (annotators := tables[audit.ANNOTATORS]):
            log.warning("annotators are not named, so there is no annotators.csv.")
        elif not args.json:
            print(as_text(audit.weakest(annotators, 10)))
