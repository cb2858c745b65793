"""What many classes cost, beside one yes/no question on the same texts.

python benchmarks/questions.py

The texts are HS-Brexit's. The ticks are made up: each class goes with a few common words.
"""

from collections import Counter

import measure
import numpy as np
import pandas as pd

from wel_jax.lewidi.builders import load_dataset

CLASSES = 30


def classes():
    data, rng = load_dataset("hsbrexit"), np.random.default_rng(0)
    words = [set(text[0].lower().split()) for text in data.texts]
    common = [word for word, _ in Counter(w for own in words for w in sorted(own)).most_common(200)]
    cues = [set(rng.choice(common[10:], 4)) for _ in range(CLASSES)]
    chances = np.array([[0.8 if own & cue else 0.03 for cue in cues] for own in words])[data.item]
    rows = pd.DataFrame((rng.random(chances.shape) < chances).astype(int)).add_prefix("tag.c")
    rows["text"], rows["id"] = [data.texts[i][0] for i in data.item], data.item
    rows["annotator"] = data.annotator
    rows.to_csv(path := measure.SCRATCH / "ticks.csv", index=False)
    flags = {"one": ["--label", "tag.c0"], "all": ["--multi-label", "--counts", "tag.*"]}
    for kind in ("encoder", "auto"):  # On so few items, `auto` keeps the encoder frozen.
        shared = ["--data", path, f"--config.members.kind={kind}"]
        seconds = {}
        for name, own in flags.items():
            workdir = measure.SCRATCH / f"{kind}-{name}"
            seconds[name] = measure.wel(*shared, "--workdir", workdir, *own).seconds
        one, many = seconds["one"], seconds["all"]
        measure.show(f"members.kind={kind}: one yes/no question, seconds", one)
        measure.show(f"  {CLASSES} classes, seconds", many)
        measure.show("  the ratio", many / one, most=1.3)


if __name__ == "__main__":
    measure.main(classes)
