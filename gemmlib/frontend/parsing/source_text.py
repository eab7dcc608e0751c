"""Reads and normalizes source text, and masks its comments. No function moves a line."""

import json
import re
import unicodedata
from pathlib import Path

MAX_FILE_BYTES = 2**18  # of one file

_COMMENT_OR_LITERAL = re.compile(
    r"""R"(\w{0,16})\(.*?(?:\)\1"|\Z)|"(?:\\.|[^"\\\n])*+"?|(?<![\da-fA-F])'(?:\\.|[^'\\\n]){1,4}'"""
    r"|//(?:\\\n|[^\n])*+|/\*.*?(?:\*/|\Z)",
    re.DOTALL,
)
_LEADING_MAGICS = re.compile(r"\A(?:[ \t]*(?:[%!][^\n]*)?\n)*+")  # such as %%writefile mm.cu
IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def read_source_file(path: Path) -> str:
    """The normalized text of a file in UTF-8, UTF-16 or UTF-32."""
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise too_long_error(path.name)
    return normalize(data.decode(json.detect_encoding(data), errors="replace"))


def too_long_error(name: str) -> ValueError:
    return ValueError(
        f"{name} is over {MAX_FILE_BYTES >> 10} KB, the most that gemmlib reads: copy the kernel "
        "and its launch into a file of their own"
    )


def normalize(text: str) -> str:
    """Remove a notebook's leading magics and the invisible characters that web pages add.

    Spaces after a backslash at the end of a line go too, since GCC and Clang still join the lines.
    """
    kinds = {char: unicodedata.category(char) for char in set(text)}
    spaces = {ord(char): " " for char, kind in kinds.items() if kind in ("Zs", "Zl", "Zp")}
    marks = [ord(char) for char, kind in kinds.items() if kind in ("Cf", "Cs")]
    text = re.sub(r"\r\n?", "\n", text.translate(spaces | dict.fromkeys([*marks, 0, 0x1A])))
    text = re.sub(r"\\[ \t]++$", r"\\", text, flags=re.MULTILINE)
    return _LEADING_MAGICS.sub(lambda head: blank(head[0]), text)


def line_at(text: str, offset: int) -> int:
    """The number of the line that holds `text[offset]`, counting from 1."""
    return text.count("\n", 0, offset) + 1


def blank(text: str) -> str:
    """Spaces in place of `text`, so that what follows keeps its line and column."""
    return "\n".join(" " * len(line) for line in text.split("\n"))


def mask_comments(text: str) -> str:
    """`text` with spaces in place of its comments."""
    return _COMMENT_OR_LITERAL.sub(
        lambda found: blank(found[0]) if found[0][0] == "/" else found[0], text
    )


def mask_comments_and_strings(text: str) -> str:
    """Only the code, in ASCII: comments are blank, and string literals are empty."""

    def hidden(found: re.Match[str]) -> str:
        return (
            blank(found[0]) if found[0][0] == "/" else '""'[: len(found[0])] + blank(found[0][2:])
        )

    return re.sub(r"[^\0-\x7f]", "_", _COMMENT_OR_LITERAL.sub(hidden, text))


def comments(text: str) -> list[str]:
    return [found[0] for found in _COMMENT_OR_LITERAL.finditer(text) if found[0][0] == "/"]


def identifiers(text: str) -> set[str]:
    return set(IDENTIFIER.findall(text))


def name_parts(name: str) -> list[str]:
    """The lower-case words of a name: "numARows" gives num, a and rows."""
    return [part.lower() for part in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]
