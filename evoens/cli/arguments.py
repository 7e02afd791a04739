"""Argument types and exit statuses that the commands share."""

import argparse
from collections.abc import Callable, Mapping
from typing import TypeAlias

FAILED_CELLS, BAD_INPUT, INTERRUPTED = 1, 2, 130

Handler: TypeAlias = Callable[[argparse.Namespace], int]
AddCommand: TypeAlias = Callable[[str, Handler, str], argparse.ArgumentParser]


def name_list(text: str) -> list[str]:
    if names := [name.strip() for name in text.split(",") if name.strip()]:
        return names
    raise argparse.ArgumentTypeError("expected one or more names")


def positive_count(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, got {text!r}")


def in_flags(message: str, flags: Mapping[str, str]) -> str:
    """A message of the library, with a command's flags in place of its arguments."""
    for argument, flag in flags.items():
        message = message.replace(argument, flag)
    return message
