"""The one step that refuses values which make no sense together, and names the key to add.

One config serves every command, so a section that only another command reads is no mistake.
"""

import shlex
from typing import Literal

from wel_jax.config.groups import PAPERS_COUNT, TOP_LAYER_KEYS, GroupPlan, group_values
from wel_jax.config.plan import Plan
from wel_jax.config.values import (
    GROUP_SECTIONS,
    Values,
    as_json,
    base_values,
    changed_keys,
    same_value,
)
from wel_jax.errors import Unused, WelError

Command = Literal["run", "search", "sweep", "study", "tune", "baselines"]


def validate(plan: Plan, command: Command, recorded: Values | None = None) -> None:
    """Refuse a plan whose values contradict each other, or that this command would ignore.

    Args:
        plan: The plan.
        command: What is about to be done with it.
        recorded: The values that the command's folder was made with, if any. A key that has no
            effect is still accepted if it has its recorded value, so that the command which made
            the folder can be run again.
    """
    if command in ("tune", "baselines") and plan.hosts.coordinator:
        raise WelError(f"wel {command} runs on one host. Leave out hosts.coordinator.")
    if not plan.hosts.coordinator and changed_keys(plan.values, ("hosts.timeout",)):
        raise WelError("hosts.timeout needs hosts.coordinator. Set that too, or leave it out.")
    if command != "baselines" and not any(plan.loss.values()):
        raise WelError("every coefficient is 0. Set one above 0, such as --config.loss.ce=1.")
    check_metrics(plan)
    if command == "run":
        _check_threshold(plan)
        _check_annotators(plan)
        _check_readout(plan, recorded or {})
        for group in plan.groups:
            _check_group(plan, group)
        _check_unused_group_keys(plan, recorded or {})
    if command in ("study", "tune"):
        _check_main_group_alone(plan.groups[0], command)
    if command == "tune":
        _check_tuning(plan)


def check_metrics(plan: Plan) -> None:
    """Refuse a metric that is neither a built-in one's switch nor a function with a new name."""
    for name, value in plan.metrics.items():
        is_built_in = f"metrics.{name}" in base_values()
        is_taken = is_built_in or f"loss.{name}" in base_values() or name in plan.terms
        if callable(value) and (is_taken or name.startswith("annotator_")):
            raise WelError(f"metrics.{name} has the name of another metric. Give it its own.")
        if value is True and name in plan.terms:
            raise WelError(f"metrics.{name} is built in, and terms.{name} is yours. Rename yours.")
        if not callable(value) and not (is_built_in and isinstance(value, bool)):
            raise WelError(
                f"metrics.{name} must be a function of (probs, targets, weights), or True for one"
                " of those in configs/base.py. See docs/parts.md."
            )


def _check_threshold(plan: Plan) -> None:
    """Refuse a plan that sets a threshold in two ways, or a confidence with nothing to promise."""
    threshold = plan.threshold
    if threshold.recall and threshold.precision:
        raise WelError("one threshold cannot fix both recall and precision. Set one to 0.")
    if threshold.at and (threshold.recall or threshold.precision):
        raise WelError("threshold.at leaves no recall or precision to reach. Set one to 0.")
    has_promise = threshold.recall or threshold.precision or threshold.error
    if changed_keys(plan.values, ("threshold.confidence",)) and not has_promise:
        raise Unused(
            "threshold.confidence",
            "is that of a promise. Set threshold.recall, threshold.precision or threshold.error"
            " too, or leave it out.",
        )


def _check_annotators(plan: Plan) -> None:
    """Refuse settings of an annotator model that is turned off."""
    annotators = plan.annotators
    if not annotators.model and (annotators.profiles or annotators.traits or annotators.shrink):
        raise WelError(
            "profiles, traits and annotators.shrink are for the annotator model, and"
            " annotators.model is off. Leave them out, or add --config.annotators.model=True."
        )


def _check_readout(plan: Plan, recorded: Values) -> None:
    """Refuse settings of the search or of calibration if `readout.method` would ignore them.

    `recorded` has the values that the folder was made with. Its `readout.shrink` is let through.
    """
    readout = plan.readout
    search_keys = changed_keys(plan.values, ("loss.", "search."))
    if search_keys and readout.method != "search":
        raise Unused(
            search_keys[0],
            f"is for the search of the members' weights, and readout.method is {readout.method}."
            " Add --config.readout.method=search, or leave the key out.",
        )
    if readout.method == "calibrated" and not readout.calibrate:
        raise WelError(
            "readout.method is calibrated, and readout.calibrate is off. Add"
            " --config.readout.calibrate=True, or for weights with no calibration,"
            " --config.readout.method=search or average."
        )
    calibrates = readout.calibrate and readout.method != "average"
    is_new_shrink = readout.shrink != recorded.get("readout.shrink")
    if not calibrates and is_new_shrink and changed_keys(plan.values, ("readout.shrink",)):
        raise Unused(
            "readout.shrink",
            "is for calibration, and this run has none. Add --config.readout.method=calibrated"
            " --config.readout.calibrate=True, or leave it out.",
        )


