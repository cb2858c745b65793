"""How far annotators agree, beyond chance. Time and memory follow the judgements."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations


def disagreement(shares: np.ndarray) -> np.ndarray:
    """Return [items]: the chance that two people drawn at random give an item different labels.

    Args:
        shares: [items, questions, answers] distributions or votes. The questions are taken to be
            answered independently.
    """
    distributions = shares / shares.sum(-1, keepdims=True)
    chance_to_agree = np.square(distributions).sum(-1)
    return 1 - chance_to_agree.prod(1)


def label_counts(data: Annotations) -> np.ndarray:
    """Return [annotators, questions, answers]: how often each annotator gave each answer."""
    assert data.annotator is not None and data.annotators is not None
    return data.count_answers(data.annotator, len(data.annotators))


def krippendorff_alpha(data: Annotations, level: str = "nominal") -> float | None:
    """Return Krippendorff's alpha (2004), or None where it is undefined.

    It is 1 less the ratio of the observed disagreement to that expected by chance.
    Two classes differ by 1 at the `nominal` level. At the `interval` level it is the square of
    the distance between their values, and at the `ordinal` level between their votes' mean ranks.
    Several questions add up their disagreements.
    """
    compared = _items_with_several_judges(data)
    if compared is None:
        return None
    observed = 0.0
    expected = 0.0
    for question in compared.questions:
        totals = question.votes.sum(0)
        distance = _distances(totals, question.values, level)
        observed += (_coincidences(question) * distance).sum()
        with_themselves = _pairs_with_themselves(question, item_weights=np.ones(len(question)))
        all_pairs = np.outer(totals, totals) - with_themselves
        expected += (all_pairs * distance).sum() / (totals.sum() - 1)
    return float(1 - observed / expected) if expected > 1e-9 else None


def _distances(totals: np.ndarray, values: Sequence[float] | None, level: str) -> np.ndarray:
    """Return [classes, classes]: how much each two classes differ, for Krippendorff's alpha.

    Args:
        totals: [classes], the votes for each class over all items.
        values: The classes' places on a scale, which only the level `interval` uses.
        level: `nominal`, `ordinal` or `interval`.
    """
    if level == "nominal":
        return 1 - np.eye(len(totals))
    # At the ordinal level, a class's place is the mean rank of its votes.
    places = totals.cumsum() - totals / 2 if level == "ordinal" else np.array(values)
    return np.square(np.subtract.outer(places, places))


def _items_with_several_judges(data: Annotations) -> Annotations | None:
    """Return the annotations of the items that several people judged, or None if there are none.

    The result is None too if the votes are fractions, as in a table of shares, since those do not
    say how many people judged.
    """
    items = np.flatnonzero(data.judges >= 2)
    compared = data if len(items) == len(data) else data.select(items)
    are_shares = (compared.times_given != compared.times_given.round()).any()
    return None if are_shares or not len(items) else compared


def _pairs_with_themselves(question: Annotations, item_weights: np.ndarray) -> np.ndarray:
    """Count the pairs of classes in which a person's vote is paired with itself.

    Agreement is between different people, so callers subtract these from all pairs of votes. A
    whole vote adds to the diagonal. One that a person split over two classes adds off it too.

    Args:
        question: The annotations of one question.
        item_weights: [items], what a pair on each item counts for.

    Returns:
        [classes, classes] weighted counts.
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
    """Return [classes, classes]: how often one person chose a class and another person another.

    Every ordered pair of people who judged the same item counts, by that item's entry in the
    [items] `item_weights`. The diagonal has the pairs who agree.
    """
    all_pairs = (question.votes * item_weights[:, None]).T @ question.votes
    return all_pairs - _pairs_with_themselves(question, item_weights)


def _coincidences(question: Annotations) -> np.ndarray:
    """Return Krippendorff's coincidence matrix, of items that each have several judges."""
    return _pairs_of_people(question, 1 / (question.judges - 1))


def pairwise_agreement(data: Annotations) -> float | None:
    """Return the share of pairs of people who agree, averaged over items and questions."""
    compared = _items_with_several_judges(data)
    if compared is None:
        return None
    pairs_per_item = compared.judges * (compared.judges - 1)
    weights = 1 / (pairs_per_item * len(compared))
    agreeing = [np.trace(_pairs_of_people(question, weights)) for question in compared.questions]
    return float(np.mean(agreeing))


def fleiss_kappa(data: Annotations) -> float | None:
    """Return `pairwise_agreement` beyond chance (Fleiss, 1971), for any numbers of votes."""
    compared = _items_with_several_judges(data)
    agreed = pairwise_agreement(data)
    if compared is None or agreed is None:
        return None
    votes = compared.tallies
    mean_shares = (votes / votes.sum(-1, keepdims=True)).mean(0)
    chance = np.square(mean_shares).sum(-1).mean()
    return float((agreed - chance) / (1 - chance)) if chance < 1 - 1e-12 else None


def coincidences(data: Annotations) -> np.ndarray:
    """Return Krippendorff's [classes, classes] coincidence matrix, for data with one question.

    Each vote adds 1 to its class's row, divided among the classes that the other people gave to the
    same item. The matrix is all zeros if no item has several judges.
    """
    compared = _items_with_several_judges(data)
    if compared is None:
        return np.zeros((len(data.classes), len(data.classes)))
    return _coincidences(compared)


class Kappas(NamedTuple):
    """Each annotator's agreement with the others. Every array is [annotators]."""

    shared: np.ndarray
    """How many of their items someone else judged too."""
    kappa: np.ndarray
    """Cohen's kappa. This and the ends of its 95% interval are NaN where they are undefined."""
    low: np.ndarray
    high: np.ndarray


