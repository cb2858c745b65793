"""Train a few members, and see where they part. Run it as `python examples/members.py`."""

import numpy as np

import wel_jax

config = wel_jax.load_config("base:fast", {"data.name": "demo", "members.count": 3})
model = wel_jax.train(config=config, workdir="checkpoints/members")
run = wel_jax.Run("checkpoints/members")
print("dev CE:", round(run.report["results"]["wel"]["dev"]["ce"], 3))

dev = run.stack.splits["dev"]
for name, probs in zip(run.stack.members, dev.probs):
    print(f"{name} alone: {-(dev.soft * np.log(probs)).sum(1).mean():.3f}")

texts = ["Lovely view, but the bed was uncomfortable.", "The shop closes at six."]
members = np.stack(list(run.predict_members(texts).values()))
for text, label, spread in zip(texts, model.predict(texts), members.std(0).max(1)):
    print(f"{label}, members' spread {spread:.3f}: {text}")
