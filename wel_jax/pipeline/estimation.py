"""How common each class is in a pool, and the random sample that this rests on."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wel_jax.annotations import Annotations
from wel_jax.data.cells import codes_of
from wel_jax.data.groupings import shown
from wel_jax.data.machine_classes import NO_CLASS
from wel_jax.errors import WelError, listing
from wel_jax.estimates.drawing import columns_to_label, draw_rows
from wel_jax.estimates.fairness import check_is_random, is_in_proportion
from wel_jax.estimates.pool import Grouping
from wel_jax.estimates.predictors import Predictions
from wel_jax.estimates.regression import FEWEST_PER_STRATUM, labels_to_halve
from wel_jax.estimates.shares import GroupShare, Sample, by_majority, estimate_shares
from wel_jax.pipeline.pool_and_labels import Sources, read_sources

log = logging.getLogger(__name__)

_HOW_TO_SAMPLE = (
    "Draw a random sample with `wel estimate POOL --draw 200 --out sample.csv`, have people label"
    " it, and pass that as --labels."
)


class Estimates(NamedTuple):
    """What `wel estimate` tells."""

    estimates: pd.DataFrame
    """A row for each `group` and `class`, with its `share` and the interval from `low` to `high`.

    The group of the whole pool is None. `items` and `labelled` count a group's items, and
    `labels_to_halve` is about how many more labelled ones would halve its interval. `sample_share`,
    `sample_low` and `sample_high` are what the sample says alone.
    """
    share: str
    """`votes` or `majority`."""
    notes: list[str]
    """What the figures mean, and what was left out, in sentences."""


def estimate(
    pool: Any,
    labels: Any = None,
    *,
    run: str | Path | None = None,
    by: str = "",
    share: str = "votes",
    **reading: Any,
) -> Estimates:
    """Do what `wel estimate` does: give each class's share in a pool, with a 95% interval.

    Args:
        pool: A file or a table with a row for each item.
        labels: People's labels of a random sample of it, as `read_annotations` takes them.
        run: The folder of a run whose predictions are to narrow the intervals.
        by: A column of the pool, for each of whose values there is an estimate too.
        share: `votes` for a class's share of people's votes, or `majority` for its share of the
            items by their majority.
        reading: Keywords of `read_annotations`. `machine` and `confidence` name the pool's columns
            with a machine's labels, which narrow the intervals too.

    >>> pool = {"id": range(1000), "gpt": ["rude", "ok", "ok", "ok"] * 250}
    >>> labels = {"id": range(100), "label": ["rude", "ok", "ok", "ok"] * 25}
    >>> found = estimate(pool, labels, machine="gpt").estimates
    >>> found[["class", "share"]].round(2).values.tolist()
    [['ok', 0.75], ['rude', 0.25]]
    """
    if share not in ("votes", "majority"):
        raise WelError(f'share is "{share}". Choose votes or majority.')
    if labels is None:
        raise WelError(
            "predictions alone give no share that can be trusted: they err one way or the other,"
            f" and only people's labels show how far. {_HOW_TO_SAMPLE}"
        )
    sources = read_sources(pool, labels, Path(run) if run else None, by, reading, texts="hashed")
    data, rows, notes = _fair_part(sources)
    if share == "majority" and data.has_mostly_lone_votes:
        raise WelError(
            "most labelled items have one vote, which does not show their majority. Have three or"
            " more people label each. If these labels are final ones, leave out --share majority:"
            " it is then the same figure."
        )
    grouping = sources.pool.groupings.get(by)
    strata = _strata(sources, rows, grouping)
    predictions = Predictions.of(data.task, _predict(sources), sources.pool.machines)
    check_is_random(sources.pool, predictions, rows, strata, is_eligible=~sources.is_learned)

    answers = by_majority(data) if share == "majority" else data.distributions
    shares = estimate_shares(Sample(rows, answers, strata), predictions, grouping)
    notes = [_meaning(share, data), *_gain(shares, predictions), *notes]
    notes += _gaps(shares, predictions, sources)
    table = pd.DataFrame([_as_record(each) for each in shares])
    table["group"] = pd.Series([each.group for each in shares], dtype=object)
    return Estimates(table, share, notes)


def draw_sample(
    pool: Any,
    count: int,
    *,
    by: str = "",
    labels: Any = None,
    run: str | Path | None = None,
    seed: int = 0,
    keep: str | Sequence[str] = (),
    **reading: Any,
) -> pd.DataFrame:
    """Do what `wel estimate --draw` does: return a random sample of a pool, for people to label.

    Args:
        pool: A file or a table with a row for each item.
        count: How many items to draw, or with `by` how many from each group.
        by: A column of the pool.
        labels: The labels that there are already. Those items are not drawn again.
        run: The folder of a run. The items that it learned from are not drawn.
        seed: Seeds the draw.
        keep: Further columns of the pool to carry through, or patterns such as `meta.*`.
        reading: Keywords of `read_annotations`.

    >>> draw_sample({"id": [1, 2, 3], "text": ["a", "b", "c"]}, 2).columns.tolist()
    ['id', 'text', 'picked_by']
    """
    if count < 1 or seed < 0:
        raise WelError("--draw takes a number from 1 up, and --seed one from 0 up.")
    patterns = [keep] if isinstance(keep, str) else keep
    folder = Path(run) if run else None
    sources = read_sources(pool, labels, folder, by, reading, texts="kept", keep=patterns)
    is_free = ~sources.is_learned
    is_free[sources.rows[sources.rows >= 0]] = False
    if not is_free.any():
        raise WelError(f"every item of {sources.pool.name} is labelled already. Name another pool.")
    grouping = sources.pool.groupings.get(by) or Grouping.whole(sources.pool.size)
    rows = draw_rows(grouping, count, is_free, seed)
    each = (
        f": up to {count:,} for each {by}, of which there are {len(grouping.names):,}" if by else ""
    )
    log.info("Drew %s of %s items at random%s.", f"{len(rows):,}", f"{sources.pool.size:,}", each)
    return pd.DataFrame(columns_to_label(sources.pool, rows, by))


def _fair_part(sources: Sources) -> tuple[Annotations, np.ndarray, list[str]]:
    """Return the labelled items that can serve, their rows, and a sentence on any others."""
    data, rows = sources.labels, sources.rows
    assert data is not None
    is_out_by_reason = {
        f"are not in {sources.pool.name}": rows < 0,
        "the run learned from": sources.is_learned[rows],
        "--next picked for being hard": np.zeros(len(data), bool)
        if data.picked is None
        else data.picked,
    }
    is_left = np.ones(len(data), bool)
    counts = []
    for reason, is_out in is_out_by_reason.items():
        if (is_out & is_left).any():
            counts.append(f"{(is_out & is_left).sum():,} that {reason}")
        is_left &= ~is_out
    if not is_left.any():
        raise WelError(f"no labelled item can serve: there are {listing(counts)}. {_HOW_TO_SAMPLE}")
    notes = [f"Labelled items that were left out: {', '.join(counts)}."] if counts else []
    return data.select(np.flatnonzero(is_left)), rows[is_left], notes


def _strata(sources: Sources, rows: np.ndarray, by: Grouping | None) -> Grouping:
    """Return the parts of the pool that are each taken to be sampled at a rate of their own.

    A drawn sample says which those are. For any other they are the groups of `by`, which is right
    whether it was drawn within those or from the whole pool. But if some have hardly any labelled
    items, as is usual for small groups in a sample of the whole, the pool is one part.
    """
    if sources.drawn_within:
        group = codes_of(*(sources.pool.groupings[name].group for name in sources.drawn_within))
        return Grouping([str(number) for number in range(group.max() + 1)], group)
    if by:
        fewest = np.bincount(by.group[rows], minlength=len(by.names)).min()
        if fewest >= FEWEST_PER_STRATUM or not is_in_proportion(by, rows):
            return by
    return Grouping.whole(sources.pool.size)


def _predict(sources: Sources) -> np.ndarray | None:
    """Return the run's [rows, questions, answers] distributions for the pool, if there is a run."""
    if sources.model is None:
        return None
    from wel_jax.ensemble.model import predict_crowd

    log.info("Predicting %s texts.", f"{sources.pool.size:,}")
    return predict_crowd(sources.model, sources.pool.texts)