def kappas(data: Annotations) -> Kappas:
    """Return Cohen's kappa between each annotator and another one drawn from the same item.

    Every shared item counts once. With `own` and `others` the label shares on an item,

        kappa = (mean(own . others) - chance) / (1 - chance),  chance = mean(own) . mean(others)

    So an annotator's own vote never counts, and always giving one answer scores 0. For two
    annotators it is Cohen's kappa itself. The 95% interval is a jackknife over items. Several
    questions pool their agreement and their chance (De Vries et al., 2008).
    """
    from scipy.special import stdtrit

    people = len(data.annotators or ())
    by_question = [_kappa_terms(question) for question in data.questions]
    annotator = by_question[0].annotator
    agreement = np.mean([terms.agreement for terms in by_question], axis=0)
    chance = np.mean([terms.chance for terms in by_question], axis=0)
    chance_without = np.mean([terms.chance_without for terms in by_question], axis=0)

    def sum_by_annotator(values: np.ndarray) -> np.ndarray:
        """Add up [pairs] values, one for each annotator on each shared item, into [annotators]."""
        return np.bincount(annotator, values, people)

    shared = np.bincount(annotator, minlength=people)
    total_agreement = sum_by_annotator(agreement)
    with np.errstate(divide="ignore", invalid="ignore"):
        kappa = _kappa(total_agreement, chance, shared)
        # The jackknife leaves out each item in turn. Where the others leave kappa undefined, they
        # show no agreement beyond chance.
        agreement_without = total_agreement[annotator] - agreement
        jackknife = np.nan_to_num(_kappa(agreement_without, chance_without, shared[annotator] - 1))
        jackknife_mean = sum_by_annotator(jackknife) / shared
        squares = sum_by_annotator(np.square(jackknife - jackknife_mean[annotator]))
        standard_error = np.sqrt(squares * (shared - 1) / shared)
        margin = stdtrit(shared - 1, 0.975) * standard_error
    return Kappas(shared, kappa, np.maximum(kappa - margin, -1), np.minimum(kappa + margin, 1))


class _KappaTerms(NamedTuple):
    """The parts of each annotator's kappa on one question.

    A pair is an annotator and one of their items that someone else judged too. `own` is the
    annotator's label shares on that item, `others` is those of its other judges, and `.` is the dot
    product.
    """

    annotator: np.ndarray
    """[pairs]: the index of each pair's annotator."""
    agreement: np.ndarray
    """[pairs]: `own . others`"""
    chance: np.ndarray
    """[annotators]: `sum(own) . sum(others)`, over their items."""
    chance_without: np.ndarray
    """[pairs]: the annotator's `chance` without the pair's item."""


def _kappa_terms(data: Annotations) -> _KappaTerms:
    """Compare each annotator's label shares on each shared item with those of the other people."""
    from scipy.sparse import coo_array, diags_array

    assert data.annotator is not None and data.annotators is not None
    pair_codes = data.annotator * np.int64(len(data)) + data.item
    distinct_codes, pair = np.unique(pair_codes, return_inverse=True)
    annotator, item = np.divmod(distinct_codes, len(data))
    shape = len(distinct_codes), len(data.classes)
    own_votes = coo_array((data.count, (pair, data.label)), shape).tocsr()
    other_people = data.votes.sum(1)[item] - own_votes.sum(1)

    shared = np.flatnonzero(other_people > 1e-9)
    own_votes, annotator, item = own_votes[shared], annotator[shared], item[shared]
    other_votes = coo_array(data.votes).tocsr()[item] - own_votes
    own = diags_array(1 / own_votes.sum(1)) @ own_votes  # [pairs, classes]
    others = diags_array(1 / other_people[shared]) @ other_votes

    pairs = len(annotator)
    cells = annotator, np.arange(pairs)
    sum_by_annotator = coo_array((np.ones(pairs), cells), (len(data.annotators), pairs)).tocsr()
    own_sums = (sum_by_annotator @ own).toarray()  # [annotators, classes]
    other_sums = (sum_by_annotator @ others).toarray()

    def dot_with_annotators(shares: coo_array, sums: np.ndarray) -> np.ndarray:
        """Return [pairs]: each pair's shares, dotted with its annotator's row of `sums`."""
        entries = shares.tocoo()
        products = entries.data * sums[annotator[entries.row], entries.col]
        return np.bincount(entries.row, products, pairs)

    agreement = own.multiply(others).sum(1)
    chance = (own_sums * other_sums).sum(1)
    # That is (own_sums - own) . (other_sums - others), multiplied out.
    chance_without = chance[annotator] + agreement
    chance_without -= dot_with_annotators(own, other_sums) + dot_with_annotators(others, own_sums)
    return _KappaTerms(annotator, agreement, chance, chance_without)


def _kappa(agreement: np.ndarray, chance: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Return kappa, (observed - expected) / (1 - expected), or NaN where `expected` is 1.

    Args:
        agreement: The agreement with the other judges, summed over some items.
        chance: The dot product of the two sides' label shares, each summed over those items.
        items: How many items those are. All three arrays have one shape.
    """
    observed = agreement / items
    expected = chance / np.square(items.astype(float))
    return np.where(expected < 1 - 1e-12, (observed - expected) / (1 - expected), np.nan)


def beyond_chance(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return kappa from an observed and an expected disagreement, or NaN where none is expected."""
    return 1 - observed / np.where(expected > 1e-9, expected, np.nan)
