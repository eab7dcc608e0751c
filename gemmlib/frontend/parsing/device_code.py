"""A reader's source, reduced to the device code that NVRTC can compile.

NVRTC has no host compiler and no C or C++ library. So host code and its headers are blanked, and
`kernels/support/prelude.cuh` supplies the few names that kernels take from them. Every line keeps
its number.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from gemmlib.core.source import Source, read_source
from gemmlib.frontend.parsing import checked_indices, source_text, syntax
from gemmlib.frontend.parsing.source_text import blank
from gemmlib.frontend.parsing.translation_unit import (
    DEVICE_QUALIFIERS,
    MACRO_FILE,
    Declaration,
    TranslationUnit,
)

_PRELUDE = "support/prelude.cuh"
_COMPILE_TIME = {"const", "constexpr", "typedef", "using", "struct", "class", "union", "namespace"}
_DEVICE_NAMESPACES = {"std", "nvcuda", "wmma", "cooperative_groups", "cuda", "ptx", "experimental"}
_FROM_PRELUDE = re.compile(r"(u_?)?int(8|16|32|64|ptr)_t|u_?int|ushort|uchar|ulong|s?size_t")
# Each of CUDA's device headers is kept if the code has an identifier that matches its pattern.
_DEVICE_HEADERS = {
    r"cuda_(fp\d+|bf16)\.h|math_constants\.h": r".",
    r"cuda_pipeline\w*\.h": r"__pipeline_",
    r"mma\.h": r"wmma$",
    r"cooperative_groups.*": r"cooperative_groups$",
    r"cuda/.*": r"cuda$",
}
# <cublas_v2.h> and PyTorch's headers include these, so a source may use them unincluded.
_IMPLIED_HEADERS = {
    "cuda_fp16.h": r"(__)?half2?$",
    "cuda_bf16.h": r"(__)?nv_bfloat16",
    "mma.h": r"wmma$",
}

# The only thing that a kernel needs from <cuda.h>, which is a host header.
_TENSOR_MAP = (
    "typedef struct alignas(64) CUtensorMap_st { unsigned long long opaque[16]; } CUtensorMap;"
)
_WINDOWS_MACROS = {"__min", "__max"}  # of Microsoft's <stdlib.h>
# libcu++ stands in for these parts of the standard library.
_STANDARD = {
    "type_traits": r"(?<!:)\bstd::(is_|conditional|enable_if|remove_|decay)",
    "limits": r"\bnumeric_limits\b",
    "array": r"(?<!:)\bstd::array\b",
}

Edit = tuple[int, int, str]  # the text to put in place of a span


@dataclass(frozen=True, eq=False)
class DeviceCode:
    """One kernel of a file, with all that it uses."""

    unit: TranslationUnit
    kernel: Declaration
    extra_names: frozenset[str] = frozenset()  # other names, such as those in template arguments
    overridden: tuple[str, ...] = ()  # constants that become -D flags, for sliders
    struct_pointers: frozenset[int] = frozenset()  # the positions of such parameters
    checks_indices: bool = False  # each index into a thread's own array is tested at run time

    @property
    def name(self) -> str:
        return f"{self.unit.name.lstrip('-')}+prelude"  # NVRTC takes "-x.cu" for an option

    @cached_property
    def declarations(self) -> list[Declaration]:
        """The kernel, and the declarations that it depends on."""
        candidates = [each for each in self.unit.declarations if self._is_device_usable(each)]
        kept, words = [self.kernel], self.unit.through_macros(self.kernel.words | self.extra_names)
        while more := [
            each
            for each in candidates
            if each not in kept and (each.names & words or _is_implicitly_used(each, words))
        ]:
            kept += more
            words = self.unit.through_macros(words.union(*(each.words for each in more)))
        return kept

    @cached_property
    def words(self) -> set[str]:
        return self.unit.through_macros(
            set(self.extra_names).union(*(each.words for each in self.declarations))
        )

    @cached_property
    def functions(self) -> str:
        """The code of the kernel, its helpers and methods, and the macros that they use."""
        macros = (macro.body for name, macro in self.unit.macros.items() if name in self.words)
        functions = [each.code for each in self.declarations if each.function]
        for each in self.declarations:
            host = self._host_members(each)
            for method in syntax.outermost(each.record, "function_definition"):
                if not any(start <= method.start_byte < end for start, end in host):
                    start, end = method.start_byte - each.start, method.end_byte - each.start
                    functions.append(each.code[start:end])
        return "\n".join([*functions, *macros])

    @cached_property
    def text(self) -> str:
        """All its declarations and macros as they are written, with inline PTX but no comments."""
        unit = self.unit
        parts = [unit.files[each.file][each.start : each.end] for each in self.declarations]
        parts += [macro.written for name, macro in unit.macros.items() if name in self.words]
        return source_text.mask_comments("\n".join(parts))

    @cached_property
    def switchable_macros(self) -> list[str]:
        """The macros that it uses and that are defined inside an #if, as a default for -D is."""
        used = (each for each in self.unit.directives if each.name in self.words)
        return sorted({each.name for each in used if self.unit.is_switchable(each)})

    @property
    def is_switchable(self) -> bool:
        """Whether a flag of the build may change any of it."""
        return bool(self.switchable_macros) or any(map(self.unit.is_switchable, self.declarations))

    def compilable_source(
        self, checks: Iterable[str], constants: Mapping[str, int] | None = None
    ) -> Source:
        """The source that NVRTC compiles.

        It includes the reader's file, which so keeps its line numbers. `checks` are appended to it,
        and `constants` replace the values that the file gives to macros and constants.
        """
        unit, support = self.unit, [_PRELUDE] + [checked_indices.HEADER] * self.checks_indices
        lines = [f'#include "{name}"' for name in support]
        defined = {name for each in self.declarations for name in each.names} | unit.macros.keys()
        included = {each.header for each in unit.active_directives}
        if "numbers.cuh" in unit.library_headers and included.isdisjoint({"cuda_fp16.h", "mma.h"}):
            defined.add("half")  # that header defines it, unless CUDA's came first
        lines += [
            f"#include <{header}>"
            for header, pattern in _IMPLIED_HEADERS.items()
            if any(re.match(pattern, word) for word in self.words - defined)
            or (header == "cuda_fp16.h" and unit.library_headers and included & {header, "mma.h"})
        ]
        lines += [_TENSOR_MAP] * ("CUtensorMap" in self.words - defined)
        lines += [f"#define {x} {x[2:]}" for x in sorted(_WINDOWS_MACROS & self.words - defined)]
        if wanted := [x for x, pattern in _STANDARD.items() if re.search(pattern, self.functions)]:
            lines += [f"#include <cuda/std/{header}>" for header in wanted]
            lines.append("namespace std { using namespace cuda::std; }")
        lines += [f'#include "{name}"' for name in (MACRO_FILE, unit.name) if name in unit.files]
        if self.kernel.code.count("{") == self.kernel.code.count("}"):  # or errors would point here
            lines += checks
        files = {}
        for file, source in unit.files.items():
            edits = list(self._edits[file])
            for name, value in (constants or {}).items():
                if (constant := unit.constants[name]).file == file:
                    lost = source[slice(*constant.span)].count("\n")
                    edits.append((*constant.span, f" {value}" + "\n" * lost))
            files[file] = apply_edits(source, edits)
        headers = {name: read_source(name).text for name in support} | unit.library_headers | files
        return Source(self.name, "\n".join(lines) + "\n", tuple(headers.items()))

    def _is_device_usable(self, each: Declaration) -> bool:
        """Whether device code could use it: not a host function, and not a host variable."""
        identifiers, kind = self.unit.outer_identifiers(each), each.node.type
        if "__global__" in identifiers:  # of other kernels, only what declares this one again
            special = syntax.template_parameters(each.node) == []
            is_needed_prototype = bool(self.kernel.qualifier) and kind == "declaration"
            return (special or is_needed_prototype) and each.function == self.kernel.function
        if kind == "template_instantiation":
            return False
        if identifiers & {"typedef", "using"} and any(map(_FROM_PRELUDE.fullmatch, each.names)):
            return False
        if kind in ("using_declaration", "namespace_alias_definition"):  # not std::chrono
            last = syntax.text(each.node.named_children[-1]).split("::")[-1]
            namespaces = {
                name for other in self.unit.declarations for name in other.scope.split("::")
            }
            return last in _DEVICE_NAMESPACES | namespaces or "namespace" not in identifiers
        if identifiers & DEVICE_QUALIFIERS or identifiers & {"constexpr", "enum", "static_assert"}:
            return True
        return bool(identifiers & _COMPILE_TIME) and not each.function

    @cached_property
    def _edits(self) -> dict[str, list[Edit]]:
        unit = self.unit
        edits: dict[str, list[Edit]] = {file: [] for file in unit.files}
        host_spans: dict[str, list[tuple[int, int]]] = {file: [] for file in unit.files}
        for each in unit.declarations:
            if each in self.declarations or (
                each.node.type == "ERROR" and each.code.strip() == "}"
            ):
                host_spans[each.file] += self._host_members(each)
                edits[each.file] += self._inner_edits(each)
            else:
                host_spans[each.file].append((each.start, each.end))
        for file, source in unit.files.items():
            directives = [each for each in unit.directives if each.file == file]
            for start, end in host_spans[file]:  # its directives stay: a macro may serve the kernel
                for inner in (each for each in directives if start <= each.start < end):
                    edits[file].append((start, inner.start, blank(source[start : inner.start])))
                    if inner.keyword == "pragma":
                        edits[file].append((inner.start, inner.end, blank(inner.written)))
                    elif inner.keyword != "include" and inner.name not in self.overridden:
                        edits[file].append((inner.start, inner.end, inner.written))
                    start = inner.end
                edits[file].append((start, end, blank(source[start:end])))
            for line in directives:
                end = line.start + len(line.written.rstrip())
                if line.name in self.overridden or (
                    line.header and not self._keeps_header(line.header)
                ):
                    edits[file].append(
                        (line.start, end, self._dropped_include(line.header, line.written))
                    )
        return edits

    def _keeps_header(self, header: str) -> bool:
        return (
            header in self.unit.files
            or header in self.unit.library_headers
            or any(
                re.fullmatch(headers, header)
                and any(re.match(pattern, word) for word in self.words)
                for headers, pattern in _DEVICE_HEADERS.items()
            )
        )

    def _dropped_include(self, header: str, written: str) -> str:
        """What replaces an #include that is dropped.

        A missing header leaves a message in the compiler's log, which is shown only on failure.
        """
        if header not in self.unit.missing:
            return blank(written.rstrip())
        name = re.sub(r"[^\w./+-]", "_", header, flags=re.ASCII)
        return (
            f'#pragma message("{name} was left out, as it was not found: give its folder with -I")'
        )

    def _host_members(self, each: Declaration) -> list[tuple[int, int]]:
        """The spans of a struct's methods that only the host can call."""
        methods = (
            member
            for member in syntax.children(each.record)
            if member.type in ("function_definition", "template_declaration")
            or syntax.function_declarator(member)
        )
        found = []
        for method in methods:
            start = max(each.head.rfind(mark, 0, method.start_byte - each.start) for mark in ";{}:")
            head = each.head[start + 1 : method.end_byte - each.start]
            if not self.unit.through_macros(source_text.identifiers(head)) & {
                *DEVICE_QUALIFIERS,
                "constexpr",
                "default",
            }:
                found.append((method.start_byte, method.end_byte))
        return found

    def _structs_by_value(self) -> Iterator[Edit]:
        """Pass each `Matrix* a` by value, and point `a` at the copy.

        A plan has no way to put a struct into global memory.
        """
        pointers = ""
        for place in self.struct_pointers:
            node = syntax.parameters(self.kernel.node)[place]
            name = syntax.declared_name(syntax.field(node, "declarator"))
            lines = node.end_point.row - node.start_point.row
            kind = syntax.text(syntax.field(node, "type"))
            yield node.start_byte, node.end_byte, f"{kind} gemmlib_{name}" + "\n" * lines
            pointers += f" {kind}* {name} = &gemmlib_{name};"
        body = self.kernel.start + self.kernel.head.index("{") + 1
        yield body, body, pointers

    def _inner_edits(self, each: Declaration) -> list[Edit]:
        """Edits inside a declaration that is kept.

        A plain constexpr function gets `__device__`, and a constant that is a slider is removed.
        So is `register`, which was a mere hint until C++17 took it out of the language.
        """
        edits = (
            list(self._structs_by_value()) if each is self.kernel and self.struct_pointers else []
        )
        edits += checked_indices.index_edits(each) if self.checks_indices else ()
        for word in re.finditer(r"\bregister\b", each.code):
            edits.append((each.start + word.start(), each.start + word.end(), blank(word[0])))
        plain = re.search(r"\bconstexpr\b", each.head)
        if plain and each.function and not self.unit.outer_identifiers(each) & DEVICE_QUALIFIERS:
            edits.append((each.start + plain.start(),) * 2 + ("__device__ ",))
        if each.words.isdisjoint(self.overridden):
            return edits
        for found in syntax.outermost(syntax.parse(each.code), "declaration"):
            names = map(syntax.declared_name, found.children_by_field_name("declarator"))
            if set(names) <= set(self.overridden) and "const" in syntax.text(found):
                start, end = each.start + found.start_byte, each.start + found.end_byte
                edits.append((start, end, blank(self.unit.files[each.file][start:end])))
        return edits


def _is_implicitly_used(each: Declaration, words: set[str]) -> bool:
    """Whether a declaration is needed though nothing names it, as with `using` or operators."""
    if each.node.type == "using_declaration":
        last = syntax.text(each.node.named_children[-1]).split("::")[-1]
        return "namespace" in each.words or last in words
    if each.node.type == "static_assert_declaration":  # unless it is about host code
        return each.words - {"static_assert", "sizeof"} <= words
    return not each.record and "operator" in source_text.identifiers(each.head)


def apply_edits(source: str, edits: list[Edit]) -> str:
    """`source` with the edits applied. Of two that overlap, only the first is."""
    parts, done = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        if start >= done:
            parts += [source[done:start], new]
            done = end
    return "".join([*parts, source[done:]])
