import pandas as pd
import toy
from conftest import refused, wel

from wel_jax import consensus, read_annotations


def test_the_files_are_the_functions_tables_and_can_be_trained_on(table, tmp_path):
    assert "The consensus labels 150 items" in wel("consensus", table, "--workdir", tmp_path).out
    for name, frame in list(consensus(table)._asdict().items())[:4]:
        written = pd.read_csv(tmp_path / f"{name}.csv")[frame.columns]
        pd.testing.assert_frame_equal(written, frame, check_dtype=False)
    again = read_annotations(tmp_path / "labels.csv")
    assert [again.classes[c] for c in again.hard] == consensus(table).labels["label"].tolist()
    assert "is no error" in (tmp_path / "consensus.html").read_text()
    assert "belongs to a consensus" in refused("inspect", table, "--workdir", tmp_path)
    (tmp_path / "labels.csv").write_text("id,label\ni0,corrected by hand\n")
    assert "was changed" in refused("consensus", table, "--workdir", tmp_path)


def test_sets_with_no_texts_and_known_answers(tmp_path):
    rows = [{key: row[key] for key in ("id", "annotator", "label")} for row in toy.ticks()]
    gold = toy.write_csv(tmp_path / "gold.csv", [{"id": "i0", "gold": "apple|zebra"}])
    votes = toy.write_csv(tmp_path / "votes.csv", rows)
    done = wel("consensus", votes, "--multi-label", "--gold", gold, "--workdir", tmp_path)
    assert "known answers: " in done.out and "No texts were used" in done.out
    assert pd.read_csv(tmp_path / "labels.csv")["label"][0] == "apple|zebra"
