"""The commands, and the arguments that each takes."""

import argparse
import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from wel_jax.cli.reading_flags import READING_FLAGS, add_reading_flags
from wel_jax.cli.shared_flags import (
    add_annotation_files,
    add_config_flag,
    add_experiment_flags,
    add_file_list_flag,
    add_json_flag,
    add_metrics_flag,
    add_profile_flags,
    add_saved_run,
    add_seeds_flag,
)

_READING_FLAGS_WITHOUT_ALSO = [name for name in READING_FLAGS if name != "also"]


class _StoreOnce(argparse.Action):
    """An action for a flag that must not be repeated, since only the last would count."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        args: argparse.Namespace,
        value: object,
        flag: str | None = None,
    ) -> None:
        """Store the flag's value, or refuse it if the flag already has one."""
        if getattr(args, self.dest) is not None:
            remedy = ", with commas between its names" if self.dest == "panel" else ""
            parser.error(f"{flag} is given twice. Give it once{remedy}")
        setattr(args, self.dest, value)


def _parse_sample_size(word: str) -> int:
    """Return the value of `--sample` as a number, or refuse it."""
    if not (word.isascii() and word.isdigit() and int(word)):
        raise argparse.ArgumentTypeError(f'give a whole number from 1 up, not "{word}"')
    return int(word)


def _parse_share(word: str) -> float:
    """Return a flag's value as a number from 0 to under 1, or refuse it."""
    with contextlib.suppress(ValueError):
        if 0 <= float(word) < 1:
            return float(word)
    raise argparse.ArgumentTypeError(f'give a share from 0 to under 1, such as 0.1, not "{word}"')


def _add_run_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel run`."""
    add_experiment_flags(parser)
    add_profile_flags(parser)
    add_seeds_flag(parser)


def _add_predict_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel predict`."""
    add_saved_run(parser)
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="the texts: a table, a file with one text per line, or - for standard input",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="write to this .csv, .tsv, .jsonl or .parquet file (default: standard output); the"
        " names NAME_results.tsv, NAME_test_soft.tsv and NAME_test_pe.tsv give Le-Wi-Di's formats",
    )
    parser.add_argument(
        "--annotator",
        metavar="COL",
        help="predict each row for the annotator that this column names",
    )
    parser.add_argument(
        "--panel",
        metavar="WHO",
        action=_StoreOnce,
        help="predict how a group of annotators would split, given by their names as A,B or by a"
        " trait as TRAIT=VALUE",
    )
    parser.add_argument(
        "--next",
        type=int,
        metavar="N",
        help="pick N texts to label next, most of them varied ones that the model is unsure of;"
        " with --out NAME.json they are written as Label Studio tasks",
    )
    parser.add_argument(
        "--random",
        type=_parse_share,
        metavar="SHARE",
        help="the share of --next that is a random sample (default: 0.25)",
    )
    parser.add_argument(
        "--keep",
        metavar="COL",
        action="append",
        help="copy this column to the output; repeatable, and `*` stands for any letters",
    )
    parser.add_argument(
        "--explain",
        action="store_true",
        help="add the words that moved each prediction; with --out NAME.csv, NAME.html shows them"
        " in their texts",
    )
    add_json_flag(parser)
    parser.add_argument(
        "--profiles", metavar="FILE", help="a table of the traits of annotators new to the model"
    )
    parser.add_argument(
        "--readout",
        choices=("ce", "md", "wasserstein"),
        help="`ce` (the default) gives calibrated shares; `md` and `wasserstein` give shares"
        " sharpened for the Manhattan or the Wasserstein distance",
    )
    parser.add_argument(
        "--precision",
        default="float32",
        help="the number format: float32 (the default), bfloat16, or auto to use bfloat16 where it"
        " is faster",
    )
    parser.add_argument(
        "--machine",
        metavar="NAME",
        action="append",
        help="also use this machine's labels, from the column of its name, or given as NAME=COL",
    )
    add_reading_flags(parser, ["text", "item", "confidence", "encoding"])


def _add_evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel evaluate`."""
    add_saved_run(parser)
    add_annotation_files(parser)
    add_reading_flags(parser, _READING_FLAGS_WITHOUT_ALSO)
    add_json_flag(parser)
    add_metrics_flag(parser)
    parser.add_argument(
        "--by",
        metavar="COL",
        action="append",
        help="also score each value of this column, and name those that are clearly worse;"
        " repeatable",
    )


