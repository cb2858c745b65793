"""Trying a user's terms, metrics and search on made-up members, before any real one is trained."""

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.plan import Plan
from wel_jax.errors import WelError
from wel_jax.metrics import ANNOTATOR_F1, chosen_metrics
from wel_jax.search import evolution
from wel_jax.search.objective import SplitArrays, check_terms, resolve
from wel_jax.stack import Stack


def dry_run_search(plan: Plan, data: Annotations) -> None:
    """Try the joint loss, the search and the metrics, so that a faulty one is named now."""
    most_members = sum(group.most_members for group in plan.groups)
    evolution.dry_run(plan.search.optimiser, plan.search.population, most_members)
    names = [name for name, coefficient in plan.loss.items() if coefficient or name in plan.terms]
    terms = resolve(names, plan.terms, ordered=data.values is not None)
    check_terms(terms, _made_up_members(data, most_members))
    dry_run_metrics(plan, data, members=most_members)


def dry_run_metrics(plan: Plan, data: Annotations, members: int = 1) -> None:
    """Try the plan's `metrics` on dev, and refuse one that cannot be computed."""
    if plan.metrics.get(ANNOTATOR_F1) and not data.annotators:
        raise WelError(
            f"metrics.{ANNOTATOR_F1} needs the annotators' names. Pass --annotator COLUMN, or leave"
            " it out."
        )
    check_terms(chosen_metrics(plan.metrics), _made_up_members(data, members), "metric")


def _made_up_members(data: Annotations, count: int) -> SplitArrays:
    """Return random members' distributions for the dev items, around the class prior."""
    items = data.part("dev")
    prior_logits = np.log(items.soft.mean(0) + 1e-6)
    noise = np.random.default_rng(0).normal(size=(count, len(items), len(prior_logits)))
    return SplitArrays.of(Stack.of(prior_logits + noise, members=(), data=items), "dev")
