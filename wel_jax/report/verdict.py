"""How good a model is, in sentences. The page and the terminal both open with them."""

from collections.abc import Mapping, Sequence
from typing import Any

from wel_jax.data.groupings import shown
from wel_jax.ensemble.manifest import Acceptance
from wel_jax.errors import listing
from wel_jax.evaluation.acceptance import Accepted
from wel_jax.evaluation.comparison import BETTER, FEWEST_ITEMS, WORSE, judge
from wel_jax.evaluation.machines import GIVEN_MACHINES, RIVAL_PREFIX, WITHOUT_MACHINES
from wel_jax.evaluation.report import Report
from wel_jax.evaluation.slices import Slice
from wel_jax.evaluation.thresholds import Caught


def describe_scores(
    scores: Mapping[str, Mapping[str, float]],
    against_prior: Sequence[float],
    items: int,
    ties: int,
    split: str,
    multi_label: bool,
) -> list[str]:
    """Say how a model does beside the rivals that ignore the text, with the verdict first.

    Args:
        scores: By method and then by metric. The methods include `wel`, `prior` and `commonest`.
        against_prior: The 95% interval of the model's CE less the prior's.
        items: How many items were scored.
        ties: How many of those have no majority.
        split: What to call them, such as `test`.
        multi_label: Whether a label is a set of classes.
    """
    model, prior, commonest = scores["wel"], scores["prior"], scores["commonest"]
    verdicts = {BETTER: "is better than", WORSE: "is worse than"}
    verdict = verdicts.get(judge(against_prior), "is not clearly better than")
    opening = f"This model {verdict} ignoring the text"
    if items < FEWEST_ITEMS:
        opening = "There are too few items for a verdict"
    sentences = [
        f"{opening}: on {items:,} {split} items its cross-entropy is {model['ce']:.3f}, against"
        f" {prior['ce']:.3f} for the same shares on every text."
    ]
    if multi_label:
        sentences += [
            f"Its F1 against the classes that most people ticked is {model['f1']:.2f}, and"
            f" {commonest['f1']:.2f} for always giving the commonest answer.",
            # MD counts a class's error twice, for no and for yes, so the points are 100 / 2 of it.
            f"For an average class and item its share is off by {50 * model['md']:.1f} points,"
            f" against {50 * commonest['md']:.1f} for that answer.",
        ]
    else:
        sentences += [
            f"It gives the majority's label {model['f1']:.0%} of the time, against"
            f" {commonest['f1']:.0%} for always giving the commonest one.",
            # MD counts a misplaced person twice, under the wrong label and the right one.
            f"On an average item it puts {model['md'] / 2:.0%} of the people on the wrong label,"
            f" against {commonest['md'] / 2:.0%} for always giving the commonest one.",
        ]
    if ties:
        sentences.append(f"Ties have no majority, so no score of labels counts them: {ties:,}.")
    return sentences


def describe_run(report: Report) -> list[str]:
    """Say how a run does on its last split, and what may flatter it."""
    split = report.last_split
    items = report.items[split]
    sentences = describe_scores(
        {method: by_split[split] for method, by_split in report.results.items()},
        report.paired["prior"][split]["ce"],
        items,
        report.ties[split],
        split,
        report.multi_label,
    )
    sentences += _describe_machines(report)
    for label, caught in report.caught[split].items():
        if caught["recall"] is not None:
            sentences.append(_describe_caught(label, caught))
    if report.thresholds and "likeliest" in report.results:
        plain_f1 = report.results["likeliest"][split]["f1"]
        sentences.append(f"With no threshold, its F1 would be {plain_f1:.2f}.")
    promises = _describe_promise(report.config["threshold"], list(report.thresholds))
    if report.acceptance:
        promises += describe_accepted(report.accepted[split], Acceptance(**report.acceptance))
    sentences += promises
    if promises and report.config["members"]["folds"]:
        sentences.append(
            "The rule was chosen on what the folds' models say of dev, so it holds only roughly for"
            " this model, which learned from dev too."
        )
    if split == "dev":
        sentences.append(
            "There is no test split, and these items also tuned the model, which flatters it."
        )
    return sentences + describe_leaks(report.leaks[split], items, split)


