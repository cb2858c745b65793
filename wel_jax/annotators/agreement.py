"""How far annotators agree, beyond chance. Time and memory follow the judgements."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.questions import joined


def disagreement(shares: np.ndarray) -> np.ndarray:
    """[items]: the chance that two people drawn from each distribution give different labels.

    Several questions are taken to be answered independently.
    """
    same = np.square(shares / shares.sum(-1, keepdims=True)).sum(-1)
    return 1 - (same.prod(1) if same.ndim == 2 else same)


def label_counts(data: Annotations) -> np.ndarray:
    """[annotators, ...]: how often each gave each answer to each question."""

    def counts(question: Annotations) -> np.ndarray:
        shape = len(data.annotators or ()), len(question.classes)
        cells = np.asarray(data.annotator, np.int64) * shape[1] + question.label
        return np.bincount(cells, data.count, shape[0] * shape[1]).reshape(shape)

    return joined([*map(counts, data.questions)], data.multi_label)


def krippendorff_alpha(data: Annotations, level: str = "nominal") -> float | None:
    """1 - observed / expected disagreement (Krippendorff, 2004), or None where it is undefined.

    Two classes differ by 1 at the `nominal` level. At the `interval` level it is the square of
    the distance between their values, and at the `ordinal` level between their votes' mean ranks.
    Several questions add up their disagreements.
    """
    compared = _compared(data)
    if compared is None:
        return None
    observed = 0.0
    expected = 0.0
    for question in compared.questions:
        totals = question.votes.sum(0)
        distance = _distances(totals, question.values, level)
        observed += (_coincidences(question) * distance).sum()
        with_themselves = _pairs_with_themselves(question, np.ones(len(question)))
        all_pairs = np.outer(totals, totals) - with_themselves
        expected += (all_pairs * distance).sum() / (totals.sum() - 1)
    return float(1 - observed / expected) if expected > 1e-9 else None


def _distances(totals: np.ndarray, values: Sequence[float] | None, level: str) -> np.ndarray:
    """Return [classes, classes]: how far two classes with these total votes differ, for alpha."""
    if level == "nominal":
        return 1 - np.eye(len(totals))
    places = totals.cumsum() - totals / 2 if level == "ordinal" else np.array(values)
    return np.square(np.subtract.outer(places, places))


def _compared(data: Annotations) -> Annotations | None:
    """Return the items that several people judged, or None if there are none.

    Shares do not say how many judged, so they give None too.
    """
    items = np.flatnonzero(data.judges >= 2)
    compared = data if len(items) == len(data) else data.select(items)
    are_shares = (compared.times_given != compared.times_given.round()).any()
    return None if are_shares or not len(items) else compared


def _pairs_with_themselves(question: Annotations, item_weights: np.ndarray) -> np.ndarray:
    """Return [classes, classes]: the weighted sum of each person's vote paired with itself.

    A whole vote falls on the diagonal. One that a person split over two classes does not.
    """
    from scipy.sparse import csr_array

    classes = len(question.classes)
    weighted_counts = question.count * item_weights[question.item]
    if question.count_as_read is None:
        return np.diag(np.bincount(question.label, weighted_counts, classes))
    cells = question.voters, question.label
    shape = len(question.item), classes
    shares = csr_array((question.count, cells), shape)
    weighted_shares = csr_array((weighted_counts, cells), shape)
    return (weighted_shares.T @ shares).toarray()


def _pairs_of_people(question: Annotations, item_weights: np.ndarray) -> np.ndarray:
    """Return [classes, classes]: the weighted pairs of two different people's votes on an item."""
    all_pairs = (question.votes * item_weights[:, None]).T @ question.votes
    return all_pairs - _pairs_with_themselves(question, item_weights)


def _coincidences(question: Annotations) -> np.ndarray:
    """Return Krippendorff's coincidence matrix, of items that each have several judges."""
    return _pairs_of_people(question, 1 / (question.judges - 1))


def pairwise_agreement(data: Annotations) -> float | None:
    """Return the share of pairs of people who agree, averaged over items and questions."""
    compared = _compared(data)
    if compared is None:
        return None
    pairs_per_item = compared.judges * (compared.judges - 1)
    weights = 1 / (pairs_per_item * len(compared))
    agreeing = [np.trace(_pairs_of_people(question, weights)) for question in compared.questions]
    return float(np.mean(agreeing))


