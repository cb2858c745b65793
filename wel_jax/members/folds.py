"""Cross-fitting: members learn from train and dev, and each item is scored by one that did not."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.groups import GroupPlan
from wel_jax.data.clusters import cluster_numbers, text_hashes
from wel_jax.errors import WelError
from wel_jax.runtime.files import read_arrays, write_arrays
from wel_jax.runtime.workdir import Workdir

OUT_OF_FOLD = "out_of_fold.npz"


def pooled(data: Annotations) -> Annotations:
    """The train items, and then those of dev."""
    return data.select(np.r_[data.indices("train"), data.indices("dev")])


def learned_from(plan: GroupPlan, data: Annotations) -> tuple[Annotations, Annotations]:
    """What a group trains on and what tunes it. With folds, both are train and dev together."""
    return (pooled(data),) * 2 if plan.members.folds else (data.part("train"), data.part("dev"))


def deal(plan: GroupPlan, pool: Annotations) -> np.ndarray:
    """[folds, items]: whether each is held out. A cluster of items stays together."""
    count, cluster = plan.members.folds, cluster_numbers(pool)
    if (most := cluster.max() + 1) < count:
        raise WelError(
            f"members.folds is {count}, and train and dev have only {most} different texts or"
            " groups. Lower it."
        )
    keys = np.full(most, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(keys, cluster, text_hashes(f"fold {plan.seed}", pool.texts))
    return keys.argsort().argsort()[cluster] % count == np.arange(count)[:, None]


def save(workdir: Workdir, members: Sequence[str], logits: np.ndarray) -> None:
    """Keep a group's [members, items, classes] out-of-fold logits."""
    with workdir.writing(OUT_OF_FOLD) as path:
        write_arrays(path, {"members": members, "logits": logits.astype(np.float32)})


def saved(folder: Path, members: Sequence[str]) -> np.ndarray | None:
    """What `save` kept of these members, or None if any is missing."""
    found = read_arrays(folder / OUT_OF_FOLD, "members", "logits")
    known = dict(zip(found[0].tolist(), found[1])) if found else {}
    return np.stack([known[x] for x in members]) if known.keys() >= {*members} else None
