"""The folder that `wel inspect` and `wel consensus` write."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wel_jax.annotators.traits import roster_for, shown_groups
from wel_jax.data.read import Reading
from wel_jax.errors import WelError, listing
from wel_jax.report import audit, audit_page
from wel_jax.report.tables import Table
from wel_jax.runtime.lock import locked
from wel_jax.runtime.workdir import Workdir

log = logging.getLogger(__name__)


def groups_of(
    reading: Reading, files: Sequence[str], options: Mapping[str, Any], profiles: Any, traits: Any
) -> Table | None:
    """The table of the annotators' groups, where profiles or traits are asked for."""
    data = reading.annotations
    roster = roster_for(data, profiles, traits or (), files, options)
    if not (roster and roster.traits):
        return None
    return audit.groups_table(shown_groups(roster, data), data.classes)


def audit_tables(reading: Reading, groups: Table | None) -> dict[str, Table | None]:
    """The audit's tables, by their files' names."""
    data = reading.annotations
    return {
        audit.ITEMS: audit.items_table(data),
        audit.ANNOTATORS: audit.annotators_table(data, reading.checks),
        audit.PAIRS: audit.pairs_table(data),
        audit.GROUPS: groups,
    }


def write_audit(
    workdir: Workdir,
    files: Sequence[str],
    reading: Reading,
    tables: Mapping[str, Table | None],
    consensus: Any = None,
) -> None:
    """Write the tables and their page, or if any is in the way of a user's file, none."""
    page, name = (
        "consensus.html" if consensus else "audit.html",
        listing(Path(x).name for x in files),
    )
    content = audit_page.render(name, reading.annotations, reading.account, tables, consensus)
    with locked(workdir.root):
        if (workdir.root / "run.json").exists() or (workdir.root / "ensemble.json").exists():
            raise WelError(f"{workdir.path} holds a run and its tables. Pass another --workdir.")
        workdir.check(page)
        audit.save_tables(workdir, tables)
        workdir.write_text(page, content)
    names, path = listing(name for name in tables if tables[name]), workdir.path
    log.info("Wrote %s in %s. Open %s in a browser.", names, path, path / page)