def _meaning(share: str, data: Annotations) -> str:
    """Say which share is estimated."""
    if share == "majority":
        return (
            "These are shares of the items, each counted under its majority's label. A tie is"
            " shared out. For shares of people's votes, pass --share votes."
        )
    verb = "tick" if data.task.how_many == "any" else "choose"
    meaning = (
        f"These are shares of people's votes: how often a person would {verb} the class, on an item"
        " drawn from the pool."
    )
    if data.has_mostly_lone_votes:
        return meaning
    return f"{meaning} For shares of the items by their majority, pass --share majority."


def _gain(shares: Sequence[GroupShare], predictions: Predictions) -> list[str]:
    """Say how far the predictions narrow the intervals, and what would halve them."""
    sentences = []
    helpers = list(predictions.machine_names)
    if predictions.probs is not None:
        helpers.insert(0, "the run")
    pairs = [(each.estimate, each.alone) for each in shares if each.estimate and each.alone]
    width = sum(estimate.high - estimate.low for estimate, _ in pairs)
    width_alone = sum(alone.high - alone.low for _, alone in pairs)
    if helpers and width_alone:
        sentences.append(
            f"With {listing(helpers)}, the intervals are {width / width_alone:.0%} as wide as from"
            " the labels alone."
        )
    whole = shares[0]
    more = labels_to_halve(whole.labelled, whole.items)
    sentence = f"People labelled {whole.labelled:,} of the {whole.items:,} items."
    if more and whole.estimate:
        sentence += f" About {more:,} more would halve the whole pool's intervals."
    return [sentence, *sentences]


