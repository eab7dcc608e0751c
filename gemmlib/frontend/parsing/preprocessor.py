"""Finds preprocessor directives, and has the compiler evaluate #if and expand macros."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gemmlib.compiler import build
from gemmlib.core.arch import Arch
from gemmlib.core.plan import Program
from gemmlib.core.source import Source
from gemmlib.errors import GemmlibError
from gemmlib.frontend.parsing.source_text import (
    IDENTIFIER,
    identifiers,
    mask_comments,
    mask_comments_and_strings,
)

MAX_EXPANDED_CHARACTERS = 10**6  # characters of a file, with its macros expanded
_MAX_MACRO_DEPTH = 100

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)((?:\\\n|[^\n])*+)", re.MULTILINE)
_BRANCHES = {"if", "ifdef", "ifndef", "elif", "else", "endif"}


@dataclass(frozen=True, eq=False)
class Directive:
    file: str
    start: int
    end: int
    keyword: str
    rest: str  # what follows the keyword, on one line, with comments and strings masked
    written: str  # the whole directive, without comments

    @property
    def header(self) -> str:
        """The file that an #include names."""
        found = re.search(r'[<"]([^>"\n]+)', self.written) if self.keyword == "include" else None
        return found[1] if found else ""

    @property
    def quoted(self) -> bool:
        return self.rest.lstrip().startswith('"')

    @cached_property
    def _macro(self) -> re.Match[str] | None:
        named = self.keyword in ("define", "undef")
        return re.match(r"\s*(\w+)(\([^)]*\))?(.*)", self.rest) if named else None

    @property
    def name(self) -> str:
        """The macro that a #define or an #undef names."""
        return self._macro[1] if self._macro else ""

    @property
    def takes_arguments(self) -> bool:
        return bool(self._macro and self._macro[2])

    @property
    def parameters(self) -> list[str]:
        listed = self._macro[2] if self._macro and self._macro[2] else ""
        return IDENTIFIER.findall(listed.replace("...", "__VA_ARGS__"))

    @property
    def body(self) -> str:
        return self._macro[3].strip() if self._macro else ""

    @property
    def body_span(self) -> tuple[int, int]:
        return self.end - len(self._macro[3] if self._macro else ""), self.end


def directives_in(file: str, text: str) -> list[Directive]:
    plain = mask_comments(text)
    return [
        Directive(
            file, *found.span(), found[1], found[2].replace("\\\n", "  "),
            plain[slice(*found.span())],
        )
        for found in _DIRECTIVE.finditer(mask_comments_and_strings(text))
    ]  # fmt: skip


def inactive_spans(
    ordered: Sequence[Directive], defines: Mapping[str, int | str], arch: Arch
) -> Iterator[tuple[str, int, int]]:
    """The (file, start, end) of the text that each #if leaves out.

    `ordered` has the directives in the order in which the compiler meets them.
    """
    branches = [each for each in ordered if each.keyword in _BRANCHES]
    numbers = {id(each): number for number, each in enumerate(branches)}
    lines = [f"#define {name} {value}" for name, value in defines.items()]
    for each in ordered:
        if each.keyword in _BRANCHES:
            lines += [each.written, f'" {numbers[id(each)]}"']
        elif each.keyword in ("define", "undef") and each.name not in defines:
            lines.append(each.written)
    answer = _evaluate_string(lines, arch) if branches else None
    if answer is None:  # the kernel's own compilation will say what is wrong
        return
    live = set(map(int, answer.split()))
    last: dict[str, Directive] = {}
    for each in branches:
        if (before := last.get(each.file)) and numbers[id(before)] not in live:
            yield each.file, before.end, each.start
        last[each.file] = each


def conditional_spans(ordered: Sequence[Directive]) -> list[tuple[str, int, int]]:
    """The (file, start, end) from each #if to its #endif. An include guard does not count."""
    spans = []
    opened: list[Directive | None] = []
    for each, following in zip(ordered, [*ordered[1:], None], strict=False):
        if each.keyword.startswith("if"):
            defines_it = following and following.name == each.rest.strip() and not following.body
            opened.append(None if each.keyword == "ifndef" and defines_it else each)
        elif each.keyword == "endif" and opened and (first := opened.pop()):
            spans.append((first.file, first.start, each.end))
    return spans


def expand_macros(items: Sequence[Directive | str], arch: Arch) -> list[str]:
    """Each string among `items`, expanded with the macros that are defined before it."""
    lines = [f"#undef {name}" for name in ("assert", "NULL", "__host__", "__device__")]
    lines += ["#define GEMMLIB_QUOTE(...) #__VA_ARGS__"]
    lines += ['#define GEMMLIB_EXPAND(...) GEMMLIB_QUOTE(__VA_ARGS__) "\\n"']
    lines += [f"GEMMLIB_EXPAND({x})" if isinstance(x, str) else x.written for x in items]
    texts = [item for item in items if isinstance(item, str)]
    answers = (_evaluate_string(lines, arch) or "").split("\n")[:-1]
    return answers if len(answers) == len(texts) else texts


def identifiers_through_macros(start: Iterable[str], macros: Mapping[str, Directive]) -> set[str]:
    """`start`, and every identifier that the macros among them expand to."""
    found, waiting = set(start), list(start)
    while waiting:
        if macro := macros.get(waiting.pop()):
            waiting += identifiers(macro.body) - found
            found |= identifiers(macro.body)
    return found


def reject_huge_expansion(macros: Mapping[str, Directive], code: str) -> None:
    """Raise ValueError if the macros would expand `code` beyond the limit.

    A chain of macros that each use the previous one twice grows exponentially, and so do nested
    uses of a macro that repeats its argument. The size is an upper estimate.
    """
    sizes: dict[str, int] = {}
    copies: dict[str, int] = {}

    def size(name: str, depth: int) -> int:
        if name not in sizes and name in macros and depth < _MAX_MACRO_DEPTH:
            sizes[name], macro = 0, macros[name]
            used = Counter(IDENTIFIER.findall(macro.body))
            sizes[name] = expansion(name, macro.body, depth + 1)
            inner = max((copies.get(word, 1) for word in used), default=1)
            copies[name] = inner * max([1, *(used[each] for each in macro.parameters)])
        return sizes.get(name, 0)

    def expansion(name: str, text: str, depth: int) -> int:
        total, factors, last = 0, [1], ""
        for token in re.findall(r"\w+|[()]", text):
            if token == "(":
                factors.append(factors[-1] * copies.get(last, 1))
            elif token == ")":
                factors = factors[:-1] or [1]
            total += factors[-1] * (len(token) + size(token, depth))
            name, last = token if token in macros and not depth else name, token
            if total > MAX_EXPANDED_CHARACTERS:
                raise ValueError(
                    f"the macro {name} stands for over {MAX_EXPANDED_CHARACTERS:,} characters"
                )
        return total

    expansion("", code, 0)


def _evaluate_string(lines: list[str], arch: Arch) -> str | None:
    """Compile `lines` as the pieces of one string literal. None if they do not compile."""
    text = "\n".join(["__global__ void ask() {}", '__device__ char answer[] = ""', *lines, ";\n"])
    try:
        ptx = build.ptx(Program(Source("directives.cu", text), "ask"), arch).text
    except GemmlibError:
        return None
    found = re.search(r"answer\[\d+\] = \{([^}]*)\}", ptx)
    codes = bytes(int(code) % 256 for code in found[1].split(",")) if found else b""
    return codes.rstrip(b"\0").decode("ascii", errors="replace")