def fleiss_kappa(data: Annotations) -> float | None:
    """`pairwise_agreement` beyond chance (Fleiss, 1971). Items may have any number of votes."""
    compared = _compared(data)
    agreed = pairwise_agreement(data)
    if compared is None or agreed is None:
        return None
    votes = compared.tallies
    chance = np.square((votes / votes.sum(-1, keepdims=True)).mean(0)).sum(-1).mean()
    return float((agreed - chance) / (1 - chance)) if chance < 1 - 1e-12 else None


def coincidences(data: Annotations) -> np.ndarray:
    """Return [classes, classes]: for a vote of one class, the other people's votes on its item."""
    compared = _compared(data)
    if compared is None:
        return np.zeros((len(data.classes), len(data.classes)))
    return _coincidences(compared)


class Kappas(NamedTuple):
    """One entry per annotator. The last three are NaN where they are undefined."""

    shared: np.ndarray
    kappa: np.ndarray
    low: np.ndarray
    high: np.ndarray


def kappas(data: Annotations) -> Kappas:
    """Cohen's kappa between each annotator and another one drawn from the same item.

    Every shared item counts once. With `own` and `others` the label shares on an item,

        kappa = (mean(own . others) - chance) / (1 - chance),  chance = mean(own) . mean(others)

    So an annotator's own vote never counts, and always giving one answer scores 0. For two
    annotators it is Cohen's kappa itself. The 95% interval is a jackknife over items. Several
    questions pool their agreement and their chance (De Vries et al., 2008).
    """
    from scipy.special import stdtrit

    people, sums = len(data.annotators or ()), [np.zeros(())] * 3
    for question in data.questions:
        who, *terms = _agreements(question)
        sums = [total + x / len(data.questions) for total, x in zip(sums, terms)]
    agrees, chance, less = sums

    def per_person(values: np.ndarray) -> np.ndarray:
        return np.bincount(who, values, people)

    agreed, shared = per_person(agrees), np.bincount(who, minlength=people)
    with np.errstate(divide="ignore", invalid="ignore"):
        kappa = _kappa(agreed, chance, shared)
        # Where the other items leave kappa undefined, they show no agreement beyond chance.
        without = np.nan_to_num(_kappa(agreed[who] - agrees, less, shared[who] - 1))
        squares = per_person(np.square(without - (per_person(without) / shared)[who]))
        margin = stdtrit(shared - 1, 0.975) * np.sqrt(squares * (shared - 1) / shared)
    return Kappas(shared, kappa, np.maximum(kappa - margin, -1), np.minimum(kappa + margin, 1))


def _agreements(data: Annotations) -> tuple[np.ndarray, ...]:
    """For each pair of an annotator and a shared item: who it is, and `own . others`.

    Then `sum(own) . sum(others)` for each annotator, and for each pair that without its item.
    """
    from scipy.sparse import coo_array, diags_array

    assert data.annotator is not None and data.annotators is not None
    people, totals = len(data.annotators), data.votes.sum(1)
    pairs, pair = np.unique(data.annotator * np.int64(len(data)) + data.item, return_inverse=True)
    mine = coo_array((data.count, (pair, data.label)), (len(pairs), len(data.classes))).tocsr()
    who, item = np.divmod(pairs, len(data))
    kept = np.flatnonzero(totals[item] - mine.sum(1) > 1e-9)
    mine, who, item = mine[kept], who[kept], item[kept]
    everyone = coo_array(data.votes).tocsr()[item]
    own = diags_array(1 / mine.sum(1)) @ mine
    others = diags_array(1 / (totals[item] - mine.sum(1))) @ (everyone - mine)

    def against(shares: coo_array, sums: np.ndarray) -> np.ndarray:
        """Each pair's shares, dotted with its annotator's row of `sums`."""
        cells = shares.tocoo()
        return np.bincount(cells.row, cells.data * sums[who[cells.row], cells.col], len(who))

    member = coo_array((np.ones(len(who)), (who, np.arange(len(who)))), (people, len(who))).tocsr()
    own_sums, other_sums = (member @ own).toarray(), (member @ others).toarray()
    agrees, chance = own.multiply(others).sum(1), (own_sums * other_sums).sum(1)
    less = chance[who] - against(own, other_sums) - against(others, own_sums) + agrees
    return who, agrees, chance, less


def _kappa(agreed: np.ndarray, chance: np.ndarray, items: np.ndarray) -> np.ndarray:
    expected = chance / np.square(items.astype(float))
    return np.where(expected < 1 - 1e-12, (agreed / items - expected) / (1 - expected), np.nan)


def beyond_chance(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Kappa from two disagreements, and NaN where none is expected."""
    return 1 - observed / np.where(expected > 1e-9, expected, np.nan)
