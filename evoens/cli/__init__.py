"""The command line. The library is imported only after the arguments are read, so help is quick."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import NoReturn

from evoens import __version__
from evoens._options import spelt_by
from evoens.cli import blending, compress, studies
from evoens.cli.arguments import BAD_INPUT, INTERRUPTED, Handler, as_flag

_COMMAND_GROUPS = (studies, compress, blending)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="evoens",
        description="Compare ways to shrink an ensemble; compress, blend or cascade models.",
    )
    parser.add_argument("--version", action="version", version=f"evoens {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, handler: Handler, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        # A command may set its own `spelling` of options, and say that it `resumes`.
        added.set_defaults(handler=handler, spelling=partial(as_flag, added), resumes=False)
        return added

    for group in _COMMAND_GROUPS:
        group.add_commands(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)

    def say(kind: str, message: str) -> None:
        print(f"evoens: {kind}: {' '.join(message.splitlines())}", file=sys.stderr)

    try:
        with spelt_by(arguments.spelling), _each_warning_once(partial(say, "warning")):
            return int(arguments.handler(arguments))
    except KeyboardInterrupt:
        advice = "; the same command resumes from here" if arguments.resumes else ""
        print(f"evoens: interrupted{advice}", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as in `evoens list | head`
        sys.stdout = None
        return 0
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        say("error", ". ".join([str(error) or repr(error), *getattr(error, "__notes__", ())]))
        return BAD_INPUT


@contextmanager
def _each_warning_once(show: Callable[[str], None]) -> Iterator[None]:
    """Python's own record of shown warnings is cleared whenever a library changes a filter."""
    show_once = cache(show)
    with warnings.catch_warnings():
        if not sys.warnoptions:
            warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *_, **__: show_once(str(message))
        yield
