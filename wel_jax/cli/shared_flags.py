"""The flags that several commands share."""

import argparse
from pathlib import Path

from wel_jax.cli.reading_flags import READING_FLAGS, add_reading_flags

_MOST_SEEDS = 1000


def add_config_flag(parser: argparse.ArgumentParser) -> None:
    """Add `--config`. A command that has it also takes `--config.KEY=VALUE`."""
    parser.add_argument(
        "--config",
        metavar="CONFIG",
        help="a config file, or the name of a built-in one such as demo or hsbrexit:fast",
    )
    parser.epilog = "Override any key in configs/base.py as --config.a.b=VALUE."


def add_metrics_flag(parser: argparse.ArgumentParser) -> None:
    """Add `--config` to a command that scores saved runs."""
    parser.add_argument("--config", metavar="CONFIG", help="also report this config's metrics")
    parser.epilog = "Turn on a built-in metric as --config.metrics.js=True."


def add_experiment_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags of a command that works in a run's folder: its config, data and folder."""
    add_config_flag(parser)
    add_file_list_flag(parser, "--data", "your annotation files")
    add_file_list_flag(parser, "--dev", "separate annotation files for the dev split")
    add_file_list_flag(parser, "--test", "separate annotation files for the test split")
    parser.add_argument(
        "--workdir",
        type=Path,
        metavar="DIR",
        help="the folder for the results (default: a folder under checkpoints/)",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace the work that is already in the folder"
    )
    add_reading_flags(parser, READING_FLAGS)


def add_file_list_flag(parser: argparse.ArgumentParser, flag: str, help_text: str) -> None:
    """Add a flag that takes one or more files, and may be repeated."""
    parser.add_argument(flag, metavar="FILE", nargs="+", action="extend", help=help_text)


def add_saved_run(parser: argparse.ArgumentParser) -> None:
    """Add the positional argument that names a saved run."""
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder of a saved model")


def add_annotation_files(parser: argparse.ArgumentParser) -> None:
    """Add the positional argument that names one or more annotation files."""
    parser.add_argument("files", nargs="+", metavar="FILE", help="the annotation files")


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    """Add `--json`."""
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


def add_profile_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say where the annotators' traits are."""
    parser.add_argument(
        "--profiles",
        metavar="FILE",
        help="a table of the annotators' traits, such as age or region, with a row per annotator",
    )
    parser.add_argument(
        "--trait",
        metavar="COL",
        action="append",
        help="a trait to use: a column of the profiles, or without --profiles a column of the"
        " annotations; repeatable",
    )


def add_seeds_flag(parser: argparse.ArgumentParser) -> None:
    """Add `--seeds`."""
    parser.add_argument(
        "--seeds",
        type=_parse_seed_count,
        metavar="N",
        help="train with N seeds on the same split, and report the scores' mean and spread",
    )


def _parse_seed_count(word: str) -> int:
    """Return the value of `--seeds` as a number, or refuse it."""
    is_whole_number = word.isascii() and word.isdigit()
    if not is_whole_number or not 1 <= int(word) <= _MOST_SEEDS:
        raise argparse.ArgumentTypeError(
            f'give a whole number from 1 to {_MOST_SEEDS}, not "{word}"'
        )
    return int(word)
