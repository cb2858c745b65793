"""Parsing a command line, with its overrides of the config."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from wel_jax.cli.commands import COMMANDS
from wel_jax.cli.reading_flags import READING_FLAGS
from wel_jax.errors import WelError, closest, listing

_OVERRIDE_PREFIX = "--config."


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are one-line messages like all others."""

    def error(self, message: str) -> NoReturn:
        """Raise a `WelError`, where argparse would print the usage and exit."""
        raise WelError(f"{message}. See `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. For `--help` or `--version`, print the answer and exit.

    Args:
        argv: The words after `wel`. If they begin with a flag, the command is `run`.

    Returns:
        The command's arguments, with its name as `command`, and the values of its `--config.KEY`
        flags by key as `overrides`.

    Raises:
        WelError: If there is no such command, or it does not take these arguments.
    """
    main_parser, command_parsers = build_parsers()
    if not argv or argv[0] in ("-h", "--help"):
        main_parser.print_help()
        sys.exit(0)
    if argv[0] == "--version":
        from wel_jax.cli.version import package_version  # Other commands need not load it.

        print(f"wel {package_version()}")
        sys.exit(0)

    if argv[0].startswith("-"):
        argv = ["run", *argv]
    command = argv[0]
    if command not in COMMANDS:
        hint = closest(command, COMMANDS)
        raise WelError(f'there is no command "{command}". There are {listing(COMMANDS)}.{hint}')

    words, overrides = _split_overrides(argv[1:])
    args, unknown_words = command_parsers[command].parse_known_args(words)
    if "config" not in args:
        unknown_words += [_OVERRIDE_PREFIX + key for key in overrides]
    if unknown_words:
        _refuse_unknown_word(unknown_words[0], command, args)
    args.command = command
    args.overrides = overrides
    return args


def build_parsers() -> tuple[_Parser, dict[str, _Parser]]:
    """Return the parser that prints `wel --help`, and each command's own parser by name."""
    main_parser = _Parser(
        "wel",
        description="Text classifiers that learn from annotators who disagree.",
        epilog="Try `wel run --config demo`. `wel COMMAND --help` lists a command's flags.",
    )
    main_parser.add_argument("--version", action="store_true", help="show the version and exit")
    subparsers = main_parser.add_subparsers(dest="command", metavar="COMMAND")
    command_parsers = {}
    for name, command in COMMANDS.items():
        parser = subparsers.add_parser(
            name, help=command.summary, description=command.summary, allow_abbrev=False
        )
        command.add_arguments(parser)
        command_parsers[name] = parser
    return main_parser, command_parsers


def _split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Take the `--config.KEY` flags out of a command line. Return the other words, and the values.

    A value follows `=` or is the next word. A key with no value is set to "True".

    >>> _split_overrides(["--config.seed", "1", "--config.sweep.plots", "--overwrite"])
    (['--overwrite'], {'seed': '1', 'sweep.plots': 'True'})
    """
    other_words = []
    overrides = {}
    remaining = list(argv)
    while remaining:
        word = remaining.pop(0)
        if not word.startswith(_OVERRIDE_PREFIX):
            other_words.append(word)
            continue
        key, equals_sign, value = word.removeprefix(_OVERRIDE_PREFIX).partition("=")
        if equals_sign:
            overrides[key] = value
        elif remaining and not remaining[0].startswith("--"):
            overrides[key] = remaining.pop(0)
        else:
            overrides[key] = "True"
    return other_words, overrides


def _refuse_unknown_word(word: str, command: str, args: argparse.Namespace) -> NoReturn:
    """Raise the error for a word that a command does not take, and suggest a similar flag."""
    typed_flag, _, _ = word.partition("=")
    known_flags = [_spell_flag(name) for name in vars(args)]
    hint = closest(typed_flag, known_flags) or f" See `wel {command} --help`."
    raise WelError(f"wel {command} does not take {word}.{hint}")


def _spell_flag(name: str) -> str:
    """Return an argument's name as it is typed. A config key keeps its underscores."""
    if name in READING_FLAGS or name == "no_text":
        return "--" + name.replace("_", "-")
    return "--" + name


def reading(args: argparse.Namespace) -> dict[str, Any]:
    """Return the reading flags that were given, as keywords for `read_annotations`.

    Args:
        args: The result of `parse`.
    """
    given = {}
    for name in READING_FLAGS:
        value = getattr(args, name, None)
        if value is not None:
            given[name] = value
    return given
