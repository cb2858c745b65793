import logging
from collections import Counter

import pandas as pd
import pytest
import toy

from wel_jax import read_annotations
from wel_jax.data.splits import with_splits
from wel_jax.errors import WelError


def split(rows, seed=0, draw=(), **options):
    data = with_splits(read_annotations(rows, **options), 0.15, 0.15, seed, *draw)
    return pd.DataFrame({"split": data.split, "text": data.texts, "hard": data.hard}, data.ids)


ROWS = [
    {"id": n, "text": f"t{n % 380}", "thread": n // 4, "label": int(n % 10 == 0)}
    for n in range(400)
]


@pytest.mark.parametrize("draw", ["stable", "stratified"])
def test_a_drawn_split_is_grouped_and_ignores_row_order(draw):
    plain, grouped = split(ROWS, 0, [draw]), split(ROWS, 0, [draw], group="thread")
    assert split(ROWS[::-1], 0, [draw])["split"].to_dict() == plain["split"].to_dict()
    assert split(ROWS, 1, [draw])["split"].to_dict() != plain["split"].to_dict()
    assert grouped.groupby(grouped.index.astype(int) // 4)["split"].nunique().max() == 1
    assert all(table.groupby("text")["split"].nunique().max() == 1 for table in (plain, grouped))


def test_a_stratified_split_balances_the_classes():
    found = split(ROWS, 0, ["stratified"])
    sizes = {"train": 280, "dev": 60, "test": 60}
    assert found["split"].value_counts().to_dict() == pytest.approx(sizes, abs=2)
    assert found.groupby("split")["hard"].mean().tolist() == pytest.approx([0.1] * 3, abs=0.02)


@pytest.mark.parametrize("options", [{}, {"group": "thread"}])
def test_an_item_keeps_its_split_as_items_and_votes_are_added(options):
    rows = [{"id": n, "text": f"t{n}", "thread": n % 900, "label": n % 3} for n in range(3000)]
    first = split(rows[:1000], **options)["split"]
    later = split(rows + [row | {"label": 1} for row in rows[:500]] * 2, **options)["split"]
    assert later[first.index].tolist() == first.tolist()
    shares = later.value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"train": 0.7, "dev": 0.15, "test": 0.15}, abs=0.04)


def test_a_rare_class_that_a_split_lacks_is_named(caplog):
    rows = [{"text": f"t{n}", "label": "rare" if n == 0 else "ab"[n % 2]} for n in range(100)]
    with caplog.at_level(logging.WARNING):
        split(rows)
    assert caplog.text.count('has the majority label "rare"') == 2
    assert "data.seed" in caplog.text


@pytest.mark.parametrize("seed", range(10))
def test_a_handful_of_items_still_gets_three_splits(seed):
    rows = [{"text": f"t{n}", "label": n % 2} for n in range(12)]
    assert set(split(rows, seed)["split"]) == {"train", "dev", "test"}


def test_a_file_of_test_items_is_not_trained_on_silently(caplog):
    with caplog.at_level(logging.WARNING):
        split([row | {"split": "test"} for row in ROWS])
    assert 'every item is marked "test"' in caplog.text


def test_separate_files_are_splits_even_where_their_ids_restart(tmp_path):
    for name, seed in [("a", 0), ("b", 1)]:
        rows = [{k: v for k, v in row.items() if k != "split"} for row in toy.judgements(30, seed)]
        toy.write_csv(tmp_path / f"{name}.csv", rows)
    data = read_annotations(tmp_path / "a.csv", test=tmp_path / "b.csv")
    sizes = Counter(with_splits(data, 0.2, 0.2, 0, "stratified").split.tolist())
    assert sizes == {"train": 24, "dev": 6, "test": 30}


def test_a_given_dev_split_needs_no_majority_for_a_rare_class(caplog):
    rows = [
        {"text": f"t{n}", "split": "dev" if n < 10 else "train", "votes_no": 5, "votes_yes": 0}
        for n in range(40)
    ]
    rows[-1] |= {"votes_no": 1, "votes_yes": 4}
    with pytest.raises(WelError, match='every dev item has the majority label "no"'):
        split(rows)
    rows[0] |= {"votes_no": 3, "votes_yes": 2}
    with caplog.at_level(logging.WARNING):
        assert split(rows)["split"].value_counts().to_dict() == {"train": 30, "dev": 10}
    assert 'no dev item has the majority label "yes"' in caplog.text
