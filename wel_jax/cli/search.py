"""The command `wel search`."""

import argparse
import json

from wel_jax.cli import common
from wel_jax.evaluation.report import Results
from wel_jax.evaluation.scores import mixture, rivals, score
from wel_jax.method import search_weights
from wel_jax.metrics import chosen_metrics
from wel_jax.report.tables import scores_table, weights_table
from wel_jax.runtime.leader import leader_only
from wel_jax.search.objective import SplitArrays, check_terms
from wel_jax.search.sweep import sweep_metrics
from wel_jax.stack import Stack


def main(args: argparse.Namespace) -> None:
    """Search a stack's weights, and print them and their scores."""
    plan = common.start(args, needs_data=False)
    stack = leader_only(Stack.load)(args.stack)
    further_metrics = chosen_metrics(plan.metrics)
    check_terms(further_metrics, SplitArrays.of(stack, "dev"), "metric")
    weights, loss = search_weights(stack, plan)

    used_terms = [name for name, coefficient in plan.loss.items() if coefficient]
    metrics = sweep_metrics(stack, used_terms, plan.terms) | further_metrics
    results: Results = {}
    for name, split in stack.splits.items():
        by_member = split.distributions
        methods = {"wel": mixture(by_member, weights), **rivals(by_member)}
        for method, prediction in methods.items():
            results.setdefault(method, {})[name] = score(prediction, split.targets, metrics)

    if args.json:
        output = {"weights": weights.tolist(), "loss": loss, "results": results}
        common.show(json.dumps(output, indent=1))
    else:
        members = weights_table(stack.members, weights)
        common.show(scores_table(results), members._replace(note=f"Joint loss on dev: {loss:.6f}"))
