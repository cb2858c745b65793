"""The study of Huang et al. (2025): training what its tables need, over one seed or several."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from wel_jax import method
from wel_jax.config.groups import MAIN, PAPERS_COUNT, TRUNK, GroupPlan, ViewPlan
from wel_jax.config.plan import Plan
from wel_jax.errors import WelError, listing
from wel_jax.losses import metrics_for
from wel_jax.metrics import Criterion
from wel_jax.pipeline import stages
from wel_jax.pipeline.dry_runs import dry_run_search
from wel_jax.pipeline.experiment import Experiment
from wel_jax.report.tables import Table, as_csv, files_for
from wel_jax.runtime.leader import leader_only
from wel_jax.storage import names
from wel_jax.storage.group_folder import GroupFolder
from wel_jax.storage.record import RunRecord, differences
from wel_jax.storage.replacement import link_into
from wel_jax.storage.run_folder import RunFolder
from wel_jax.storage.workdir import Workdir
from wel_jax.studies import paper_tables
from wel_jax.studies.findings import VOTERS, Findings, examine, metrics_of

log = logging.getLogger(__name__)

_DOCUMENT = "tables/tables.tex"
_MEMBER_PREFIXES = (TRUNK, "random-", "topann-", "soft-", "own-")


def study(experiment: Experiment, other_runs: Sequence[Path] = ()) -> list[Table]:
    """Train each seed's members in a folder of its own, and write and return the paper's tables.

    Args:
        experiment: The plan, the data and the folder.
        other_runs: Folders of other runs. If one has the same settings, its members are used
            instead of being trained again.
    """
    plan, data = experiment.plan, experiment.data
    if not plan.values["members.count"]:
        plan = plan.changed({"members.count": PAPERS_COUNT})
    _check(plan, experiment)
    table_names = [f"tables/table-{name}" for name in paper_tables.NAMES]
    outputs = [f"{name}.{suffix}" for name in table_names for suffix in ("md", "csv", "tex")]
    tables_folder = Workdir(experiment.folder.root, experiment.folder.inputs, purpose="a study")
    tables_folder.check(*outputs, _DOCUMENT)

    seeds = range(plan.seed, plan.seed + plan.study.seeds)
    lenders = [experiment.folder.root, *other_runs]
    findings = []
    for seed in seeds:
        folder = RunFolder(experiment.folder.root / f"study-seed{seed}")
        of_seed = dataclasses.replace(experiment, plan=plan.seeded(seed), folder=folder)
        with folder.lock():
            findings.append(_study_one_seed(of_seed, lenders))

    tables, comparison_by_method = paper_tables.make_tables(findings, data, seeds, plan)
    files = files_for(dict(zip(table_names, tables)), _DOCUMENT)
    files["tables/table-8-comparison.csv"] = as_csv(comparison_by_method)
    for name, text in files.items():
        tables_folder.write_text(name, text)
    return tables


def _check(plan: Plan, experiment: Experiment) -> None:
    """Refuse data or a metric that the paper's tables cannot be made for."""
    if experiment.data.multi_label:
        raise WelError(
            "the paper's tables are for one label per judgement. Compare multi-label settings with"
            " wel run and wel sweep."
        )
    dry_run_search(plan, experiment.data)
    Criterion.of(plan.sweep.select, metrics_for(ordered=False, extra=metrics_of(plan)))
    if experiment.data.annotators is None:
        log.warning("annotators are not named, so TopAnn and Top-5 Voting are left out.")


def _study_one_seed(experiment: Experiment, lenders: Sequence[Path]) -> Findings:
    """Train one seed's members, and compute the numbers of the paper's tables from them.

    Members are not trained if one of the folders in `lenders` has them with the same settings.
    """
    data = experiment.data
    group = _on_every_view(experiment.plan.groups[0], names_annotators=bool(data.annotators))
    record = experiment.record("study", stages.settings_of(group, data))
    if not experiment.overwrite:
        _borrow_members(experiment.folder, record, lenders)
    training = stages.Training(experiment, "study", [group], [names.STACK])
    (trained,) = training.train([method.draw_views(group, data)])
    stack = method.stack_members([trained], data)
    training.claim.folder.write(names.STACK, stack.save)
    training.claim.finish()
    if "soft-00" in stack.members:
        bert_ce = stack.select([stack.members.index("soft-00")])
    else:
        bert_ce = stages.single_stack(trained, data)
    return examine(stack, bert_ce, experiment.plan)


def _on_every_view(main: GroupPlan, names_annotators: bool) -> GroupPlan:
    """Return the main group with members on each view of the labels that the paper compares.

    Those are Random, the soft labels, and TopAnn if the data `names_annotators`. A view of the
    user's own is kept too.
    """
    (configured,) = main.views
    views = [ViewPlan("random", configured.members)]
    if not main.trunk:  # A shared trunk is itself BERT-CE.
        views.append(ViewPlan("soft", members=1))
    if names_annotators:
        views.append(ViewPlan("topann", max(configured.members, VOTERS)))
    if callable(configured.view):
        views.append(configured)
    values = {**main.values, "members.view": "random"}
    return dataclasses.replace(main, views=tuple(views), values=values)


@leader_only
def _borrow_members(folder: RunFolder, record: RunRecord, lenders: Sequence[Path]) -> None:
    """Link into an empty folder the members of the first run that has the study's settings.

    Args:
        folder: A seed's folder in the study.
        record: What the study's members depend on.
        lenders: Folders that may hold one run, or those of several seeds.
    """
    if folder.written():
        return
    homes = [RunFolder(path) for path in lenders]
    for run in [run for home in homes for run in (home, *home.begun_seeds())]:
        run_record = run.record()
        if run_record is None:
            continue
        # Members are named after their views, so those of any view can be taken.
        settings = {**run_record.settings, "command": "study", "members.view": "random"}
        changes = differences(settings, record.settings)
        if changes:
            log.info("Not taking members from %s: %s.", run.root, changes[0])
            continue
        source = GroupFolder.of(run, MAIN)
        written = source.written()
        members = [name for name in written if name.startswith(_MEMBER_PREFIXES)]
        damaged = source.missing(members)
        members = [name for name in members if name not in damaged]
        if members:
            borrowed_record = dataclasses.replace(record, settings=settings)
            folder.write_json(names.RECORD, borrowed_record.as_json())
            encoder_files = [name for name in written if name.endswith(".json")]
            for name in [*encoder_files, *members]:
                link_into(GroupFolder.of(folder, MAIN), name, source.path / name)
            log.info("Taking %s from %s.", listing(members, limit=4), run.root)
            return
