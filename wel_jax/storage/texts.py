"""A run's texts, as the program needs them. `items.csv` is for people, who may edit it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wel_jax.annotations import Annotations, Text
from wel_jax.data.splits import SPLITS
from wel_jax.errors import WelError
from wel_jax.runtime.files import FORMAT, read_versioned, write_json
from wel_jax.storage import migrate
from wel_jax.storage.names import TEXTS

_REMEDY = "Run the training command again, without --overwrite: it rewrites it and trains nothing."


class RunTexts(NamedTuple):
    """The texts of each split of a run, by their items' ids."""

    train: dict[str, Text]
    dev: dict[str, Text]
    test: dict[str, Text]
    machine_only: Sequence[Text] = ()
    """The texts that it learned from machines' labels alone. People may still label them."""

    @classmethod
    def of(cls, data: Annotations) -> "RunTexts":
        """Return the texts of data that was split."""
        parts = [data.part(split) for split in SPLITS]
        train, dev, test = (dict(zip(part.ids, part.texts)) for part in parts)
        return cls(train, dev, test, list(data.machine_only.texts) if data.machine_only else [])

    @property
    def learned(self) -> list[Text]:
        """The texts that trained or tuned the model."""
        return [*self.train.values(), *self.dev.values(), *self.machine_only]

    def save(self, path: Path) -> None:
        """Write them as a JSON file."""
        write_json(path, {"format": FORMAT, **self._asdict()})

    @classmethod
    def load(cls, run: Path, fields: int) -> "RunTexts | None":
        """Read the texts in a run's folder. Return None if it has none, as with a shipped model.

        Args:
            run: The folder.
            fields: How many fields a text has.
        """
        if not (run / TEXTS).exists():
            by_split = migrate.texts_from_items_table(run, fields)
            if by_split is None:
                return None
            return cls(by_split["train"], by_split["dev"], by_split["test"])
        saved = read_versioned(run / TEXTS, _REMEDY)
        try:
            train, dev, test = (
                {key: tuple(text) for key, text in saved[name].items()} for name in SPLITS
            )
            machine_only = [tuple(text) for text in saved.get("machine_only", ())]
        except (AttributeError, KeyError, TypeError) as error:
            raise WelError(f"{run / TEXTS} is damaged. {_REMEDY}") from error
        return cls(train, dev, test, machine_only)
