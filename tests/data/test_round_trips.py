"""Random judgements, in any shape, format and division into files, come back or are refused."""

import itertools
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from samples import triples, write

from wel_jax import WelError, read_annotations

PEOPLE = [
    ["mira", "tobias", "ines", "omar", "li"],
    [f"rater_{number}" for number in range(1, 6)],
    ["11", "12", "13", "14", "15"],
    ["Ann Lee", "Bo Chen", "Cy Diaz", "Di Fox", "Ed Gray"],
]
CLASSES = [["no", "yes"], ["0", "1"], ["1", "2", "3", "4", "5"], ["very bad", "fine", "unsure"]]
FORMATS = ["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "csv.gz"]


def random_judgements(rng):
    """A row per judgement. People may all judge everything, and may nearly always agree."""
    people = PEOPLE[rng.integers(len(PEOPLE))][: rng.integers(2, 6)]
    classes = CLASSES[rng.integers(len(CLASSES))]
    coverage, agreement = rng.choice([0.7, 1]), rng.choice([0, 0.6, 0.95])
    id_form = rng.choice(["{}", "t{}"])
    rows = []
    for number in range(rng.integers(8, 30)):
        truth = rng.choice(classes)
        for person in people:
            if rng.random() < coverage:
                label = truth if rng.random() < agreement else rng.choice(classes)
                text = f"The bus on line {number} was late, again"
                rows.append((id_form.format(number), text, person, str(label)))
    return pd.DataFrame(rows, columns=["id", "text", "annotator", "label"])


def per_item(votes, columns_of):
    groups = votes.groupby(["id", "text"], sort=False)
    return [{"id": key, "text": text, **columns_of(rows)} for (key, text), rows in groups]


def by_person(rows):
    return dict(zip(rows["annotator"], rows["label"]))


def wide(votes):
    empty = dict.fromkeys(votes["annotator"])
    return per_item(votes, lambda rows: empty | by_person(rows))


def counts(votes):
    zeros = {f"votes_{label}": 0 for label in sorted(set(votes["label"]))}
    return per_item(votes, lambda rows: zeros | dict(Counter("votes_" + rows["label"])))


def lists(rows):
    return {"annotators": list(rows["annotator"]), "labels": list(rows["label"])}


def objects(rows):
    return {"annotations": rows[["annotator", "label"]].to_dict("records")}


def form(votes):
    empty = dict.fromkeys(votes["text"])
    answers = keyed(votes, "annotator", "text")
    return [{"name": person, **empty, **labels} for person, labels in answers.items()]


def keyed(votes, outer, inner):
    return {key: dict(zip(rows[inner], rows["label"])) for key, rows in votes.groupby(outer)}


TABLES = {
    "long": lambda votes: votes.to_dict("records"),
    "long, unnamed": lambda votes: votes.drop(columns="annotator").to_dict("records"),
    "wide": wide,
    "wide, per run": lambda votes: [row | {"run": run} for run in (1, 2) for row in wide(votes)],
    "lists": lambda votes: per_item(votes, lists),
    "lists, unnamed": lambda votes: per_item(votes, lambda rows: {"labels": list(rows["label"])}),
    "objects": lambda votes: per_item(votes, objects),
    "counts, unnamed": counts,
    "form": form,
}
DOCUMENTS = {
    "by person": lambda votes: keyed(votes, "annotator", "text"),
    "by text": lambda votes: keyed(votes, "text", "annotator"),
    "wrapped": lambda votes: {"about": "buses", "data": votes.to_dict("records")},
    "columns": lambda votes: json.loads(votes.to_json()),
}


def halves(votes, column):
    is_first = votes[column].isin(votes[column].unique()[::2])
    return {"first": votes[is_first], "second": votes[~is_first]}


DIVISIONS = {
    "one file": lambda votes: {"all": votes},
    "batches": lambda votes: halves(votes, "id"),
    "panels": lambda votes: halves(votes, "annotator"),
    "a file each": lambda votes: dict(list(votes.groupby("annotator"))),
    "cumulative": lambda votes: {"early": halves(votes, "id")["first"], "late": votes},
    "texts apart": lambda votes: {"votes": votes},
}


def write_files(folder, votes, shape, division, suffix):
    paths = []
    for name, part in DIVISIONS[division](votes).items():
        if shape in DOCUMENTS:
            paths.append(folder / f"{name}.json")
            paths[-1].write_text(json.dumps(DOCUMENTS[shape](part)))
            continue
        rows = TABLES[shape](part)
        if division == "texts apart" and shape != "form":
            rows = [{key: cell for key, cell in row.items() if key != "text"} for row in rows]
            texts = votes[["id", "text"]].drop_duplicates().to_dict("records")
            paths.append(write(folder / f"texts.{suffix}", texts))
        paths.append(write(folder / f"{name}.{suffix}", rows))
    return paths


def plain_flags(votes, shape, division):
    """What a user who knows the files would answer, if asked."""
    flags = {}
    if shape.startswith("wide"):
        flags["label"] = list(votes["annotator"].unique())
    if shape == "counts, unnamed":
        flags["counts"] = "votes_*"
    if shape == "lists, unnamed":
        flags["label"] = "labels"
    if division == "cumulative":
        flags["people"] = "shared"
    elif "unnamed" in shape and division in ("panels", "a file each"):
        flags["people"] = "per-file"
    return flags


def judgements_in(counted, with_people):
    """Count judgements by text and label, and by person where the files name them."""
    found = Counter()
    for (text, person, label), count in counted.items():
        found[text, person if with_people else None, label] += count
    return found


def check_round_trip(folder, shape, division, seed):
    """Return whether the files were read, with or without flags, after checking what was read."""
    rng = np.random.default_rng([seed, *f"{shape}{division}".encode()])
    votes = random_judgements(rng)
    paths = write_files(folder, votes, shape, division, FORMATS[seed % len(FORMATS)])
    written = Counter(((row.text,), row.annotator, row.label) for row in votes.itertuples())
    with_people = "unnamed" not in shape
    expected = judgements_in(written, with_people)
    for flags in ({}, plain_flags(votes, shape, division)):
        try:
            data = read_annotations(paths, **flags)
        except WelError:
            continue
        assert judgements_in(triples(data), with_people) == expected, (seed, flags)
        return True
    return False


@pytest.mark.parametrize(
    ("shape", "division"), list(itertools.product(TABLES | DOCUMENTS, DIVISIONS))
)
def test_judgements_come_back_or_are_refused(tmp_path, shape, division):
    were_read = []
    for seed in range(len(FORMATS)):
        (tmp_path / str(seed)).mkdir()
        were_read.append(check_round_trip(tmp_path / str(seed), shape, division, seed))
    assert any(were_read)
