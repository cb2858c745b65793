"""Write PyTorch's hidden states, which the Flax encoder must match. It needs the `peer` extra.

python tests/reference/make.py
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))
import toy

TEXTS = [
    ("a very small old herd near the new cider here today",),
    ("tropic",),
    ("this one core, naïve!", "the stripe"),
]
PRETRAINED = {
    "tiny": "google/bert_uncased_L-2_H-128_A-2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
}
KEPT = slice(0, 16)
"""Every hidden unit feeds all others through the layer norms, so a few of them tell."""


def main():
    import torch
    from transformers import AutoModel, AutoTokenizer

    folder, arrays = Path(tempfile.mkdtemp()), {}
    toys = {kind: toy.write_encoder(folder / kind, kind, scale=0.4) for kind in ("bert", "roberta")}
    for key, name in (toys | PRETRAINED).items():
        tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
        batch = tokenizer.pad([tokenizer(*text) for text in TEXTS], return_tensors="pt")
        with torch.no_grad():
            states = model.eval()(**batch).last_hidden_state
        arrays[key] = states[batch["attention_mask"].bool()][:, KEPT].numpy()
    np.savez(Path(__file__).with_name("hidden.npz"), **arrays)


if __name__ == "__main__":
    main()
