"""The pretrained encoder that a group starts from."""

import logging

from wel_jax.annotations import Annotations
from wel_jax.config.groups import GroupPlan
from wel_jax.models.hub import Pretrained, load_pretrained, local_files
from wel_jax.models.language import resolve_encoder
from wel_jax.runtime import fingerprints
from wel_jax.runtime.reuse import reused
from wel_jax.storage.group_entry import SavedEncoder
from wel_jax.storage.record import Settings

log = logging.getLogger(__name__)


def encoder_settings(group: GroupPlan, train: Annotations) -> Settings:
    """Choose a group's pretrained encoder, log the choice, and return the settings that record it.

    Those are its name, with `auto` resolved by the language of the train texts, and for an encoder
    in a local folder a checksum of its files.
    """
    name, reason = resolve_encoder(group.encoder.name, train.texts, group.kind)
    explanation = f", because {reason} (see encoder.name)" if reason else ""
    log.info("Encoder: %s%s", name, explanation)
    files = local_files(name)
    if not files:
        return {"encoder.name": name}
    return {"encoder.name": name, "encoder.name.checksum": fingerprints.of_files(files)}


def load_start(group: GroupPlan, train: Annotations, saved: SavedEncoder | None) -> Pretrained:
    """Load the encoder that a group starts from.

    Args:
        group: The group.
        train: Its train items, whose language may choose the encoder.
        saved: The encoder that the group's saved members started from, or None. If it came from the
            hub, that same commit is loaded.
    """
    name = saved.pinned if saved else ""
    if not name:
        name, _ = resolve_encoder(group.encoder.name, train.texts, group.kind)
    return reused("pretrained", name, lambda: load_pretrained(name))
