"""What `members.kind=auto` trains: a frozen encoder on few items, and else a fine-tuned one.

A few hundred items teach a whole encoder little, and leave too few to choose its epoch on. A head
on a frozen encoder learns more from them. It is also so quick to fit that it can be
cross-validated, so that no label is spent on dev alone.
"""

import dataclasses
import logging

from wel_jax.annotations import Annotations
from wel_jax.config.groups import (
    AUTO_KIND,
    RESOURCE_KEYS,
    group_names,
    is_used_by_frozen,
    make_groups,
)
from wel_jax.config.plan import Plan
from wel_jax.config.values import GROUP_SECTIONS, changed_keys
from wel_jax.data.clusters import cluster_numbers
from wel_jax.models.language import resolve_encoder

log = logging.getLogger(__name__)

MOST_ITEMS = 1000
"""Items are few up to this many in train and dev together. At about that size, a fine-tuned
encoder becomes as good as a frozen one."""
_FOLDS = 5


def asks_for_fine_tuning(key: str) -> bool:
    """Tell whether whoever sets this key means the encoder to be fine-tuned.

    >>> asks_for_fine_tuning("train.epochs"), asks_for_fine_tuning("text.max_length")
    (True, False)
    """
    if key == "members.folds":
        return True
    if key in RESOURCE_KEYS or is_used_by_frozen(key):
        return False
    return key.startswith(GROUP_SECTIONS)


def may_stay_frozen(plan: Plan) -> bool:
    """Tell whether a plan leaves it to the data whether its encoder is fine-tuned."""
    return plan.values["members.kind"] == AUTO_KIND and not _fine_tuning_keys(plan)


def suited_to(plan: Plan, data: Annotations) -> Plan:
    """Return the plan with the groups that suit its data. Its values stay as the user gave them."""
    items = data.part("train", "dev")
    if plan.values["members.kind"] != AUTO_KIND or len(items) > MOST_ITEMS:
        return plan
    asking = _fine_tuning_keys(plan)
    if data.also:  # Only fine-tuning learns from further questions.
        asking.append("data.also")
    if asking:
        log.info("The encoder is fine-tuned, since %s is set (see members.kind).", asking[0])
        return plan
    folds = _folds_for(items)
    # A group that is frozen by name gets a large encoder, but this one keeps the small.
    encoder, reason = resolve_encoder(plan.values["encoder.name"], items.texts)
    _log_frozen(plan, len(items), folds, reason)
    changes = {"members.kind": "frozen", "members.folds": folds, "encoder.name": encoder}
    return dataclasses.replace(plan, groups=make_groups({**plan.values, **changes}))


def _folds_for(items: Annotations) -> int:
    """Return the number of folds to divide some items into, or 0 if they are all one cluster.

    That happens where a given split puts one group in both train and dev.
    """
    cluster_count = int(cluster_numbers(items).max()) + 1
    return min(_FOLDS, cluster_count) if cluster_count > 1 else 0


def _log_frozen(plan: Plan, item_count: int, folds: int, reason_for_encoder: str) -> None:
    """Say that the encoder stays frozen, which keys that leaves unused, and why it was chosen."""
    how_learned = f"all are learned, in {folds} folds," if folds else "train is learned"
    log.info(
        f"Train and dev have only {item_count:,} items, so {how_learned} on a frozen encoder (see"
        " members.kind)."
    )
    for key in changed_keys(plan.values, RESOURCE_KEYS):
        log.info("%s is for fine-tuning, so it is not needed.", key)
    if reason_for_encoder:
        log.info("The encoder is chosen because %s (see encoder.name).", reason_for_encoder)


def _fine_tuning_keys(plan: Plan) -> list[str]:
    """Return the keys of a plan which show that its user means the encoder to be fine-tuned."""
    changed = changed_keys(plan.values, GROUP_SECTIONS)
    keys = [key for key in changed if asks_for_fine_tuning(key)]
    return keys + [f"groups.{name}" for name in group_names(plan.values)]
