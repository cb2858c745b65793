"""A pretrained encoder as it is, with logistic regression on the states of its upper layers.

A few hundred items cannot fine-tune a large encoder, but they can fit this, in one pass over them.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.groups import GroupPlan
from wel_jax.members import forward, heads, pretrained
from wel_jax.members.inputs import check_lengths
from wel_jax.members.item_weights import weight_settings
from wel_jax.members.kinds import Entry
from wel_jax.members.kinds.encoder import load
from wel_jax.members.parallel import stacked
from wel_jax.models.encoder import Encoder
from wel_jax.models.layers import Compute
from wel_jax.models.precision import compute_type
from wel_jax.models.text import tokenize
from wel_jax.runtime import checkpoint, devices, hosts
from wel_jax.runtime.progress import progress_bar
from wel_jax.runtime.workdir import Workdir

__all__ = ["load", "prepare", "settings"]

MEMBER = "probe"


def settings(plan: GroupPlan, train: Annotations) -> dict[str, Any]:
    """The encoder, what it reads, the item weights and the folds."""
    own = {"members.folds": plan.members.folds, "train.precision": plan.train.precision}
    return pretrained.settings(plan, train) | weight_settings(plan.train, train) | own


def prepare(
    plan: GroupPlan, train: Annotations, dev: Annotations, folder: Path | None
) -> Callable[[Workdir], Entry]:
    """Load the encoder, unless `folder` lacks nothing."""
    entry = {"members": [MEMBER], "rules": pretrained.rules(plan), "pooling": "layers"}
    sizes = hosts.on_leader(pretrained.saved_architecture, folder)
    if sizes and hosts.on_leader(heads.is_fitted, plan, folder, MEMBER):
        return lambda workdir: {**entry, "architecture": sizes}
    model, fit = pretrained.start(plan, train, sizes), heads.fitter(plan, train, dev, MEMBER)
    check_lengths(model.architecture, plan.text)
    compute, windowed = Compute(compute_type(plan.train.precision)), plan.text.windows > 1
    encoder = Encoder(model.architecture, 0, "layers", compute, windowed=windowed)

    def run(workdir: Workdir) -> Entry:
        architecture = pretrained.save(workdir, model.tokenizer.to_str(), model)
        corpus = tokenize(model.tokenizer, plan.text, heads.texts_of(plan, train, dev))
        mesh = devices.mesh_for(1, local=True)
        bound = forward.bind(encoder, stacked([model.params]), mesh)
        with progress_bar(f"Encoding for {plan.name}", len(corpus.lengths)) as bar:
            (rows,) = forward.logits(bound, corpus, mesh, bar.update)
        # Every feature gets the same variance, and a row a length of about 1.
        centre, scale = rows.mean(0), (rows.std(0) + 1e-6) * np.float32(rows.shape[1] ** 0.5)
        rows -= centre
        rows /= scale
        head = fit(workdir, rows)
        kernel = head.kernel / scale[:, None]
        dense = {"kernel": kernel, "bias": (head.bias - centre @ kernel).astype(np.float32)}
        with workdir.writing(MEMBER) as path:
            checkpoint.save(path, {**model.params, "head": dense}, {"dev_ce": head.ce})
        return {**entry, "architecture": architecture}

    return lambda workdir: hosts.on_leader(run, workdir)
