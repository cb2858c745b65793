"""Find blocs of annotators who agree so often that some may be copying.

Careful people agree often too, so these are only candidates. The consensus is fitted with and
without them, and the votes' likelihood decides.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, triu
from scipy.sparse.csgraph import connected_components

from wel_jax.annotations import Annotations

_LEAST_KAPPAS = (0.9, 0.7)
"""How much two annotators must agree to be put in one bloc. Each level gives one candidate."""
_MIN_SHARED_ITEMS = 20


class PossibleCopies(NamedTuple):
    """The votes that follow another vote on the same item from the same bloc."""

    judgement: np.ndarray
    """[followers]: the index of each such vote."""
    is_repeat: np.ndarray
    """[followers]: whether it gives the same label as the vote that it follows."""


class _Pairs(NamedTuple):
    """Pairs of annotators, with Cohen's kappa on the items that they share."""

    first: np.ndarray
    second: np.ndarray
    kappa: np.ndarray


def possible_copies(data: Annotations) -> list[PossibleCopies]:
    """Return the different ways in which the annotators may form blocs. There are often none."""
    if data.annotator is None or len(data.item) == 0:
        return []
    pairs = _pairs_with_shared_items(data, data.annotator)
    candidates = []
    previous_pair_count = 0
    for least_kappa in _LEAST_KAPPAS:
        is_close = pairs.kappa >= least_kappa
        if is_close.sum() > previous_pair_count:
            close_pairs = _Pairs(*(column[is_close] for column in pairs))
            candidates.append(_followers(data, data.annotator, close_pairs))
        previous_pair_count = is_close.sum()
    return candidates


def _pairs_with_shared_items(data: Annotations, annotator: np.ndarray) -> _Pairs:
    """Return the pairs who share enough items for their kappa to mean something."""
    annotator_count = len(data.workloads)
    item_and_label = data.item.astype(np.int64) * len(data.classes) + data.label

    def count_matches(key: np.ndarray) -> csr_array:
        """Return `[annotators, annotators]`: how many of their judgements have the same key."""
        shape = (annotator_count, key.max() + 1)
        votes = csr_array((data.count.astype(np.float32), (annotator, key)), shape)
        return votes @ votes.T

    shared = triu(count_matches(data.item), k=1, format="coo")
    has_enough = shared.data >= _MIN_SHARED_ITEMS
    first, second = shared.row[has_enough], shared.col[has_enough]
    if not has_enough.any():
        return _Pairs(first, second, np.zeros(0))

    agreeing = count_matches(item_and_label)
    agreeing.sort_indices()  # This makes the look-up fast.
    agreement = agreeing[first, second] / shared.data[has_enough]
    label_counts = data.count_answers(annotator, annotator_count)[:, 0]
    label_rates = label_counts / np.maximum(data.workloads, 1e-9)[:, None]
    by_chance = (label_rates[first] * label_rates[second]).sum(1)
    # Two people who always give the same one answer get a kappa of 0.
    kappa = (agreement - by_chance) / np.maximum(1 - by_chance, 1e-3)
    return _Pairs(first, second, kappa)


def _followers(data: Annotations, annotator: np.ndarray, close_pairs: _Pairs) -> PossibleCopies:
    """Join close pairs into blocs, and return all of a bloc's votes on an item but the leading one.

    The leading vote is that of the member who agrees most with the others.
    """
    annotator_count = len(data.workloads)
    shape = (annotator_count, annotator_count)
    links = csr_array((close_pairs.kappa, (close_pairs.first, close_pairs.second)), shape)
    bloc_count, bloc = connected_components(links, directed=False)
    closeness = links.sum(0) + links.sum(1)

    by_closeness = np.argsort(-closeness[annotator], kind="stable")
    item_and_bloc = data.item.astype(np.int64) * bloc_count + bloc[annotator]
    _, first_of_group, group = np.unique(
        item_and_bloc[by_closeness], return_index=True, return_inverse=True
    )
    leading = by_closeness[first_of_group[group]]
    follows = annotator[by_closeness] != annotator[leading]
    is_repeat = data.label[by_closeness] == data.label[leading]
    return PossibleCopies(by_closeness[follows], is_repeat[follows])
