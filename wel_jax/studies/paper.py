"""The study of Huang et al. (2025): training what its tables need, over one seed or several."""

import contextlib
import dataclasses
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wel_jax.config.groups import MAIN, GroupPlan
from wel_jax.config.plan import Plan
from wel_jax.errors import WelError, listing
from wel_jax.members.trunk import TRUNK
from wel_jax.pipeline import stages
from wel_jax.pipeline.experiment import Experiment
from wel_jax.report.tables import Table, as_csv, files_for
from wel_jax.runtime import checkpoint, hosts
from wel_jax.runtime.claim import IDENTITY, Json, differences, held, link, recorded
from wel_jax.runtime.files import FORMAT, staged
from wel_jax.runtime.seeds import begun
from wel_jax.runtime.workdir import Workdir
from wel_jax.studies import paper_tables
from wel_jax.studies.findings import examine, metrics_of

log = logging.getLogger(__name__)

_DOCUMENT = "tables/tables.tex"


def study(experiment: Experiment, runs: Sequence[Path] = ()) -> list[Table]:
    """Train each seed's members in a folder of its own, and write and give the paper's tables.

    Members are not trained if one of the `runs`, or the experiment's own folder, has them.
    """
    plan, data, home = (
        stages.without_folds(experiment.plan, "study"),
        experiment.data,
        experiment.home,
    )
    if data.multi_label:
        raise WelError(
            "the paper's tables are for one label per judgement. Compare multi-label settings with"
            " wel run and wel sweep."
        )
    stages.rehearse_losses(plan, data)
    if (select := plan.sweep.select) not in (known := {*metrics_of(plan), "macro_f1"}):
        raise WelError(f'sweep.select is "{select}". Choose from {listing(sorted(known))}.')
    if plan.groups[0].members.kind != "encoder":
        raise WelError("the paper's members are encoders. Leave out members.kind.")
    names = [f"tables/table-{name}" for name in paper_tables.NAMES]
    files = [f"{name}.{suffix}" for name in names for suffix in ("md", "csv", "tex")]
    home = dataclasses.replace(home, purpose="a study")
    hosts.on_leader(home.check, *files, _DOCUMENT)
    if data.annotators is None:
        log.warning("annotators are not named, so TopAnn and Top-5 Voting are left out.")
    if not experiment.overwrite:
        plan = plan.changed({"members.trunk": hosts.on_leader(_trunk_of, plan, home.root)})
    seeds, found = range(plan.seed, plan.seed + plan.study.seeds), []
    for seed in seeds:
        place = Workdir(home.root / f"study-seed{seed}")
        own = dataclasses.replace(experiment, plan=plan.seeded(seed), home=place)
        group = _group(own.plan.groups[0], bool(data.annotators))
        with held(place):
            settings = own.identity("study", stages.group_settings([group], data))
            if not experiment.overwrite:
                hosts.on_leader(_borrow, own, settings, [home.root, *runs])
            with stages.trained(own, "study", [group]) as (_, _, stack, single):
                if "soft-00" in stack.members:
                    single = stack.select([stack.members.index("soft-00")])
                found.append(examine(stack, single, own.plan))
    tables, wide = paper_tables.of(found, data, seeds, plan)
    texts = files_for(dict(zip(names, tables)), _DOCUMENT)
    for name, text in (texts | {"tables/table-8-comparison.csv": as_csv(wide)}).items():
        hosts.on_leader(home.write_text, name, text)
    return tables


def _group(main: GroupPlan, named: bool) -> GroupPlan:
    """The main group on every view. A shared trunk is itself BERT-CE."""
    count, view = main.members.count, main.members.view
    views: list[Any] = [("random", count)]
    views += [("soft", 1)] * (main.members.trunk != "shared")
    views += [("topann", max(count, 5))] * named + [(view, count)] * callable(view)
    return dataclasses.replace(
        main, views=tuple(views), members=dataclasses.replace(main.members, view="random")
    )


def _settings_of(run: Path) -> Json:
    with contextlib.suppress(WelError):
        return recorded(run)["settings"]
    return {}


def _trunk_of(plan: Plan, home: Path) -> str:
    """A study goes on with the members that it has, unless the user asks for others."""
    trunk = plan.groups[0].members.trunk
    if "members.trunk" in plan.keys.given.union(plan.keys.differing()):
        return trunk
    return _settings_of(home / f"study-seed{plan.seed}").get("members.trunk", trunk)


def _borrow(own: Experiment, settings: Json, folders: Sequence[Path]) -> None:
    """Begin a seed's folder with the checkpoints of a run that has the same settings."""
    if own.home.written():
        return
    for run in (run for folder in folders for run in (folder, *begun(folder))):
        theirs = {**_settings_of(run), "command": "study", "members.view": "random"}
        if "data" not in theirs or differences(theirs, settings):
            continue
        group, target = (Workdir(x).inside(f"members/{MAIN}") for x in (run, own.home.root))
        names = [
            x
            for x in group.written()
            if x == TRUNK or x.startswith(("random-", "topann-", "soft-", "own-"))
        ]
        if names := [x for x in names if checkpoint.is_sound(group.path / x)]:
            own.home.write_json(IDENTITY, {"format": FORMAT, "settings": theirs, **own.notes})
            for name in [x for x in group.written() if x.endswith(".json")] + names:
                with target.writing(name) as path, staged(path) as scratch:
                    if name in names:
                        shutil.copytree(group.path / name, scratch, copy_function=link)
                    else:
                        link(group.path / name, scratch)
            return log.info("Taking %s from %s.", listing(names, 4), run)
