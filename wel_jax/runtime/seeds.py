"""A folder of several seeds: a whole run in each of `seed0`, `seed1` and so on, and their list."""

from pathlib import Path

from wel_jax.errors import WelError
from wel_jax.runtime.files import read_versioned

SEEDS = "seeds.json"
_OF_A_RUN = ("run.json", "ensemble.json")


def seed_folder(folder: Path, seed: int) -> Path:
    """Where one seed's run is."""
    return folder / f"seed{seed}"


def begun(folder: Path) -> list[Path]:
    """The seeds' runs in a folder, finished or not."""
    found = (path.parent for path in folder.glob("seed[0-9]*/run.json"))
    return sorted(found, key=lambda path: (len(path.name), path.name))


def runs_in(folder: Path) -> list[Path]:
    """The run of each of a folder's seeds, or the folder itself if it is one run."""
    if not begun(folder) or (folder / "ensemble.json").exists():
        return [folder]
    remedy = "Run its `wel run --seeds` command again: that trains only what is missing."
    if not (folder / SEEDS).exists():
        raise WelError(f"the seeds in {folder} are not finished. {remedy}")
    seeds = read_versioned(folder / SEEDS, remedy).get("seeds")
    if not (isinstance(seeds, list) and seeds and all(isinstance(x, int) for x in seeds)):
        raise WelError(f"{folder / SEEDS} is damaged. {remedy}")
    return [seed_folder(folder, seed) for seed in seeds]


def check_one_run(folder: Path, remedy: str = "") -> None:
    """Refuse a folder of seeds where one run is wanted."""
    if (runs := begun(folder)) and not any((folder / name).exists() for name in _OF_A_RUN):
        remedy = remedy or f"Name one, as in {runs[0]}"
        raise WelError(f"{folder} holds a run for each of several seeds. {remedy}.")
