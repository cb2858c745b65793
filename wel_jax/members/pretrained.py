"""The pretrained encoder that a group starts from."""

import logging

from wel_jax.annotations import Annotations
from wel_jax.config.groups import GroupPlan
from wel_jax.models.hub import Pretrained, load_pretrained, local_files
from wel_jax.models.language import resolve_encoder
from wel_jax.runtime import fingerprints
from wel_jax.storage.group_entry import SavedEncoder
from wel_jax.storage.record import Settings

log = logging.getLogger(__name__)


def encoder_settings(group: GroupPlan, train: Annotations) -> Settings:
    """Return the name of the encoder that suits these texts, and a folder's checksum too."""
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
        saved: What its folder says of earlier members. Later ones start from the same commit.
    """
    if saved and saved.pinned:
        return load_pretrained(saved.pinned)
    name, _ = resolve_encoder(group.encoder.name, train.texts, group.kind)
    return load_pretrained(name)
