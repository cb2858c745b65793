"""The commands and their flags."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from wel_jax.errors import WelError, closest, listing

COMMANDS = {
    "run": "train, stack, search, score and save (the default)",
    "predict": "predict how people would label new texts",
    "evaluate": "score a saved run on new annotations",
    "compare": "put saved runs side by side, and say if they differ",
    "export": "distil a saved run into one small model, for ONNX and transformers",
    "inspect": "say how annotation files are read, and audit the annotators",
    "consensus": "infer each item's right answer, and the votes to doubt",
    "search": "find a stack's weights for one setting",
    "sweep": "search a whole grid of settings",
    "study": "write the tables of the Weak Ensemble Learning paper",
    "tune": "search the encoder's hyperparameters",
    "baselines": "rank the annotators, and run the scikit-learn grid",
}

# Each is also the config key data.<name>, and a keyword of read_annotations.
COLUMNS: dict[str, tuple[str, bool, str]] = {
    "text": ("COL", True, "the text; repeat it for a pair or a dialogue"),
    "item": ("COL", True, "the item's id; repeat it for a compound key"),
    "annotator": ("COL", False, "who judged"),
    "label": ("COL", True, "the label or an export's question; repeated, a column per annotator"),
    "counts": ("COL", True, "votes or one-hot marks; repeat it, once per class"),
    "multi_label": ("", False, "a judgement is a set of classes"),
    "empty": ("RULE", False, "with --multi-label, an empty cell ticks `nothing`, or is `missing`"),
    "also": ("COL", True, "another question on the same texts, used in training only"),
    "split": ("COL", False, "the column that says train, dev or test"),
    "group": ("COL", False, "items that share this stay in one split"),
    "exclude": ("NAME", True, "leave out this annotator"),
    "drop": ("LABEL", True, "leave out judgements with this label"),
    "merge": ("OLD=NEW", True, "rename a label, perhaps to another that exists"),
    "order": ("A,B,C", True, "the classes from low to high; or `numeric`, or `none`"),
    "repeats": ("RULE", False, "keep, first or last, of one annotator's judgements of an item"),
    "encoding": ("NAME", False, "of text files, if not Unicode or Windows-1252"),
}
_MOST_SEEDS = 1000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise WelError(f"{message}. See `{self.prog} --help`.")


class _Once(argparse.Action):
    def __call__(self, parser: Any, args: Any, value: Any, flag: str | None = None) -> None:
        if getattr(args, self.dest) is not None:
            parser.error(f"{flag} is given twice. Give it once, with commas between its names")
        setattr(args, self.dest, value)


def _count(word: str) -> int:
    if not (word.isascii() and word.isdigit() and 1 <= int(word) <= _MOST_SEEDS):
        raise argparse.ArgumentTypeError(
            f'give a whole number from 1 to {_MOST_SEEDS}, not "{word}"'
        )
    return int(word)


def _add_columns(parser: argparse.ArgumentParser, names: Sequence[str] = tuple(COLUMNS)) -> None:
    group = parser.add_argument_group("reading", "What is safe to infer may be left out.")
    for name in names:
        metavar, repeats, meaning = COLUMNS[name]
        how: dict[str, Any] = {"metavar": metavar, "action": "append" if repeats else "store"}
        how = how if metavar else {"action": "store_true", "default": None}
        group.add_argument(_flag(name), help=meaning, **how)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-') if name in (*COLUMNS, 'no_text') else name}"


def _add_job(parser: argparse.ArgumentParser) -> None:
    files: dict[str, Any] = {"metavar": "FILE", "nargs": "+", "action": "extend"}
    parser.add_argument("--data", **files, help="your annotation files")
    parser.add_argument("--dev", **files, help="separate files for the dev split")
    parser.add_argument("--test", **files, help="separate files for the test split")
    parser.add_argument("--workdir", type=Path, metavar="DIR", help="default: under checkpoints/")
    parser.add_argument("--overwrite", action="store_true", help="replace the work in the folder")
    _add_columns(parser)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="a table, lines of text, or - for stdin"
    )
    meaning = (
        ".csv, .tsv, .jsonl or .parquet; for Le-Wi-Di NAME_results.tsv, NAME_test_soft.tsv or"
        " NAME_test_pe.tsv; default: stdout"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help=meaning)
    meaning = "predict each row for the annotator that this column names"
    parser.add_argument("--annotator", metavar="COL", help=meaning)
    meaning = "predict the shares in a group of annotators: A,B or TRAIT=VALUE"
    parser.add_argument("--panel", metavar="WHO", action=_Once, help=meaning)
    meaning = "pick N varied texts that the model is unsure of; --out NAME.json suits Label Studio"
    parser.add_argument("--next", type=int, metavar="N", help=meaning)
    parser.add_argument("--profiles", metavar="FILE", help="the traits of new annotators")
    meaning = "ce: calibrated shares (the default); md, wasserstein: sharpened for that distance"
    parser.add_argument("--readout", choices=("ce", "md", "wasserstein"), help=meaning)
    meaning = "float32 (the default), bfloat16, or auto: bfloat16 where that is faster"
    parser.add_argument("--precision", default="float32", help=meaning)
    _add_columns(parser, ("text", "item", "encoding"))


def _add_export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT", help="a new folder")
    files: dict[str, Any] = {"type": Path, "metavar": "FILE", "nargs": "+", "action": "extend"}
    parser.add_argument("--texts", **files, help="unlabelled texts to distil on too")
    meaning = "what the student starts from; default: the run's own small encoder, or a MiniLM"
    parser.add_argument("--encoder", metavar="NAME", default="", help=meaning)
    _add_columns(parser, ("text", "encoding"))


def _add_consensus(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It suits a question with a right answer. On an opinion, a minority is not wrong."
    )
    meaning = "write labels.csv, suspects.csv, the audit and their page here"
    parser.add_argument("--workdir", type=Path, metavar="DIR", required=True, help=meaning)
    parser.add_argument(
        "--gold", metavar="FILE", help="known answers: a label, with an id or a text"
    )
    meaning = "use this encoder's vectors beside character n-grams, or `auto`"
    parser.add_argument("--encoder", metavar="NAME", default="", help=meaning)
    parser.add_argument("--no-text", action="store_true", help="let the votes alone decide")


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    top = _Parser("wel", description="Text classifiers that learn from annotators who disagree.")
    top.epilog = "Try `wel run --config demo`. `wel COMMAND --help` has a command's flags."
    commands, sub = top.add_subparsers(dest="command", metavar="COMMAND"), dict[str, Any]()
    for name, meaning in COMMANDS.items():
        sub[name] = commands.add_parser(name, help=meaning, description=meaning, allow_abbrev=False)
    for name in ("run", "sweep", "study", "tune", "baselines", "search"):
        sub[name].add_argument("--config", metavar="C", help="a file or a name: hsbrexit:fast")
        sub[name].epilog = "Override any key in configs/base.py as --config.a.b=VALUE."
        if name != "search":
            _add_job(sub[name])
    for name in ("predict", "evaluate", "export"):
        sub[name].add_argument("folder", type=Path, metavar="DIR", help="a saved run")
    for name in ("evaluate", "inspect", "consensus"):
        sub[name].add_argument("files", nargs="+", metavar="FILE", help="annotation files")
    for name in ("evaluate", "inspect", "consensus", "compare"):
        _add_columns(sub[name], [x for x in COLUMNS if x != "also" or name == "inspect"])
    for name in ("evaluate", "inspect", "search", "compare"):
        sub[name].add_argument("--json", action="store_true", help="print JSON")
    for name in ("run", "inspect", "consensus"):
        meaning = "what is known of the annotators, a row for each"
        sub[name].add_argument("--profiles", metavar="FILE", help=meaning)
        meaning = "a column of the profiles to use, or with none, of the annotations; repeatable"
        sub[name].add_argument("--trait", metavar="COL", action="append", help=meaning)
    for name in ("run", "study"):
        meaning = "train this many seeds on one split, and give their mean and spread"
        sub[name].add_argument("--seeds", type=_count, metavar="N", help=meaning)
    _add_predict(sub["predict"])
    _add_export(sub["export"])
    _add_consensus(sub["consensus"])
    meaning = "write the tables here, as LaTeX, CSV and Markdown"
    sub["compare"].add_argument("--workdir", type=Path, metavar="DIR", help=meaning)
    meaning = "what the tables call a run; repeat it, once for each"
    sub["compare"].add_argument("--name", action="append", help=meaning)
    meaning = "saved runs, of one seed or several; each is compared with the first"
    sub["compare"].add_argument("folders", type=Path, nargs="+", metavar="DIR", help=meaning)
    meaning = "annotations to score them on; default: the test items that they share"
    sub["compare"].add_argument("--data", nargs="+", action="extend", metavar="FILE", help=meaning)
    sub["inspect"].add_argument("--workdir", type=Path, metavar="DIR", help="write the audit here")
    sub["search"].add_argument("stack", type=Path, metavar="STACK", help="a stack.npz")
    sub["sweep"].add_argument("stack", type=Path, nargs="?", help="default: the config's run's")
    return top, sub


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The command and its flags. `overrides` has the `--config.KEY` ones."""
    top, sub = _parsers()
    if not argv or argv[0] in ("-h", "--help"):
        top.print_help()
        sys.exit(0)
    command, *rest = ["run", *argv] if argv[0].startswith("-") else argv
    if command not in sub:
        raise WelError(
            f'there is no command "{command}". There are {listing(sub)}.{closest(command, sub)}'
        )
    flags, overrides = _split_overrides(rest)
    args, unknown = sub[command].parse_known_args(flags)
    if overrides and "config" not in args:
        unknown.append(f"--config.{next(iter(overrides))}")
    if unknown:
        known = [*map(_flag, vars(args))]
        hint = closest(unknown[0].partition("=")[0], known) or f" See `wel {command} --help`."
        raise WelError(f"wel {command} does not take {unknown[0]}.{hint}")
    args.command, args.overrides = command, overrides
    return args


def _split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    flags, overrides, words = [], {}, list(argv)
    while words:
        word = words.pop(0)
        if not word.startswith("--config."):
            flags.append(word)
            continue
        key, equals, value = word.removeprefix("--config.").partition("=")
        if not equals:
            value = words.pop(0) if words and not words[0].startswith("--") else "True"
        overrides[key] = value
    return flags, overrides


def reading(args: argparse.Namespace) -> dict[str, Any]:
    """The reading flags that were given."""
    return {name: value for name in COLUMNS if (value := getattr(args, name, None)) is not None}


def as_flags(values: Mapping[str, Any]) -> list[str]:
    """Values by flag as `--flag=value` words, with one for each entry of a list or a dict."""
    pairs = {
        k: [f"{a}={b}" for a, b in v.items()] for k, v in values.items() if isinstance(v, dict)
    }
    listed = {k: v if isinstance(v, list) else [v] for k, v in {**values, **pairs}.items()}
    given = [(_flag(name), x) for name in listed for x in listed[name] if x is not None]
    return [flag if value is True else f"{flag}={value}" for flag, value in given]
