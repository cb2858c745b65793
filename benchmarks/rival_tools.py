"""SetFit, the Hugging Face Trainer and model2vec, each as its documentation has it.

`rivals.py` runs it as `rival_tools.py TOOL FOLDER ENCODER SEED`. A tool learns from the folder's
train.csv and dev.csv, saves its model, and writes its shares for scored.csv as shares.npy.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

SETFIT_STEPS = 200
"""SetFit's default is every pair of texts: for 500 texts that is some 10,000 steps, and hours."""
TOKENS = 128
"""All tools read as much of a text as wel-jax does."""


class Part(NamedTuple):
    texts: list[str]
    soft: np.ndarray
    labels: list[int]
    """The majority's class. A tie is broken at random."""


def read(path: Path) -> Part:
    table = pd.read_csv(path, keep_default_na=False, dtype={"text": str})
    votes = table.filter(like="votes_").to_numpy(float)
    noise = np.random.default_rng(0).random(votes.shape) / 100
    soft = votes / votes.sum(1, keepdims=True)
    return Part(table["text"].tolist(), soft, (votes + noise).argmax(1).tolist())


def in_all_classes(shares: np.ndarray, known: np.ndarray, train: Part) -> np.ndarray:
    """Give shares a column of zeros for each class that was no train item's majority."""
    widened = np.zeros((len(shares), train.soft.shape[1]))
    widened[:, np.asarray(known, int)] = shares
    return widened


def setfit(folder, encoder, seed, train, dev, scored):
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(encoder)
    model.model_body.max_seq_length = TOKENS
    sizes = np.bincount(train.labels)
    alike, unlike = (sizes * (sizes + 1) // 2).sum(), (sizes.sum() ** 2 - (sizes**2).sum()) // 2
    usual_steps = 2 * max(alike, unlike) / 16
    most_steps = SETFIT_STEPS if usual_steps > SETFIT_STEPS else -1
    arguments = TrainingArguments(output_dir=str(folder), seed=seed, max_steps=most_steps)
    dataset = Dataset.from_dict({"text": train.texts, "label": train.labels})
    Trainer(model=model, args=arguments, train_dataset=dataset).train()
    model.save_pretrained(folder / "model")
    shares = model.predict_proba(scored.texts, as_numpy=True)
    return in_all_classes(shares, model.model_head.classes_, train)


def fine_tuned(folder, encoder, seed, train, dev, labels_of, loss=None, **settings):
    """Train with the Trainer, and return a function from a part to its logits."""
    from datasets import Dataset
    from transformers import (
        AutoModelForSequenceClassification,
        AutoTokenizer,
        Trainer,
        TrainingArguments,
        set_seed,
    )

    set_seed(seed)
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    classes = train.soft.shape[1]
    model = AutoModelForSequenceClassification.from_pretrained(encoder, num_labels=classes)

    def dataset(part):
        tokens = tokenizer(part.texts, truncation=True, max_length=TOKENS)
        return Dataset.from_dict({**tokens, "labels": labels_of(part)})

    trainer = Trainer(
        model,
        TrainingArguments(output_dir=str(folder), seed=seed, **settings),
        train_dataset=dataset(train),
        eval_dataset=dataset(dev),
        processing_class=tokenizer,
        compute_loss_func=loss,
    )
    trainer.train()
    trainer.save_model(folder / "model")
    return lambda part: trainer.predict(dataset(part)).predictions


def trainer(folder, encoder, seed, train, dev, scored):
    logits_of = fine_tuned(folder, encoder, seed, train, dev, lambda part: part.labels)
    return softmax(logits_of(scored), 1)


def soft_trainer(folder, encoder, seed, train, dev, scored):
    """As a careful user would: soft labels, the best epoch on dev, and a temperature."""
    from torch.nn.functional import cross_entropy

    logits_of = fine_tuned(
        folder,
        encoder,
        seed,
        train,
        dev,
        labels_of=lambda part: part.soft.tolist(),
        loss=lambda outputs, labels, **_: cross_entropy(outputs.logits, labels),
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
    )
    dev_logits = logits_of(dev)

    def dev_ce(temperature):
        return -(dev.soft * log_softmax(dev_logits / temperature, 1)).sum(1).mean()

    temperature = minimize_scalar(dev_ce, bounds=(0.2, 5), method="bounded").x
    return softmax(logits_of(scored) / temperature, 1)


def model2vec(folder, encoder, seed, train, dev, scored):
    from model2vec.train import StaticModelForClassification

    model = StaticModelForClassification.from_pretrained(encoder)
    is_known = np.isin(dev.labels, train.labels)
    dev_texts = np.array(dev.texts, object)[is_known].tolist()
    dev_labels = np.array(dev.labels)[is_known].tolist()
    model.fit(train.texts, train.labels, X_val=dev_texts, y_val=dev_labels, random_seed=seed)
    model.to_pipeline().save_pretrained(str(folder / "model"))
    return in_all_classes(model.predict_proba(scored.texts), model.classes, train)


def main(tool: str, folder: Path, encoder: str, seed: int) -> None:
    if tool == "distil":
        from model2vec.distill import distill

        distill(encoder).save_pretrained(folder)
        return
    parts = [read(folder / f"{name}.csv") for name in ("train", "dev", "scored")]
    tools = {each.__name__: each for each in (setfit, trainer, soft_trainer, model2vec)}
    np.save(folder / "shares.npy", tools[tool](folder, encoder, seed, *parts))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
