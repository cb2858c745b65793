"""A pretrained encoder as it is, with logistic regression on the states of its upper layers.

A few hundred items cannot fine-tune a large encoder, but they can fit this, in one pass over them.
"""

import numpy as np

from wel_jax.config.groups import GroupPlan
from wel_jax.members import forward, heads
from wel_jax.members.encoder_group import load
from wel_jax.members.inputs import check_lengths
from wel_jax.members.item_weights import weight_settings
from wel_jax.members.kinds import Fitted, GroupData, Trainer
from wel_jax.members.parallel import stacked
from wel_jax.members.pretrained import encoder_settings, load_start
from wel_jax.models.encoder import Encoder
from wel_jax.models.hub import Pretrained
from wel_jax.models.layers import Compute
from wel_jax.models.precision import compute_type
from wel_jax.models.text import tokenize, window_width
from wel_jax.runtime import sharding
from wel_jax.runtime.progress import progress_bar
from wel_jax.storage.group_entry import EncoderEntry, GroupEntry, SavedEncoder
from wel_jax.storage.group_folder import GroupFolder
from wel_jax.storage.record import Settings

__all__ = ["load", "prepare", "settings"]

MEMBER = "probe"
_POOLING = "layers"
"""The head reads the mean states of several layers, side by side."""


def settings(group: GroupPlan, data: GroupData) -> Settings:
    """Return what the saved member depends on beside the group's values."""
    return {**encoder_settings(group, data.train), **weight_settings(group.train, data.train)}


def prepare(group: GroupPlan, data: GroupData, saved: GroupFolder | None) -> Trainer:
    """Return the function that fits the group's one member.

    If the folder `saved` already has the member, no encoder is loaded, and that function only
    returns it.
    """
    saved_model = saved.saved_encoder() if saved else None
    if saved and saved_model:
        fitted = heads.already_fitted(_entry(group, saved_model), data, saved)
        if fitted:
            return lambda folder: fitted
    start = load_start(group, data.train, saved_model)
    check_lengths(start.architecture, group.text)
    return lambda folder: folder.on_its_host(_fit, group, data, start, folder)


def _entry(group: GroupPlan, model: SavedEncoder) -> GroupEntry:
    """Return what `ensemble.json` says of the group."""
    encoder = EncoderEntry(model, group.text, _POOLING, shares_trunk=False)
    return GroupEntry(group.name, group.kind, (MEMBER,), encoder)


def _fit(group: GroupPlan, data: GroupData, start: Pretrained, folder: GroupFolder) -> Fitted:
    """Encode the texts once, fit the head on them, and save the encoder with that head."""
    model = SavedEncoder(start.architecture, start.pinned)
    folder.save_encoder(model, start.tokenizer.to_str())
    features = _encode(group, data, start)
    # Every feature gets the same variance, and a row a length of about 1.
    centre = features.mean(0)
    scale = (features.std(0) + 1e-6) * np.float32(features.shape[1] ** 0.5)
    features -= centre
    features /= scale
    head, fitted = heads.fit(group, _entry(group, model), data, features, folder)
    # The saved head takes the raw states, so the scaling goes into its weights.
    kernel = head.kernel / scale[:, None]
    bias = (head.bias - centre @ kernel).astype(np.float32)
    params = {**start.params, "head": {"kernel": kernel, "bias": bias}}
    folder.save_member(MEMBER, params, {"dev_ce": head.ce})
    return fitted


def _encode(group: GroupPlan, data: GroupData, start: Pretrained) -> np.ndarray:
    """Return [texts, features]: the pretrained encoder's pooled states for the group's texts."""
    compute = Compute(compute_type(group.train.precision))
    encoder = Encoder(
        start.architecture,
        classes=0,
        pooling=_POOLING,
        compute=compute,
        window=window_width(group.text),
    )
    corpus = tokenize(start.tokenizer, group.text, heads.texts_to_encode(data))
    mesh = sharding.mesh_for(members=1, local=True)
    run_encoder = forward.bind(encoder, stacked([start.params]), mesh)
    with progress_bar(f"Encoding for {group.name}", len(corpus.lengths)) as bar:
        # With no head, the outputs are the pooled states of the only member.
        return forward.logits(run_encoder, corpus, mesh, on_items=bar.update)[0]
