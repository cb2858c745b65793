"""Predicting a file's rows a piece at a time, and saying at the end what stood out."""

import dataclasses
import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wel_jax.data.inputs import Inputs, read_inputs
from wel_jax.data.machine_classes import answers_of
from wel_jax.ensemble.audience import Audience, strangers, warn_of_strangers
from wel_jax.ensemble.machine_inputs import read_machine_labels
from wel_jax.ensemble.model import Ensemble, count_cut, log_cut, people_of
from wel_jax.ensemble.new_texts import count_gaps
from wel_jax.errors import WelError
from wel_jax.questions import in_one_cell
from wel_jax.report.explanations import ROWS_ON_PAGE, ExplainedRow
from wel_jax.report.predictions import ACCEPT, Predicted, Request, predict_rows
from wel_jax.report.row_files import Columns

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_NOTICES = 30
_MANY_UNFAMILIAR = 0.05
_FEWEST_FOR_A_WARNING = 10


@dataclasses.dataclass
class Tally:
    """What is counted and kept of the rows that have been predicted so far."""

    rows: int = 0
    cut: int = 0
    with_machine: int = 0
    unfamiliar: int = 0
    accepted: int = 0
    gaps: Counter[str] = dataclasses.field(default_factory=Counter)
    unknown_annotators: Counter[str] = dataclasses.field(default_factory=Counter)
    explained: list[ExplainedRow] = dataclasses.field(default_factory=list)
    """The first rows, for the page of explanations."""

    def add(self, model: Ensemble, inputs: Inputs, predicted: Predicted) -> None:
        """Count some more rows."""
        columns = predicted.columns
        marks = columns["unfamiliar"] if model._familiarity else [False] * len(inputs.texts)
        numbers = [str(self.rows + row + 1) for row in range(len(inputs.texts))]
        names = next(iter(inputs.ids.values()), numbers)
        room = ROWS_ON_PAGE - len(self.explained)
        for row, explanations in enumerate(predicted.explanations[:room]):
            label = in_one_cell(columns["label"][row])
            shown = ExplainedRow(names[row], inputs.texts[row], label, marks[row], explanations)
            self.explained.append(shown)
        self.rows += len(inputs.texts)
        self.cut += count_cut(model, inputs.texts)
        self.gaps += count_gaps(inputs.texts, model.fields)
        self.unfamiliar += sum(marks)
        if model._manifest.acceptance:
            self.accepted += columns["action"].count(ACCEPT)


def predict_pieces(
    model: Ensemble,
    source: Any,
    flags: Mapping[str, Any],
    request: Request,
    tally: Tally,
    panel: Audience | None = None,
    for_own_annotators: bool = False,
) -> Iterator[Columns]:
    """Yield the columns of each piece of a file or a table, and at the end log the tally.

    Args:
        model: The model.
        source: The texts, as `read_inputs` takes them.
        flags: The keywords of `read_inputs`, with any `machine` and `confidence`.
        request: What to give for each row.
        tally: Where the rows are counted.
        panel: The annotators to predict every row for, if any.
        for_own_annotators: Whether to predict each row for the annotators that it names, if any.
    """
    flags = dict(flags)
    machines, confidence = flags.pop("machine", ()), flags.pop("confidence", ())
    last_notice = time.monotonic()
    for inputs in read_inputs(source, model.fields, **flags):
        assert inputs.table is not None
        labels = read_machine_labels(inputs.table, model._manifest, machines, confidence)
        if labels:
            tally.with_machine += int((answers_of(labels, model.task)[..., 0] >= 0).any(1).sum())
        audience = panel
        if for_own_annotators and inputs.people:
            audience = Audience.of_rows(people_of(model), inputs.people)
            tally.unknown_annotators.update(strangers(audience, inputs.people))
        elif request.per_annotator:
            raise WelError("this submission needs each item's annotators. Pass --annotator COL.")
        predicted = predict_rows(model, inputs, request, audience, labels)
        tally.add(model, inputs, predicted)
        yield predicted.columns
        if time.monotonic() - last_notice > _SECONDS_BETWEEN_NOTICES:
            last_notice = time.monotonic()
            log.info("%s rows so far.", f"{tally.rows:,}")
    _log_tally(model, tally, machines)


def _log_tally(model: Ensemble, tally: Tally, machines: Sequence[str]) -> None:
    """Log the incomplete, cut, unfamiliar and accepted texts, and the unknown annotators."""

    def of_all(count: int) -> str:
        return f"{count:,} of {tally.rows:,} ({count / max(tally.rows, 1):.1%})"

    for message, count in tally.gaps.items():
        log.warning(message, count)
    if machines:
        message = "Rows with a machine's label: %s of %s. The texts alone decide any others."
        log.info(message, f"{tally.with_machine:,}", f"{tally.rows:,}")
    warn_of_strangers(tally.unknown_annotators)
    log_cut(model, tally.cut, tally.rows)
    if model._familiarity is None:
        log.info(
            "This model is an earlier release's, and cannot mark unfamiliar texts. Its training"
            " command adds that, and trains no member."
        )
    elif tally.unfamiliar >= max(_MANY_UNFAMILIAR * tally.rows, _FEWEST_FOR_A_WARNING):
        log.warning(
            "texts marked unfamiliar: %s, where about 1%% is usual. The run's scores and promises"
            " may not hold for this file.",
            of_all(tally.unfamiliar),
        )
    else:
        log.info("Texts marked unfamiliar: %s.", of_all(tally.unfamiliar))
    if model._manifest.acceptance:
        log.info("Accepted without review: %s.", of_all(tally.accepted))
