import json
import shutil

import toy
from conftest import wel


def test_scored_texts_that_were_trained_on_are_counted(training, encoder, tmp_path):
    rows = toy.judgements()
    texts = {row["id"]: row["text"] for row in rows}
    texts = {name: f"{text} {name}" for name, text in texts.items()}
    texts |= {"i147": texts["i0"], "i148": texts["i1"].upper(), "i149": texts["i92"]}
    path = toy.write_csv(tmp_path / "a.csv", [r | {"text": texts[r["id"]]} for r in rows])
    run, flags = tmp_path / "run", toy.flags(encoder, members__count=1)
    err = wel("--config=base:fast", "--data", path, *flags, "--workdir", run).err
    assert "warning: the model was trained on 2 of the 30 test texts" in err
    assert "trained on 2 of these texts" in (run / "report.html").read_text()

    for name in ("annotators", "curves"):
        shutil.rmtree(run / name)
    for extra in set(run.iterdir()) - {run / "ensemble.json", run / "members"}:
        extra.unlink()
    done = wel("evaluate", run, path, "--json")
    assert "warning: the model was trained on 92 of the 150 scored texts" in done.err
    assert json.loads(done.out)["leaks"] == {"train": 92, "dev": 31}
    assert not any(texts["i0"].encode() in p.read_bytes() for p in run.rglob("*") if p.is_file())
