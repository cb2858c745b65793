import io
from pathlib import Path

import pytest

from wel_jax import WelError
from wel_jax.questions import task_for
from wel_jax.report.submissions import write_submission


def written(name, shares, multi_label=False, **columns):
    piece = {"id": ["7"], "label": [""], **{f"p_{key}": [share] for key, share in shares.items()}}
    file, task = io.StringIO(), task_for(list(shares), multi_label=multi_label)
    write_submission(file, Path(name), [piece | columns], task)
    return file.getvalue()


def test_each_dataset_lists_the_classes_that_the_task_takes():
    ratings = dict(zip("123456", [0.5, 0.25, 0.25, 0.0, 0.0, 0.0]))
    assert written("CSC_test_soft.tsv", ratings) == "7\t[0, 0.5, 0.25, 0.25, 0, 0, 0]\n"
    assert written("mine_test_soft.tsv", ratings) == "7\t[0.5, 0.25, 0.25, 0, 0, 0]\n"
    assert written("MP_test_soft.tsv", {"1.0": 0.75, "0.0": 0.25}) == "7\t[0.25, 0.75]\n"
    expected = "7\t[0.5, 0, 0, 0, 0, 0, 0, 0, 0, 0.5, 0]\n"
    assert written("Paraphrase_test_soft.tsv", {"-5": 0.5, "4": 0.5}) == expected


def test_varierrnli_nests_contradiction_entailment_and_neutral():
    ticks = {"neutral": 1.0, "contradiction": 0.25, "entailment": 0.0}
    expected = "7\t[[0.75, 0.25], [1, 0], [0, 1]]\n"
    assert written("VariErrNLI_test_soft.tsv", ticks, True) == expected
    labels = [[[1, 1], [0, 1], [0, 0]]]
    expected = "7\t[[0, 1], [0, 0], [1, 1]]\n"
    assert written("VariErrNLI_test_pe.tsv", ticks, True, labels=labels) == expected


def test_another_datasets_model_is_refused():
    with pytest.raises(WelError, match="for the classes 0, 1, and the model has ok, rude"):
        written("MP_test_soft.tsv", {"ok": 0.5, "rude": 0.5})