def _gaps(shares: Sequence[GroupShare], predictions: Predictions, sources: Sources) -> list[str]:
    """Say what the estimates cannot cover."""
    sentences = []
    lacking = dict.fromkeys(each.group for each in shares if each.estimate is None)
    if lacking:
        names = ["the whole pool" if group is None else shown(group) for group in lacking]
        sentences.append(
            f"There is no figure for {listing(names)}, since the sample leaves out all or part of"
            " it. Draw more with --draw and --by."
        )
    for index, name in enumerate(predictions.machine_names):
        assert sources.pool.machines is not None
        strays = sources.pool.machines.said[predictions.answers[:, index, 0] == NO_CLASS, index]
        if len(strays):
            sentences.append(
                f'{name} gave {len(strays):,} answers, such as "{strays[0][:40]}", that are none of'
                " people's classes. If they mean one of those, pass --merge OLD=NEW."
            )
    if sources.is_learned.any():
        sentences.append(
            f"The run learned from {sources.is_learned.sum():,} of the pool's items. The estimate"
            " takes its predictions of those to err as the others do."
        )
    return sentences


def _as_record(each: GroupShare) -> dict[str, Any]:
    """Return a row of `Estimates.estimates`."""
    unknown = (np.nan, np.nan, np.nan)
    return {
        "group": each.group,
        "class": each.label,
        **dict(zip(("share", "low", "high"), each.estimate or unknown)),
        "items": each.items,
        "labelled": each.labelled,
        "labels_to_halve": labels_to_halve(each.labelled, each.items),
        **dict(zip(("sample_share", "sample_low", "sample_high"), each.alone or unknown)),
    }