def _add_estimate_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel estimate`."""
    parser.add_argument(
        "pool", type=Path, metavar="POOL", help="a table of all the items, with a row for each"
    )
    add_file_list_flag(parser, "--labels", "people's labels of a random sample of the pool")
    parser.add_argument(
        "--run", type=Path, metavar="DIR", help="narrow the intervals with this run's predictions"
    )
    parser.add_argument(
        "--by",
        metavar="COL",
        action=_StoreOnce,
        help="also estimate for each value of this column of the pool",
    )
    parser.add_argument(
        "--share",
        choices=("votes", "majority"),
        help="estimate each class's share of people's votes (the default), or of the items by"
        " their majority",
    )
    parser.add_argument(
        "--workdir", type=Path, metavar="DIR", help="write the table and its plot to this folder"
    )
    add_json_flag(parser)
    parser.add_argument(
        "--draw",
        type=int,
        metavar="N",
        help="draw N items to label, or N from each group of --by; any in --labels are skipped",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="the file for --draw: a .json of Label Studio tasks, or a table with a blank label",
    )
    parser.add_argument("--seed", type=int, metavar="N", help="the seed of --draw (default: 0)")
    parser.add_argument(
        "--keep",
        metavar="COL",
        action="append",
        help="copy this column of the pool to the drawn sample, as for evaluate --by; repeatable",
    )
    unused = ("also", "split", "group")
    add_reading_flags(parser, [name for name in READING_FLAGS if name not in unused])


def _add_compare_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel compare`."""
    parser.add_argument(
        "folders",
        type=Path,
        nargs="+",
        metavar="DIR",
        help="the folders of saved runs, of one seed or several; each is compared with the first",
    )
    add_reading_flags(parser, _READING_FLAGS_WITHOUT_ALSO)
    add_json_flag(parser)
    parser.add_argument(
        "--workdir",
        type=Path,
        metavar="DIR",
        help="write the tables to this folder, as LaTeX, CSV and Markdown",
    )
    add_metrics_flag(parser)
    parser.add_argument(
        "--name", action="append", help="a run's name in the tables; give it once for each run"
    )
    add_file_list_flag(
        parser,
        "--data",
        "annotation files to score the runs on (default: the test items that they share)",
    )


def _add_export_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel export`."""
    add_saved_run(parser)
    parser.add_argument("out", type=Path, metavar="OUT", help="a new folder for the small model")
    parser.add_argument(
        "--texts",
        type=Path,
        metavar="FILE",
        nargs="+",
        action="extend",
        help="files of further, unlabelled texts to distil on",
    )
    parser.add_argument(
        "--encoder",
        metavar="NAME",
        default="",
        help="the encoder that the small model starts from (default: the run's own if that is"
        " small, or else a MiniLM)",
    )
    add_reading_flags(parser, ["text", "encoding"])


def _add_inspect_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel inspect`."""
    add_annotation_files(parser)
    add_reading_flags(parser, READING_FLAGS)
    add_json_flag(parser)
    add_profile_flags(parser)
    parser.add_argument(
        "--workdir", type=Path, metavar="DIR", help="write the annotators' audit to this folder"
    )
    parser.add_argument(
        "--margin",
        type=_parse_share,
        metavar="E",
        help="how much more often than a machine a person may win, for the machine to stand in:"
        " 0.1 (the default) suits crowd workers, 0.15 skilled annotators and 0.2 experts",
    )


def _add_consensus_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel consensus`."""
    parser.epilog = (
        "Use it for a question that has a right answer. On a matter of opinion, a minority is not"
        " wrong."
    )
    add_annotation_files(parser)
    add_reading_flags(parser, _READING_FLAGS_WITHOUT_ALSO)
    add_profile_flags(parser)
    parser.add_argument(
        "--workdir",
        type=Path,
        metavar="DIR",
        required=True,
        help="write labels.csv, suspects.csv, the annotators' audit and a report to this folder",
    )
    parser.add_argument(
        "--gold",
        metavar="FILE",
        help="a table of known answers, where each row has a label and the item's id or text",
    )
    parser.add_argument(
        "--encoder",
        metavar="NAME",
        default="",
        help="represent the texts by this encoder's vectors as well as by character n-grams;"
        " `auto` chooses the encoder",
    )
    parser.add_argument(
        "--no-text", action="store_true", help="ignore the texts, and use only the votes"
    )


def _add_search_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel search`."""
    parser.add_argument(
        "stack", type=Path, metavar="STACK", help="a stack.npz file of the members' logits"
    )
    add_config_flag(parser)
    add_json_flag(parser)


def _add_sweep_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel sweep`."""
    parser.add_argument(
        "stack",
        type=Path,
        nargs="?",
        help="a stack.npz file of the members' logits (default: the one in the run's folder)",
    )
    parser.add_argument(
        "--over",
        metavar="KEY=A,B",
        action="append",
        help="train a run for each of these values of any config key; repeat it for a grid. Without"
        " it, the joint loss's coefficients are swept on members that are trained already",
    )
    parser.add_argument(
        "--sample",
        type=_parse_sample_size,
        metavar="N",
        help="try only N settings, drawn at random",
    )
    add_seeds_flag(parser)
    add_experiment_flags(parser)
    add_profile_flags(parser)


def _add_study_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel study`."""
    add_experiment_flags(parser)
    add_seeds_flag(parser)


def _add_tune_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel tune`."""
    add_experiment_flags(parser)


def _add_baselines_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `wel baselines`."""
    add_experiment_flags(parser)


class Command(NamedTuple):
    """What the parser needs of a command. Its code is `main` in the module of the same name."""

    summary: str
    add_arguments: Callable[[argparse.ArgumentParser], None]


COMMANDS = {
    "run": Command("train, score and save an ensemble (the default command)", _add_run_arguments),
    "predict": Command("predict how people would label new texts", _add_predict_arguments),
    "evaluate": Command("score a saved run on new annotations", _add_evaluate_arguments),
    "estimate": Command(
        "estimate how common each class is in a pool, from a labelled sample",
        _add_estimate_arguments,
    ),
    "compare": Command(
        "score saved runs side by side, and test whether they differ", _add_compare_arguments
    ),
    "export": Command(
        "distil a saved run into one small model, for ONNX and transformers", _add_export_arguments
    ),
    "inspect": Command(
        "show how annotation files are read, and audit the annotators", _add_inspect_arguments
    ),
    "consensus": Command(
        "infer each item's right answer, and list the doubtful votes", _add_consensus_arguments
    ),
    "search": Command(
        "find the weights of trained members for one setting of the loss", _add_search_arguments
    ),
    "sweep": Command(
        "train and compare a grid of settings, of any keys or of the joint loss",
        _add_sweep_arguments,
    ),
    "study": Command("write the tables of the Weak Ensemble Learning paper", _add_study_arguments),
    "tune": Command("search for the encoder's best hyperparameters", _add_tune_arguments),
    "baselines": Command(
        "rank the annotators, and score a grid of scikit-learn models", _add_baselines_arguments
    ),
}
