"""What both C headers need to write names and texts safely."""

import hashlib
import re
import string
from collections.abc import Iterable

_LONGEST_STRING = 4095  # that C99 promises to compile
# Without ?, * and /, which could form a trigraph or look like the end of a comment.
_SAFE = frozenset((string.ascii_letters + string.digits + " _-+.,:;=<>()[]%&'!").encode())


def check_identifier(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C identifier that starts with a letter, got {name!r}")


def guarded(body: str, name: str) -> str:
    """The body within an include guard. Two models of one name clash, and neither is skipped."""
    guard = f"{name.upper()}_{hashlib.sha256(body.encode()).hexdigest()[:8].upper()}_H"
    return f"#ifndef {guard}\n#define {guard}\n{body}#endif\n"


def literal(value: object) -> str:
    """The value's text as a string literal, which is safe inside a comment too."""
    text = str(value).encode()
    if b"\0" in text or len(text) > _LONGEST_STRING:
        raise ValueError(
            f"a C string cannot hold {str(value)!r:.60}, which has a NUL character or more than "
            f"{_LONGEST_STRING} bytes"
        )
    return '"' + "".join(chr(byte) if byte in _SAFE else f"\\{byte:03o}" for byte in text) + '"'


def code_entries(known: Iterable[tuple[int, int, object]]) -> list[str]:
    """The initialisers of a look-up table, from each category's column, code and value."""
    texts = sorted((column, code, literal(value)) for column, code, value in known)
    if len({(column, text) for column, _, text in texts}) < len(texts):
        raise ValueError("two categories of one column have the same text")
    entries = [f"{{{column}, {code}, {text}}}" for column, code, text in texts]
    return entries or ['{-1, -1, ""}']  # C has no empty array
