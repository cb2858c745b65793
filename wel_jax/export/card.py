"""The exported model's `README.md`. It quotes no text and names no annotator."""

from collections.abc import Sequence
from typing import Any

from wel_jax.config.groups import TextPlan
from wel_jax.ensemble.manifest import Manifest
from wel_jax.errors import listing
from wel_jax.models.text import is_joined
from wel_jax.report.escape import markdown
from wel_jax.report.tables import Table, as_markdown

_HEAD = """---
library_name: transformers
pipeline_tag: text-classification
---

# How people would label a text

One small encoder, distilled by wel-jax from an ensemble that learned from several annotators. It
started from {origin}.

## Use

`model.safetensors` is for transformers. `model.onnx` is the same model, and `model_int8.onnx` a
smaller and faster one. They take `input_ids`, `attention_mask` and `token_type_ids` from
`tokenizer.json`, as int64, and give `logits`.

- **In:** {takes}, with no cleaning. Past {length} tokens, {end} is cut. With
  transformers, pass `truncation=True`.
- **Out:** {gives}.
- **The label** {label}.

"""
_LIMITS = """## Limits

- It predicts the crowd that labelled its data, with their biases, and not one of them or the truth.
- The scores hold for texts like those that it was trained on. Check it on yours.
- The int8 model's shares can move slightly with the other texts in a batch. It was scored one text
  at a time.
- No training text is in these files, but a fine-tuned model may remember some of what it saw.
- The licences of that data and of the encoder that it started from apply.
"""


def model_card(run: Manifest, text: TextPlan, origin: str, scores: Sequence[Table]) -> str:
    """The card, with these tables of scores."""
    fields, joined = markdown(listing(run.fields)), is_joined(run.fields, text)
    takes = f"a pair of texts ({fields})" if len(run.fields) == 2 else "a text"
    if joined or (text.join == "last" and run.fields[1:]):
        takes = (
            f"one text: {'these joined by spaces' if joined else 'the last of these'} ({fields})"
        )
    if run.multi_label:
        gives = "each logit's sigmoid is the share of people who would tick that class"
        label = "has each class whose share reaches its threshold below, or else one half"
    else:
        gives = "the logits' softmax is the share of people who would choose each class"
        label = "is the likeliest class"
        for name, at in run.thresholds:
            label = (
                f"is the likeliest of {markdown(name)} where their shares add up to {at:.4f} or"
                " more, and otherwise the likeliest other class. `pipeline` knows no threshold"
            )
    end = "the start" if joined else "the longer side" if takes.startswith("a pair") else "the end"
    head = _HEAD.format(
        origin=markdown(origin),
        takes=takes,
        end=end,
        length=text.max_length,
        gives=gives,
        label=label,
    )
    columns: dict[str, Any] = {
        "logit": range(len(run.classes)),
        "class": run.classes,
        "value": run.values,
    }
    if run.multi_label and run.thresholds:
        columns["threshold"] = [*map(dict(run.thresholds).get, run.classes)]
    filled = {name: column for name, column in columns.items() if column}
    classes = Table([*filled], [*zip(*filled.values())], "Classes")
    return head + "\n".join([*map(as_markdown, [classes, *scores]), _LIMITS])