def _check_group(plan: Plan, group: GroupPlan) -> None:
    """Refuse a group of encoders that cannot be trained as its keys say."""
    flag = f"--config.{group.prefix}members"
    values = group_values(plan.values, group.name)
    has_no_members = group.kind == "encoder" and not values["members.count"]
    if has_no_members and values["members.trunk"] != "shared":
        raise WelError(
            f"{group.prefix}members.trunk is {values['members.trunk']}, and with a members.count of"
            f" 0 there is one encoder alone. Add {flag}.count={PAPERS_COUNT}."
        )
    if group.folds and group.knows_annotators:
        raise WelError(
            f"{group.prefix}members.head predicts each annotator, and is scored on dev, which"
            f" members with folds learn from. Add {flag}.folds=0."
        )
    if group.folds and group.trunk:
        raise WelError(
            f"{group.prefix}members.folds needs whole encoders, and these members share a trunk."
            f" Add {flag}.trunk=independent, or {flag}.folds=0."
        )


def _check_unused_group_keys(plan: Plan, recorded: Values) -> None:
    """Refuse a changed key of `text`, `encoder`, `members` or `train` that would have no effect.

    A key of the config itself must be used by some group. A key under `groups.NAME` must be used by
    that group. A value that is in `recorded`, which the folder was made with, is let through.
    """
    main = plan.groups[0]
    for key in changed_keys(plan.values, GROUP_SECTIONS):
        inheriting_groups = [
            group for group in plan.groups if f"groups.{group.name}.{key}" not in plan.values
        ]
        is_used = any(_uses(group, key, plan.values[key]) for group in inheriting_groups)
        if not is_used and as_json(plan.values[key]) != recorded.get(key):
            raise _unused(plan, main, key, base_values()[key])
    for group in plan.groups[1:]:
        for key, value in group_values(plan.values, group.name).items():
            is_usual = same_value(value, plan.values[key]) or same_value(value, base_values()[key])
            is_recorded = as_json(value) == recorded.get(group.prefix + key)
            if not (is_usual or is_recorded or _uses(group, key, value)):
                raise _unused(plan, group, key, base_values()[key])


def _uses(group: GroupPlan, key: str, value: object) -> bool:
    """Return whether a group is trained with this value of a key."""
    return key in group.values and same_value(group.values[key], value)


def _unused(plan: Plan, group: GroupPlan, key: str, default: object) -> WelError:
    """Return the error for a key that a group ignores, with the key that would make it count."""
    flag = f"--config.{group.prefix}"
    values = group_values(plan.values, group.name)
    if group.kind != "encoder":
        cause = f"is for fine-tuning, and members.kind is {group.kind}"
        remedy = f"{flag}members.kind=encoder"
    elif key == "members.rank":
        cause = "is that of adapters"
        remedy = f"{flag}members.trunk=adapters"
    elif key == "members.view" and group.knows_annotators:
        cause = "gives one label per item, and this members.head learns every judgement"
        remedy = f"{flag}members.head=crowd"
    elif not values["members.count"]:
        cause = "is for members, and with a members.count of 0 there is one encoder alone"
        remedy = f"{flag}members.count={PAPERS_COUNT}"
    else:
        assert key in TOP_LAYER_KEYS
        cause = "is for members on a shared trunk, and these follow the train keys"
        remedy = f"{flag}members.trunk=shared"
    reset = shlex.quote(f"{flag}{key}={default}")
    return Unused(group.prefix + key, f"{cause}. Add {remedy}, or for its default, {reset}.")


def _check_main_group_alone(main: GroupPlan, command: Command) -> None:
    """Refuse a main group that `wel study` or `wel tune` cannot use.

    Both fine-tune an encoder and score it on dev. So it must be of that kind, and have no folds.
    """
    if main.kind != "encoder":
        raise WelError(f"wel {command} is for encoders. Add --config.members.kind=encoder.")
    if command == "study" and main.knows_annotators:
        raise WelError("wel study compares views of the labels. Add --config.members.head=crowd.")
    if main.folds:
        raise WelError(f"wel {command} does not train on dev. Add --config.members.folds=0.")


def _check_tuning(plan: Plan) -> None:
    """Refuse ranges and lists of the `tune` section that leave nothing to try."""
    for key in ("learning_rate", "epochs", "warmup"):
        ends = getattr(plan.tune, key)
        if len(ends) != 2 or ends[0] > ends[1]:
            raise WelError(f"tune.{key} is a range. Give its two ends, the lower first.")
    if any(end != int(end) for end in plan.tune.warmup):
        raise WelError("tune.warmup is a range of steps, not of shares. Give two whole numbers.")
    for key in ("batch_size", "member_rates", "member_decays"):
        if not getattr(plan.tune, key):
            raise WelError(f"tune.{key} is empty. List the values to try.")
    if plan.tune.target == "members" and plan.values["members.trunk"] != "shared":
        raise WelError("tune.target=members needs a trunk. Add --config.members.trunk=shared.")
