"""The exported model's `README.md`. It quotes no text and names no annotator."""

from collections.abc import Sequence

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
{acceptance}
"""
_LIMITS = """## Limits

- It predicts the crowd that labelled its data, with their biases, and not one of them or the truth.
- The scores hold for texts like those that it was trained on. Check it on yours.
- The int8 model's shares can move slightly with the other texts in a batch. It was scored one text
  at a time.
- No training text is in these files, but a fine-tuned model may remember some of what it saw.
- The licences of that data and of the encoder that it started from apply.
"""


def model_card(model: Manifest, text: TextPlan, origin: str, scores: Sequence[Table]) -> str:
    """Return an exported model's card, in Markdown.

    Args:
        model: Its classes, its fields and its thresholds.
        text: How it reads a text.
        origin: The encoder that it started from, in words.
        scores: The tables of its scores.
    """
    takes, end = _describe_input(model.fields, text)
    gives, label = _describe_output(model)
    head = _HEAD.format(
        origin=markdown(origin),
        takes=takes,
        end=end,
        length=text.max_length,
        gives=gives,
        label=label,
        acceptance=_describe_acceptance(model),
    )
    tables = [as_markdown(table) for table in (_classes_table(model), *scores)]
    return head + "\n".join([*tables, _LIMITS])


def _describe_input(fields: tuple[str, ...], text: TextPlan) -> tuple[str, str]:
    """Return two phrases: what the model takes, and which part of a long input is cut."""
    names = markdown(listing(fields))
    if is_joined(fields, text):
        return f"one text: these joined by spaces ({names})", "the start"
    if len(fields) == 1:
        return "a text", "the end"
    if text.join == "last":
        return f"one text: the last of these ({names})", "the end"
    return f"a pair of texts ({names})", "the longer side"


def _describe_output(model: Manifest) -> tuple[str, str]:
    """Return two phrases: what the model's logits mean, and how its label follows from them."""
    if model.task.multi_label:
        return (
            "each logit's sigmoid is the share of people who would tick that class",
            "has each class whose share reaches its threshold below, or else one half",
        )
    gives = "the logits' softmax is the share of people who would choose each class"
    if not model.thresholds:
        return gives, "is the likeliest class"
    (threshold,) = model.thresholds
    label = (
        f"is the likeliest of {markdown(threshold.label)} where their shares add up to"
        f" {threshold.at:.4f} or more, and otherwise the likeliest other class. `pipeline` knows no"
        " threshold"
    )
    return gives, label


def _describe_acceptance(model: Manifest) -> str:
    """Return the line of the card on which labels need no review, or "" with no such rule."""
    if not model.acceptance:
        return ""
    at, error, confidence = model.acceptance
    return (
        f"- **Accept it** without review if its probability is {at:.4f} or more. With a confidence"
        f" of {confidence:g}, at most {error:g} of those labels are wrong, on texts like dev's.\n"
    )


def _classes_table(model: Manifest) -> Table:
    """Return a row for each logit, with its class, and any place on a scale or threshold."""
    columns: dict[str, Sequence[object]] = {
        "logit": range(len(model.classes)),
        "class": model.classes,
    }
    if model.values:
        columns["value"] = model.values
    if model.task.multi_label and model.thresholds:
        thresholds = dict(model.thresholds)
        columns["threshold"] = [thresholds.get(name) for name in model.classes]
    return Table(list(columns), list(zip(*columns.values())), title="Classes")
