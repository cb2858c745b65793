import csv
import json
import os
import re
import shutil
import subprocess

import krippendorff
import numpy as np
import pandas as pd
import pytest
import toy
from conftest import wel
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from wel_jax import WelError, read_annotations
from wel_jax.agreement import kappas, krippendorff_alpha
from wel_jax.decisions import choose_threshold, referrals
from wel_jax.losses import Targets
from wel_jax.report import tables


def long(matrix, names=None):
    """Rows for an [annotators, items] matrix with NaN where an item was not judged."""
    return [
        {
            "text": f"t{item}",
            "rater": names[who] if names else f"p{who}",
            "label": int(matrix[who, item]),
        }
        for who, item in np.argwhere(~np.isnan(matrix))
    ]


def sparse_matrix(seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice([1, 2, 5], 60)
    matrix = np.where(rng.random((5, 60)) < 0.6, truth, rng.choice([1, 2, 5], (5, 60)))
    return np.where(rng.random((5, 60)) < 0.5, matrix, np.nan)


@pytest.mark.parametrize("seed", range(3))
def test_alpha_matches_the_krippendorff_package(seed):
    data = read_annotations(long(matrix := sparse_matrix(seed)))
    for level in ("nominal", "interval"):
        expected = krippendorff.alpha(matrix, level_of_measurement=level)
        assert krippendorff_alpha(data, level == "interval") == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_kappa_and_its_jackknife_match_scikit_learn(seed):
    matrix = sparse_matrix(seed)
    found, mine, others = kappas(read_annotations(long(matrix))), matrix[0], matrix[1:]
    pairs = pd.DataFrame(
        (item, mine[item], label, 1 / np.isfinite(others[:, item]).sum())
        for item in np.flatnonzero(np.isfinite(mine))
        for label in others[np.isfinite(others[:, item]), item]
    )

    def kappa(rows):
        return cohen_kappa_score(rows[1], rows[2], sample_weight=rows[3])

    without = [kappa(pairs[pairs[0] != item]) for item in pairs[0].unique()]
    margin = stats.t.ppf(0.975, len(without) - 1) * np.std(without) * np.sqrt(len(without) - 1)
    assert found.shared[0] == len(without)
    assert found.kappa[0] == pytest.approx(kappa(pairs))
    assert found.low[0] == pytest.approx(kappa(pairs) - margin)


@pytest.mark.parametrize("seed", range(3))
def test_careless_annotators_have_the_lowest_kappas(seed, tmp_path):
    rng = np.random.default_rng(seed)
    truth = rng.random(2000) < 0.05
    careful = np.where(truth, rng.random((8, 2000)) < 0.85, rng.random((8, 2000)) < 0.02)
    matrix = np.vstack([careful, np.zeros(2000), rng.random(2000) < 0.5])
    matrix = np.where(rng.random(matrix.shape) < 0.5, matrix, np.nan)
    rows = [
        *long(matrix, [*"abcdefgh", "lazy", "random"]),
        {"text": "own", "rater": "alone", "label": 0},
    ]
    out = wel("inspect", toy.write_csv(tmp_path / "a.csv", rows), "--workdir", tmp_path).out
    audit = pd.read_csv(tmp_path / "annotators.csv", index_col="annotator")
    assert set(audit["kappa"].nsmallest(2).index) == {"lazy", "random"} == set(audit.index[:2])
    assert audit["annohard"]["lazy"] > 0.9
    assert audit["annohard"]["alone"] == 1
    assert audit.loc["alone", ["kappa", "kappa_low", "kappa_high"]].isna().all()
    assert "minority's view" in out
    items = pd.read_csv(tmp_path / "items.csv")
    assert items["disagreement"].is_monotonic_decreasing
    assert items[["votes_0", "votes_1"]].to_numpy().sum() == len(rows)


def test_a_runs_items_carry_the_error_that_the_report_averages(saved):
    items, report = (
        pd.read_csv(saved / "items.csv"),
        json.loads((saved / "report.json").read_text()),
    )
    errors = items.groupby("split")["error"].mean()
    assert np.isnan(errors["train"])
    assert errors["test"] == pytest.approx(report["results"]["wel"]["test"]["md"], abs=1e-5)


def test_thresholds_by_hand():
    probs, true = np.array([0.9, 0.8, 0.6, 0.4, 0.3, 0.1]), np.array([0, 1, 1, 0, 1, 0], bool)
    assert choose_threshold("x", probs, true, 0.6, 0).at == pytest.approx(0.5)
    assert choose_threshold("x", probs, true, 1.0, 0).at == pytest.approx(0.2)
    assert choose_threshold("x", probs, true, 0, 0.65).at == pytest.approx(0.5)
    assert choose_threshold("x", probs, true, 0, 0.5).at == pytest.approx(0.2)
    with pytest.raises(WelError, match=r"best is 0\.667"):
        choose_threshold("x", probs, true, 0, 0.9)


def test_referrals_by_hand():
    probs, hard = np.array([[0.5, 0.5], [0.9, 0.1], [0.6, 0.4], [0.0, 1.0]]), np.array([1, 0, 1, 1])
    points = {
        p["share"]: p for p in referrals(probs, probs.argmax(1), Targets(np.eye(2)[hard], hard))
    }
    assert points[0]["error"] == 0.5
    assert points[0.5] == pytest.approx({"share": 0.5, "above": 0.18, "error": 0, "md": 0.1})


NASTY = '<script>document.title="ran"</script><img src="missing.png" onerror="document.title=1">'
LABELS = {"zebra": "=1+1", "apple": "<b>$\\frac{$\x1b[2J", "mango": "مانجو"}


@pytest.fixture(scope="module")
def nasty(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nasty")
    rows = [
        row
        | {
            "id": "+" + row["id"],
            "text": f"@{NASTY} {row['text']}",
            "annotator": f"-{row['annotator']}{NASTY}",
            "label": LABELS[row["label"]],
        }
        for row in toy.judgements()
    ]
    path = toy.write_csv(folder / "<i>.csv", rows)
    results = [wel("--data", path, *toy.flags(encoder, train__epochs=1), "--workdir", folder)]
    results += [wel("inspect", path), wel("predict", folder, path)]
    (folder / "predictions.csv").write_text(results[-1].out, encoding="utf-8")
    return folder, "".join(result.out + result.err for result in results)


def test_text_stays_text_in_terminals_spreadsheets_and_latex(nasty):
    folder, printed = nasty
    assert "\x1b[2J" not in printed
    for name in ("items.csv", "annotators.csv", "predictions.csv"):
        with (folder / name).open(encoding="utf-8", newline="") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert any(cell.startswith("'") for cell in cells)
        assert not [cell for cell in cells if re.match(r"[=+@]|-\D", cell)]
    table = tables.Table(["a_b"], [["\\input{x} & 5% <i>|"]])
    assert r"\textbackslash{}input\{x\} \& 5\%" in tables.as_latex(table)
    assert r"\<i\>\|" in tables.as_markdown(table)


def test_the_report_opens_cleanly_in_a_browser(nasty, tmp_path):
    browser = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not browser:
        pytest.skip("Chromium is not installed")
    page = (nasty[0] / "report.html").read_text(encoding="utf-8")
    # Without its content policy, the page must be safe by escaping alone.
    unguarded, removed = re.subn(r"<meta http-equiv[^>]*>", "", page)
    assert removed == 1
    probe = """<script>addEventListener("load", () => document.body.dataset.probe = JSON.stringify([
        performance.getEntriesByType("resource").length, document.scripts.length,
        [...document.images].map(image => image.naturalWidth > 0)]))</script>"""
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += [
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
        "--enable-logging=stderr",
    ]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for content in (page, unguarded + probe):
        (tmp_path / "page.html").write_text(content, encoding="utf-8")
        command = [browser, *flags, "--dump-dom", (tmp_path / "page.html").as_uri()]
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", timeout=120, check=True
        )
        assert "CONSOLE" not in done.stderr
        assert "wel-jax report</title>" in done.stdout
        assert 'dir="auto">@&lt;script&gt;' in done.stdout
    assert 'data-probe="[0,1,[true,true,true]]"' in done.stdout
