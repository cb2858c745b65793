"""From a config's `members.head` to the head that a group trains."""

import jax
import jax.numpy as jnp
import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.groups import GroupPlan
from wel_jax.config.own_parts import open_arguments
from wel_jax.errors import Fault, WelError, blaming, function_name
from wel_jax.models.heads import BUILT_IN, Crowd, Head
from wel_jax.models.layers import Params
from wel_jax.models.saved_head import SavedHead
from wel_jax.runtime import fingerprints

_WANTED = (
    "It must be a Flax module that maps [items, hidden] vectors to [items, classes] logits, and"
    " has only parameters. See docs/parts.md."
)
_SAMPLE_ROWS, _SAMPLE_WIDTH = 5, 48


def head_for(group: GroupPlan, train: Annotations) -> Head | None:
    """Return a group's head for these train items, or None for the crowd's linear one."""
    if group.head == "crowd":
        return None
    if group.knows_annotators and not train.annotators:
        name = group.head if isinstance(group.head, str) else function_name(group.head)
        raise WelError(
            f"members.head={name} predicts each annotator, and these annotations do not name"
            " theirs. Pass --annotator COLUMN, or use --config.members.head=crowd."
        )
    kind = BUILT_IN[group.head] if isinstance(group.head, str) else group.head
    sizes = {"classes": len(train.classes), "annotators": len(train.annotators or ())}
    with blaming("members.head", kind, _WANTED):
        module = kind(
            **{name: size for name, size in sizes.items() if name in open_arguments(kind)}
        )
    crowd = Crowd.of(train.workloads) if group.knows_annotators else Crowd()
    return Head(module, train.task, crowd, origin=group.head)


def first_params(head: Head, hidden: int, seed: int) -> Params:
    """Return a head's random first parameters, as host arrays, for vectors of this width."""
    arguments = head.arguments(jnp.zeros((1, hidden)), jnp.zeros(1, jnp.int32))
    variables = jax.jit(head.module.init)(jax.random.key(seed), *arguments)
    if set(variables) != {"params"}:
        raise Fault(f"has the variables {sorted(variables)}")
    return jax.device_get(variables["params"])


def head_fingerprint(group: GroupPlan, train: Annotations) -> object:
    """Return what `run.json` records of a group's head: of a user's, what it computes."""
    head = head_for(group, train)
    if head is None or isinstance(group.head, str):
        return group.head
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(_SAMPLE_ROWS, _SAMPLE_WIDTH)).astype(np.float32)
    annotator = np.zeros(_SAMPLE_ROWS, np.int32)

    def outputs(vectors: jax.Array) -> jax.Array:
        """Return a new head's logits and then its penalties, as one flat array."""
        variables = head.module.init(jax.random.key(0), *head.arguments(vectors, annotator))
        logits, penalties = head.apply(variables.get("params", {}), vectors, annotator)
        if logits.shape != (_SAMPLE_ROWS, len(train.classes)):
            sizes = f"{_SAMPLE_ROWS} items and {len(train.classes)} classes"
            raise Fault(f"returns shape {logits.shape} for {sizes}")
        return jnp.concatenate([logits.ravel(), jnp.broadcast_to(penalties, _SAMPLE_ROWS)])

    with blaming("members.head", group.head, _WANTED):
        where = "on ordinary vectors"
        return fingerprints.of_function(group.head, outputs, vectors, sample_description=where)


def saved_program(group: GroupPlan, head: Head | None, hidden: int) -> SavedHead | None:
    """Return a user's head as the program to save with its members, or None for a built-in one."""
    if head is None or isinstance(group.head, str):
        return None
    with blaming("members.head", group.head, _WANTED):
        return SavedHead.of(head, first_params(head, hidden, seed=0), hidden)
