"""The folder that `wel inspect` and `wel consensus` write."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wel_jax.annotators.outcome import Consensus
from wel_jax.annotators.traits import roster_for, shown_groups
from wel_jax.data.read import Reading
from wel_jax.errors import WelError, listing
from wel_jax.report import audit, audit_page
from wel_jax.report.machines import DISPUTED, MACHINES, MachineAudit
from wel_jax.report.tables import Table
from wel_jax.storage.names import MANIFEST, RECORD
from wel_jax.storage.workdir import Workdir

log = logging.getLogger(__name__)


def groups_of(
    reading: Reading, files: Sequence[str], options: Mapping[str, Any], profiles: Any, traits: Any
) -> Table | None:
    """Return the table of the annotators' groups, or None if they have no traits.

    Args:
        reading: The annotations.
        files: The files that they were read from, which may have the traits.
        options: The flags that they were read with.
        profiles: A file of the annotators' traits, or None.
        traits: The columns to use, or None.
    """
    data = reading.annotations
    roster = roster_for(data, profiles, traits or (), files, options)
    if not (roster and roster.traits):
        return None
    return audit.groups_table(shown_groups(roster, data), data.task)


def audit_tables(
    reading: Reading, groups: Table | None, machines: MachineAudit | None
) -> dict[str, Table | None]:
    """Return the audit's tables by their files' names, with None for one that does not apply."""
    data = reading.annotations
    return {
        audit.ITEMS: audit.items_table(data),
        audit.ANNOTATORS: audit.annotators_table(data, reading.checks),
        audit.PAIRS: audit.pairs_table(data),
        audit.GROUPS: groups,
        MACHINES: machines.table if machines else None,
        DISPUTED: machines.disputed if machines else None,
    }


def write_audit(
    folder: Workdir,
    files: Sequence[str],
    reading: Reading,
    tables: Mapping[str, Table | None],
    consensus: Consensus | None = None,
    machines: MachineAudit | None = None,
) -> None:
    """Write an audit's tables and their page. If a user's file is in the way, write nothing.

    Args:
        folder: Where to write.
        files: The annotation files, after which the page is named.
        reading: What they hold.
        tables: The tables, by their files' names. For a None, an earlier such file is deleted.
        consensus: The consensus, for the page of that command.
        machines: How any machines compare with the people.
    """
    page_name = "consensus.html" if consensus else "audit.html"
    title = listing(Path(file).name for file in files)
    data = reading.annotations
    page = audit_page.render(title, data, reading.account, tables, consensus, machines)
    with folder.lock():
        if (folder.root / RECORD).exists() or (folder.root / MANIFEST).exists():
            raise WelError(f"{folder.path} holds a run and its tables. Pass another --workdir.")
        folder.check(page_name)
        audit.save_tables(folder, tables)
        folder.write_text(page_name, page)
    written = listing(name for name, table in tables.items() if table)
    log.info("Wrote %s in %s. Open %s in a browser.", written, folder.path, folder.path / page_name)
