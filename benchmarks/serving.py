"""How soon one text is answered: by a run, by its export, and by an earlier release.

python benchmarks/serving.py

It needs the `export` extra and the git history.
"""

import compileall
import statistics
import subprocess

import measure
import pandas as pd
from measure import SCRATCH, show

EARLIER_RELEASE = "9c8f11d7433d7b8572949edf86ad2980cb13afc9"

TIMED = """
import statistics, sys, timeit
texts = [f"I can't believe that they voted for this again, after {n} years." for n in range(100)]
SETUP
def median(texts, times):
    return statistics.median(timeit.repeat(lambda: answer(texts), number=1, repeat=times))
print(1000 * median(texts[:1], 30), 1000 * median(texts, 5))
"""
RUN = """
sys.path.insert(0, sys.argv[2])
import wel_jax
answer = wel_jax.Ensemble.load(sys.argv[1]).predict_proba
"""
ONNX = """
import numpy as np, onnxruntime, tokenizers
session = onnxruntime.InferenceSession(sys.argv[1])
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[2])
def answer(texts):
    rows = [[x.ids, x.attention_mask, x.type_ids] for x in tokenizer.encode_batch(texts)]
    names = [x.name for x in session.get_inputs()]
    return session.run(None, dict(zip(names, np.array(rows).swapaxes(0, 1))))
"""


def once_warm(name, setup, *arguments):
    program = TIMED.replace("SETUP", setup)
    one, hundred = map(float, measure.python("-c", program, *arguments).out.split())
    show(f"{name}: milliseconds for one text", one)
    show("  for a hundred", hundred)


def seconds_of(checkout, *words):
    """Return the median time of a whole command, each time with nothing compiled."""
    return statistics.median(
        measure.python(checkout / "launch.py", *words).seconds for _ in range(3)
    )


def one_text():
    earlier, run, small = SCRATCH / "earlier", SCRATCH / "run", SCRATCH / "small"
    earlier.mkdir()
    archive = subprocess.check_output(["git", "-C", measure.ROOT, "archive", EARLIER_RELEASE])
    subprocess.run(["tar", "-xC", earlier], input=archive, check=True)
    for checkout in (earlier, measure.ROOT):
        compileall.compile_dir(checkout / "wel_jax", quiet=1)
    # How long a model takes does not depend on what it was trained on, or for how long.
    quick = ["--config.data.name=demo", "--config.train.epochs=1", "--workdir"]
    measure.python(earlier / "launch.py", *quick, earlier / "run")
    measure.wel(*quick, run)  # It sets train.epochs, so both fine-tune their encoder.
    measure.wel("export", run, small)

    text, labels, pool = SCRATCH / "text.txt", SCRATCH / "labels.csv", SCRATCH / "pool.csv"
    text.write_text("I can't believe that they voted for this again.\n")
    judgements = pd.read_csv(measure.ROOT / "wel_jax" / "data" / "demo.csv").query(
        "split == 'test'"
    )
    judgements.to_csv(labels, index=False)
    judgements[["id", "text"]].drop_duplicates().to_csv(pool, index=False)
    before = seconds_of(earlier, "predict", earlier / "run", text)
    today = seconds_of(measure.ROOT, "predict", run, text)
    show("A run's first answer, seconds", today)
    show("  times faster than the earlier release", before / today, least=2)
    for words in (
        ["predict", small, text],
        ["evaluate", small, labels],
        ["estimate", pool, "--labels", labels, "--run", small],
    ):
        show(f"An export: wel {words[0]}, seconds", seconds_of(measure.ROOT, *words), most=2)

    once_warm("The run", RUN, run, measure.ROOT)
    for name in ("model.onnx", "model_int8.onnx"):
        once_warm(name, ONNX, small / name, small / "tokenizer.json")
        show("  MB", (small / name).stat().st_size / 1e6)


if __name__ == "__main__":
    measure.main(one_text)
