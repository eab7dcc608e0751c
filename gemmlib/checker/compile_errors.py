"""Tells the compile errors that are certainly a reader's own from those that may not be.

gemmlib compiles only the device code, without the reader's build flags and without the C++ library.
So most errors prove nothing, and the kernel is not checked. The errors recognized here are those
that nvcc would report as well, however the file is built.
"""

import re
from difflib import get_close_matches
from pathlib import PurePath

from gemmlib.compiler import build
from gemmlib.core.plan import Program
from gemmlib.errors import CompileError
from gemmlib.frontend.compile_limits import require_bounded_compilation
from gemmlib.frontend.parsed_kernel import ParsedKernel
from gemmlib.frontend.parsing import source_text, syntax
from gemmlib.frontend.parsing.device_code import DeviceCode
from gemmlib.frontend.parsing.translation_unit import Declaration, SourceError, TranslationUnit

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
_UNKNOWN_DIRECTIVE = "unrecognized preprocessing directive"
_HOST_VARIABLE = "is considered a host variable"
_INDEX_VARIABLES = "threadidx", "blockidx", "blockdim", "griddim"
_MISSPELT_BARRIER = re.compile(r"_*[sS]ynch?_?[tT]h?rea?ds?_*")
_BLANKS = {"FIXME", "TODO"}  # what an exercise has where the student's code is to go


def certain_error(parsed: ParsedKernel) -> ValueError | None:
    """A compile error in the kernel or its helpers, if no build of the file could avoid it."""
    unit, code = parsed.unit, parsed.code
    if parsed.instance is not None or code.struct_pointers or unit.is_switchable(parsed.kernel):
        return None
    is_fixed = unit.is_self_contained and not code.is_switchable
    try:
        program = Program(code.compilable_source(()), parsed.function)
        require_bounded_compilation(program, unit.arch, code.text)
        build.binary(program, unit.arch)
        return None
    except CompileError as error:
        if is_fixed and (too_large := _TOO_MUCH_SHARED.search(str(error))):
            return unit.error_at(parsed.kernel.file, parsed.kernel.line, too_large[0])
        files = {PurePath(name).name: name for name in unit.files}
        logged = [
            (files.get(PurePath(file).name, ""), int(line), message)
            for file, line, message in _LOGGED_ERROR.findall(str(error))
        ]
    for file, line, message in logged:
        function, name = _function_at(code, file, line), _UNDEFINED.fullmatch(message)
        if function and name and _is_misspelt_builtin(name[1], function):
            return None if unit.is_switchable(function) else unit.error_at(file, line, message)
    if not is_fixed or not logged:
        return None
    file, line, message = logged[0]
    if file and message == _UNKNOWN_DIRECTIVE:
        found = unit.possible_error_at(file, line, message)
        return found if isinstance(found, SourceError) else None
    if file and _HOST_VARIABLE in message and _function_at(code, file, line):
        found = unit.error_at(file, line, "an extern array in a kernel must be __shared__")
        return found if re.fullmatch(r"extern [\w ]+\[ *\];", found.code) else None
    # An undefined name can cause any other error, and may be defined by a -D flag or a library.
    undefined = {name for *_, message in logged for name in _UNDEFINED.findall(message)}
    function = _function_at(code, file, line)
    if not function or undefined & unit.switchable_words:
        return None
    unexplained = undefined - _BLANKS - {x for x in undefined if _is_misspelt_local(x, code)}
    if unexplained and not unexplained <= _local_variables(unit):
        return None
    # NVRTC is run as C++17. tree-sitter also knows the syntax that later standards added.
    is_bad_syntax = _SYNTAX_ERROR.fullmatch(message) and syntax.parse(function.code).has_error
    is_certain = is_bad_syntax or _BROKEN_RULE.fullmatch(message) or _UNDEFINED.fullmatch(message)
    return unit.error_at(file, line, message) if is_certain else None


def _function_at(code: DeviceCode, file: str, line: int) -> Declaration | None:
    """The kernel or the helper whose body holds a line."""
    for each in code.declarations:
        if each.function and each.file == file:
            last_line = source_text.line_at(code.unit.files[file], each.end)
            if each.line < line <= last_line:
                return each
    return None


def _is_misspelt_builtin(name: str, function: Declaration) -> bool:
    """Whether a name is written and used like `threadIdx.x` or `__syncthreads()`, and is neither.

    No header or flag would define such a name. Old versions of CUDA do have `syncthreads`.
    """
    if _MISSPELT_BARRIER.fullmatch(name):
        return name != "syncthreads"
    is_similar = get_close_matches(name.lower(), _INDEX_VARIABLES, cutoff=0.85)
    has_axis = re.search(rf"\b{name} *\. *[xyz]\b", function.code)
    return bool(is_similar and has_axis and name.isalpha() and not name.isupper())


def _is_misspelt_local(name: str, code: DeviceCode) -> bool:
    """Whether a name is nearly that of one of the kernel's variables, as `colIddx` is `colIdx`.

    It must not look like a macro or a function, nor be declared anywhere outside a function.
    """
    is_outer = any(name in each.names for each in code.unit.declarations)
    if is_outer or name.isupper() or len(name) < 3 or re.search(rf"\b{name} *\(", code.functions):
        return False
    declared = {x.lower() for x in _variables_in(code.declarations) - {name}}
    return bool(get_close_matches(name.lower(), declared, cutoff=0.85))


def _local_variables(unit: TranslationUnit) -> set[str]:
    """The names that a whole program declares inside its functions, and nowhere else.

    Such a name cannot also be a macro, so a kernel that lacks it has used it out of its scope.
    """
    outer = {name for each in unit.declarations for name in each.names} | unit.macros.keys()
    if "main" not in outer or any(each.node.has_error for each in unit.declarations):
        return set()
    return _variables_in(unit.declarations) - outer


def _variables_in(declarations: list[Declaration]) -> set[str]:
    functions = (syntax.parse(each.code) for each in declarations if each.function)
    return {
        syntax.declared_name(declarator)
        for function in functions
        for node in syntax.outermost(function, "declaration", "parameter_declaration")
        for declarator in node.children_by_field_name("declarator")
    }
