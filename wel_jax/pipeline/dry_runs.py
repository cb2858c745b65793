"""Trying a user's terms, metrics and search on made-up members, before any real one is trained."""

from collections.abc import Mapping

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.plan import Plan
from wel_jax.errors import WelError
from wel_jax.losses import Loss
from wel_jax.metrics import ANNOTATOR_F1, chosen_metrics
from wel_jax.runtime import fingerprints
from wel_jax.search import evolution
from wel_jax.search.objective import SplitArrays, check_terms, resolve
from wel_jax.stack import Stack, targets_of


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


def term_fingerprint(term: Loss, dev: Annotations) -> Mapping[str, object]:
    """Return a record of what a user's term or metric computes, to tell later if it has changed.

    It is run on seeded random predictions for dev's first question.
    """
    first = dev.questions[0]
    probs = np.random.default_rng(0).dirichlet(np.ones(len(first.classes)), len(dev))
    targets = targets_of(first).question(0)._replace(has_majority=None)
    weights = np.ones(1)
    # The wrapper is new, so that JAX traces the term again with its present constants.
    return fingerprints.of_function(
        term, lambda *arguments: term(*arguments), probs, targets, weights
    )
