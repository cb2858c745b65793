"""The PyTorch and transformers loop that training is measured against. It needs the `peer` extra.

It has fused AdamW, length-sorted batches, the fastest precision on the machine, and our recipe.
`training.py` runs it as `peer.py DATA.json (step | (train | save) FOLDER | predict FOLDER TEXTS)`.
"""

import copy
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
JOB = json.loads(Path(sys.argv[1]).read_text())
TOKENIZER = AutoTokenizer.from_pretrained(JOB["encoder"])


class Member(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(JOB["encoder"], add_pooling_layer=False)
        self.dropout, self.head = (
            torch.nn.Dropout(0.1),
            torch.nn.Linear(self.encoder.config.hidden_size, 2),
        )

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=HALF):
            states, mask = (
                self.encoder(**batch).last_hidden_state,
                batch["attention_mask"][..., None],
            )
            pooled = (
                states[:, 0] if JOB["pooling"] == "cls" else (states * mask).sum(1) / mask.sum(1)
            )
            return self.head(self.dropout(pooled)).float()


def half_is_faster() -> bool:
    def seconds(dtype: torch.dtype) -> float:
        x, times = torch.ones(384, 384, dtype=dtype, device=DEVICE), []
        for _ in range(10):
            started = time.perf_counter()
            (x @ x)[0, 0].item()
            times.append(time.perf_counter() - started)
        return min(times)

    return (
        torch.cuda.is_bf16_supported()
        if DEVICE == "cuda"
        else seconds(torch.bfloat16) < seconds(torch.float32)
    )


HALF = half_is_faster()


def encode(texts: list[str]) -> list[list[int]]:
    return TOKENIZER(texts, truncation=True, max_length=128)["input_ids"]


def batches(
    ids: list[list[int]], size: int, rng: np.random.Generator | None = None
) -> Iterator[tuple]:
    lengths = np.array([len(item) for item in ids])
    order = np.argsort(lengths + (rng.random(len(ids)) if rng else 0), kind="stable")
    starts = np.arange(0, len(ids), size)
    for start in rng.permutation(starts) if rng else starts:
        items = order[start : start + size]
        yield (
            items,
            TOKENIZER.pad({"input_ids": [ids[i] for i in items]}, return_tensors="pt").to(DEVICE),
        )


@torch.inference_mode()
def logits(model: Member, ids: list[list[int]]) -> np.ndarray:
    model.eval()
    result = np.empty((len(ids), 2), np.float32)
    for items, batch in batches(ids, 32):
        result[items] = model(batch).cpu().numpy()
    return result


def epochs(model: Member, seed: int) -> Iterator[Iterator[int]]:
    """Each epoch, as its steps. A step gives the number of its items."""
    rng, ids = np.random.default_rng(seed), encode(JOB["train"])
    labels = torch.tensor(rng.random(len(ids)) < JOB["share"], device=DEVICE).long()
    optimiser = torch.optim.AdamW(model.parameters(), JOB["rate"], weight_decay=0.01, fused=True)
    steps = JOB["epochs"] * -(-len(ids) // 16)
    schedule = get_linear_schedule_with_warmup(optimiser, steps // 10, steps)

    def epoch() -> Iterator[int]:
        model.train()
        for items, batch in batches(ids, 16, rng):
            torch.nn.functional.cross_entropy(model(batch), labels[items]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
            yield len(items)

    return (epoch() for _ in range(JOB["epochs"]))


def step() -> None:
    """Items per second over one whole epoch, after three steps to warm up."""
    model = Member().to(DEVICE)
    warming, timed, *_ = epochs(model, 0)
    list(zip(range(3), warming))
    started, items = time.perf_counter(), sum(timed)
    model.head.bias.sum().item()
    print(items / (time.perf_counter() - started))


def train(folder: str) -> None:
    held, soft, stacked = encode(JOB["dev"]), np.array(JOB["dev_soft"]), []
    Path(folder).mkdir()
    for member in range(10):
        torch.manual_seed(member)
        model, best = Member().to(DEVICE), (np.inf, None, None)
        for epoch in epochs(model, member):
            sum(epoch)
            found = logits(model, held)
            ce = -(soft * torch.tensor(found).log_softmax(-1).numpy()).sum(1).mean()
            if ce < best[0]:
                best = ce, found, copy.deepcopy(model.state_dict())
        model.load_state_dict(best[2])
        logits(model, encode(JOB["test"]))
        save_file(best[2], Path(folder, f"{member}.safetensors"))
        stacked.append(best[1])
    np.savez(Path(folder, "stack.npz"), dev_logits=stacked, dev_soft=soft, dev_hard=JOB["dev_hard"])


def save(folder: str) -> None:
    Path(folder).mkdir()
    for member in range(10):
        save_file(Member().state_dict(), Path(folder, f"{member}.safetensors"))


def predict(folder: str, texts: str) -> None:
    ids, model, probs = encode(Path(texts).read_text().splitlines()), Member().to(DEVICE), []
    for path in Path(folder).glob("*.safetensors"):
        model.load_state_dict(load_file(path))
        probs.append(torch.tensor(logits(model, ids)).softmax(-1).numpy())
    np.savetxt(sys.stdout, np.mean(probs, 0))


if __name__ == "__main__":
    {"step": step, "train": train, "save": save, "predict": predict}[sys.argv[2]](*sys.argv[3:])
