"""From annotations and views to a group of saved members, training only what is missing."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp

from wel_jax import checkpoint, devices
from wel_jax.annotations import Annotations
from wel_jax.errors import WelError, first_line
from wel_jax.files import read_json, write_json, write_text
from wel_jax.hub import Architecture, Pretrained, load_pretrained
from wel_jax.members import tasks
from wel_jax.members.group import TOKENIZER, TRUNK, EncoderGroup
from wel_jax.members.train import Job, Recipe, Task
from wel_jax.members.views import View, soft_views
from wel_jax.members.waves import train_to_disk
from wel_jax.text import Preprocessing

_ARCHITECTURE = "architecture.json"


class Top(NamedTuple):
    """What members on a shared trunk train, and how."""

    layers: int
    epochs: int
    learning_rate: float
    weight_decay: float


class Blueprint(NamedTuple):
    """All that decides a group's members, besides their data and views."""

    encoder: str
    rules: Preprocessing
    pooling: str
    recipe: Recipe
    seed: int
    top: Top | None
    """None for independent members."""


class Start(NamedTuple):
    """A loaded encoder, with the data prepared for it."""

    pretrained: Pretrained
    task: Task
    vocabulary: tasks.Vocabulary


def prepare(plan: Blueprint, train: Annotations, dev: Annotations) -> Start:
    """Load and check all that training needs. Nothing is written."""
    _check_loss(plan.recipe, len(train.classes))
    pretrained = load_pretrained(plan.encoder)
    if plan.top:
        tasks.check_top_layers(plan.top.layers, pretrained.architecture.layers)
    return Start(pretrained, *tasks.whole_task(pretrained, plan.rules, plan.pooling, train, dev))


def _check_loss(recipe: Recipe, classes: int) -> None:
    wanted = "It must map [items, classes] logits and labels to [items] losses."
    example = jax.ShapeDtypeStruct((7, classes), jnp.float32)
    try:
        shape = jax.eval_shape(recipe.loss, example, example).shape
    except Exception as error:  # The function is the user's own.
        raise WelError(f"train.loss fails: {first_line(error)}. {wanted}") from error
    if shape != (7,):
        raise WelError(f"train.loss returns shape {shape} for 7 items. {wanted}")


def is_built(folder: Path, plan: Blueprint, views: Sequence[View]) -> bool:
    names = [TOKENIZER, _ARCHITECTURE, *(view.name for view in views)]
    return all((folder / name).exists() for name in names + [TRUNK] * bool(plan.top))


def build(
    folder: Path, plan: Blueprint, views: Sequence[View], start: Start, train: Annotations
) -> None:
    """Train the members that `folder` lacks."""

    def describe() -> None:
        write_text(folder / TOKENIZER, start.pretrained.tokenizer.to_str())
        write_json(folder / _ARCHITECTURE, dataclasses.asdict(start.pretrained.architecture))

    devices.on_leader(describe)
    if plan.top is None:
        jobs = jobs_for(views, plan.seed, plan.recipe)
        train_to_disk(folder, start.task, jobs, plan.recipe, start.vocabulary.expand)
    else:
        task, recipe = on_trunk(folder, plan, start, train)
        train_to_disk(folder, task, jobs_for(views, plan.seed, recipe), recipe)


def on_trunk(
    folder: Path, plan: Blueprint, start: Start, train: Annotations
) -> tuple[Task, Recipe]:
    """Train the trunk on the soft labels if it is missing, and set up the members above it."""
    assert plan.top is not None
    view = soft_views(train, 1, plan.seed)[0]._replace(name=TRUNK)
    jobs = jobs_for([view], plan.seed, plan.recipe)
    train_to_disk(folder, start.task, jobs, plan.recipe, start.vocabulary.expand)
    trunk = start.vocabulary.shrink(checkpoint.load(folder / TRUNK))
    own = {key: value for key, value in plan.top._asdict().items() if key != "layers"}
    recipe = dataclasses.replace(plan.recipe, **own)
    return tasks.top_task(start.task, trunk, plan.top.layers, recipe), recipe


def jobs_for(views: Sequence[View], seed: int, recipe: Recipe) -> list[Job]:
    return [Job(view, seed, recipe.learning_rate, recipe.weight_decay) for view in views]


def open_group(folder: Path, plan: Blueprint, views: Sequence[View]) -> EncoderGroup:
    architecture = Architecture(**read_json(folder / _ARCHITECTURE))
    kind, names = "shared" if plan.top else "independent", tuple(view.name for view in views)
    return EncoderGroup(kind, folder, names, plan.rules, architecture, plan.pooling)