def _describe_caught(label: str, caught: Caught) -> str:
    """Say how much of a class a threshold catches, and at what cost."""
    sentence = f'A threshold catches {caught["recall"]:.0%} of "{label}".'
    if caught["precision"] is None:
        return sentence
    return (
        f"{sentence} For that it flags {caught['flagged']:.0%} of all items, and is right on"
        f" {caught['precision']:.0%} of those."
    )


def _describe_promise(settings: Mapping[str, Any], labels: Sequence[str]) -> list[str]:
    """Say what the thresholds for these labels promise, given the config's `threshold` section."""
    for key in ("recall", "precision"):
        if settings[key] and settings["confidence"]:
            return [
                f"With {_percent(settings['confidence'])} confidence, the {key} of"
                f" {'each of ' if len(labels) > 1 else ''}{listing(labels)} on new items like dev's"
                f" is at least {_percent(settings[key])}."
            ]
    return []


def describe_accepted(accepted: Accepted, rule: Acceptance) -> list[str]:
    """Say how many of the scored items a model accepts without review, and what it promises."""
    outcome = f"It accepts {accepted['share']:.0%} of these items without review"
    if accepted["interval"]:
        low, high = accepted["interval"]
        outcome += f", and {accepted['error']:.1%} of those are wrong ({low:.1%} to {high:.1%})"
    if not rule.confidence:
        return [f"{outcome}."]
    return [
        f"{outcome}.",
        f"With {_percent(rule.confidence)} confidence, at most {_percent(rule.error)} of what it"
        " accepts is wrong, on new items like dev's.",
    ]


def _percent(share: float) -> str:
    """Return a setting as a percentage with all of its figures, such as 99.5%."""
    return f"{100 * share:g}%"


def _describe_machines(report: Report) -> list[str]:
    """Say what machines' labels gained, and how the model compares with each machine."""
    split = report.last_split
    scores = {method: by_split[split] for method, by_split in report.results.items()}
    sentences = []
    if WITHOUT_MACHINES in scores:
        low, high = report.paired[WITHOUT_MACHINES][split]["ce"]
        findings = {BETTER: "helped", WORSE: "did harm"}
        finding = findings.get(judge([low, high]), "made no clear difference")
        change = scores["wel"]["ce"] - scores[WITHOUT_MACHINES]["ce"]
        sentences.append(
            f"The {report.machine_only:,} items that only machines labelled {finding}: they change"
            f" its cross-entropy by {change:+.3f} (95%: {low:+.3f} to {high:+.3f})."
        )
    for method, rival in scores.items():
        if method.startswith(RIVAL_PREFIX):
            sentences.append(
                f"{method.removeprefix(RIVAL_PREFIX)} itself has an F1 of {rival['f1']:.2f}, and"
                f" once calibrated a cross-entropy of {rival['ce']:.3f}."
            )
    return sentences + describe_given_machines(scores)


def describe_given_machines(scores: Mapping[str, Mapping[str, float]]) -> list[str]:
    """Say how a model does with machines' labels of the scored texts, if `scores` has that."""
    if GIVEN_MACHINES not in scores:
        return []
    given = scores[GIVEN_MACHINES]
    return [
        f"Also given the machines' labels, as by predict --machine, the model has an F1 of"
        f" {given['f1']:.2f} and a cross-entropy of {given['ce']:.3f}."
    ]


def describe_slices(slices: Sequence[Slice]) -> list[str]:
    """Name the slices on which a model is clearly worse than on the other items, if any."""
    weak = [f"{each['column']} = {shown(each['value'])}" for each in slices if each["worse"]]
    allowing = f"Allowing for the {len(slices):,} slices that were looked at,"
    if not weak:
        return [f"{allowing} none is clearly worse than the other items."]
    return [f"{allowing} it is clearly worse on these than on the other items: {listing(weak)}."]


def describe_leaks(leaks: Mapping[str, int], items: int, split: str) -> list[str]:
    """Return a sentence on how many of a split's items the model could know, or an empty list.

    Args:
        leaks: How many of its texts are in `train`, are in `dev`, or are `related` to those.
        items: How many items the split has.
        split: Its name.
    """
    kinds = {
        "train": "were trained on",
        "dev": "are in dev too",
        "related": "have a near-duplicate or an item of their group in what it learned from",
    }
    parts = [f"{leaks[kind]:,} {words}" for kind, words in kinds.items() if leaks[kind]]
    if not parts:
        return []
    return [
        f"The split leaks, which flatters the scores: of the {items:,} {split} texts,"
        f" {' and '.join(parts)}."
    ]
