"""A run's texts, as the program needs them. `items.csv` is for people, who may edit it."""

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

    @classmethod
    def of(cls, data: Annotations) -> "RunTexts":
        """Return the texts of data that was split."""
        parts = [data.part(split) for split in SPLITS]
        return cls(*(dict(zip(part.ids, part.texts)) for part in parts))

    @property
    def learned(self) -> list[Text]:
        """The texts that trained or tuned the model."""
        return [*self.train.values(), *self.dev.values()]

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
            return None if by_split is None else cls(**by_split)
        saved = read_versioned(run / TEXTS, _REMEDY)
        try:
            parts = [{key: tuple(text) for key, text in saved[name].items()} for name in SPLITS]
        except (AttributeError, KeyError, TypeError) as error:
            raise WelError(f"{run / TEXTS} is damaged. {_REMEDY}") from error
        return cls(*parts)
