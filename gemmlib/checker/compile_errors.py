"""Tells the compile errors that are certainly a reader's own from those that may not be.

gemmlib compiles only the device code, without the reader's build flags and without the C++ library.
So most errors prove nothing, and the kernel is not checked. The errors recognized here are those
that nvcc would report as well, however the file is built.
"""

import re
from pathlib import PurePath

from gemmlib.compiler import build
from gemmlib.core.plan import Program
from gemmlib.errors import CompileError
from gemmlib.frontend.parsed_kernel import ParsedKernel
from gemmlib.frontend.parsing import syntax
from gemmlib.frontend.parsing.translation_unit import TranslationUnit

_LOGGED_ERROR = re.compile(r"(?m)^(.*)\((\d+)\): error(?: #[\w-]+)?: (.*)")
_UNDEFINED = re.compile(r'identifier "(\w+)" is undefined')
_SYNTAX_ERROR = re.compile(r'expected (a "[;)\]]"|an expression|an identifier)')
_BROKEN_RULE = re.compile(
    r"the size of an array must be greater than zero|expression must be a modifiable lvalue"
    r"|expression must have (pointer-to-object|integral or unscoped enum) type.*"
    r'|"\w+" has already been declared in the current scope'
    r'|class "(uint3|dim3)" has no member.*|initializer not allowed for __shared__ variable'
)
_TOO_MUCH_SHARED = re.compile(r"its __shared__ arrays take [^.]*")
_BLANKS = {"FIXME", "TODO"}  # what an exercise has where the student's code is to go


def certain_error(parsed: ParsedKernel) -> ValueError | None:
    """The first compile error in the kernel's body, if no build of the file could avoid it."""
    unit, kernel = parsed.unit, parsed.kernel
    if not unit.is_self_contained or parsed.instance is not None or parsed.code.struct_pointers:
        return None
    try:
        build.binary(Program(parsed.code.compilable_source(()), parsed.function), unit.arch)
        return None
    except CompileError as error:
        if too_large := _TOO_MUCH_SHARED.search(str(error)):
            return unit.error_at(kernel.file, kernel.line, too_large[0])
        logged = _LOGGED_ERROR.findall(str(error))
    # An undefined name can cause any other error, and may be defined by a -D flag or a library.
    undefined = {name for *_, message in logged for name in _UNDEFINED.findall(message)}
    if not logged or (undefined and not undefined <= _local_variables(unit) | _BLANKS):
        return None
    file, line, message = logged[0]
    last_line = unit.files[kernel.file].count("\n", 0, kernel.end) + 1
    in_body = PurePath(file).name == PurePath(kernel.file).name and (
        kernel.line < int(line) <= last_line
    )
    # NVRTC is run as C++17. tree-sitter also knows the syntax that later standards added.
    is_bad_syntax = _SYNTAX_ERROR.fullmatch(message) and syntax.parse(kernel.code).has_error
    is_certain = is_bad_syntax or _BROKEN_RULE.fullmatch(message) or _UNDEFINED.fullmatch(message)
    return unit.error_at(kernel.file, int(line), message) if in_body and is_certain else None


def _local_variables(unit: TranslationUnit) -> set[str]:
    """The names that a whole program declares inside its functions, and nowhere else.

    Such a name cannot also be a macro, so a kernel that lacks it has used it out of its scope.
    """
    outer = {name for each in unit.declarations for name in each.names} | unit.macros.keys()
    if "main" not in outer or any(each.node.has_error for each in unit.declarations):
        return set()
    functions = (syntax.parse(each.code) for each in unit.declarations if each.function)
    return {
        syntax.declared_name(declarator)
        for function in functions
        for node in syntax.outermost(function, "declaration", "parameter_declaration")
        for declarator in node.children_by_field_name("declarator")
    } - outer
