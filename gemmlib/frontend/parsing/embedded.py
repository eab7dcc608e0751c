"""Finds the CUDA sources inside a notebook or a Python file. The Python is never run."""

import ast
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from gemmlib.frontend.parsing import source_text
from gemmlib.frontend.parsing.python_launches import launches_as_cpp

_MAX_NOTEBOOK_BYTES = 2**26  # outputs such as pictures make notebooks large
_CELL_MAGIC = re.compile(r"\s*%%(writefile|file|cuda\w*|cu|gemm_kernel)\b([^\n]*)")
_HERE_DOCUMENT = re.compile(  # as in `cat > mm.cu <<'EOF'`, in a cell that a shell runs
    r"""(?m)^cat *(?=[^\n]*> *(\S+\.(?:cu|cuh|h|hpp))\b)[^\n]*<< *(['"])(\w+)\2.*\n((?s:.*?))^\3$"""
)
_BARE_KERNEL = re.compile(r"(?m)^[ \t]*__global__\b")  # in a cell of CUDA that has no magic
_TEMPLATE_FIELD = r"\$\{(\w+)\}|\$(\w+)"  # of a string.Template
_MAX_DIGITS = 18


class CudaSource(NamedTuple):
    """One translation unit.

    Attributes:
        headers: the files that a notebook's cells write, by name.
        caveats: what was not checked because of where the source came from, as clauses.
    """

    name: str
    text: str
    headers: Mapping[str, str] = {}
    caveats: tuple[str, ...] = ()
    is_python_string: bool = False


class _Piece(NamedTuple):
    """A string literal, or the text that was formatted from one."""

    text: str
    cell: int = 0
    line: int = 0  # 0 if the text is unknown, as that of an imported name is


def sources_in(path: Path) -> list[CudaSource]:
    """The CUDA sources of a file. Any file but a notebook or a Python file is one itself."""
    name = _safe_name(path.name)
    if path.suffix.lower() == ".ipynb":
        return _notebook_sources(path)
    text = source_text.read_source_file(path)
    if path.suffix.lower() == ".py":
        return [each._replace(name=name) for each in _python_sources({0: text}, strict=True)]
    return [CudaSource(name, text)]


def _safe_name(name: str) -> str:
    return re.sub(r"[^\w.+-]", "_", name, flags=re.ASCII)


def notebook_cells(path: Path) -> dict[int, str]:
    """The text of each code cell, by its number."""
    if path.stat().st_size > _MAX_NOTEBOOK_BYTES:
        raise ValueError(f"{path.name} is over {_MAX_NOTEBOOK_BYTES >> 20} MB: clear its outputs")
    try:
        listed = enumerate(json.loads(path.read_bytes())["cells"], 1)
        return {at: "".join(x["source"]) for at, x in listed if x["cell_type"] == "code"}
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ValueError(f"{path.name} is not a notebook in Jupyter's format 4") from None


def _notebook_sources(path: Path) -> list[CudaSource]:
    cells = notebook_cells(path)
    found: list[CudaSource] = []
    files: dict[str, str] = {}
    python = {}
    for number, text in cells.items():
        if re.match(r"\s*%%(bash|sh|shell)\b", text) and _HERE_DOCUMENT.search(text):
            for each in _HERE_DOCUMENT.finditer(text):
                name, above = PurePath(each[1]).name, text.count("\n", 0, each.start(4))
                files[name] = source_text.normalize("\n" * above + each[4])
                found.append(CudaSource(_safe_name(name), files[name], files))
            continue
        magic = _CELL_MAGIC.match(text)
        words = magic[2].replace('"', " ").replace("'", " ").split() if magic else []
        name = next((PurePath(word).name for word in words if "." in word), f"cell{number}.cu")
        if not magic and _BARE_KERNEL.search(text) and not _is_python(text):
            found.append(CudaSource(name, source_text.normalize(text), files, (), True))
            continue
        if not magic or name.endswith(".py"):
            python[number] = text
            continue
        text = source_text.normalize(text)
        files[name] = files.get(name, "") + text if {"-a", "--append"} & set(words) else text
        if {"-a", "--append"} & set(words):
            found = [each for each in found if each.name != _safe_name(name)]
        found.append(CudaSource(_safe_name(name), files[name], files))
    included = set(re.findall(r'#\s*include\s*"([^"]+)"', "\n".join(x.text for x in found)))
    return [each for each in found if each.name not in included] + _python_sources(python)


def _parsed_python(text: str) -> ast.Module:
    return ast.parse(re.sub(r"(?m)^([ \t]*)(!|%%?[a-z]+\b).*", r"\1pass", text))


def _is_python(text: str) -> bool:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return bool(_parsed_python(text))
    return '"""' in text or "'''" in text  # with a mistake in it


def _python_sources(cells: Mapping[int, str], strict: bool = False) -> list[CudaSource]:
    """The strings that hold a kernel, each followed by the launches that the Python makes.

    With `strict`, a syntax error raises ValueError. Otherwise it only loses its cell.
    """
    trees = {}
    for number, text in cells.items():
        try:
            trees[number] = _parsed_python(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if strict or "__global__" in text:
                where = f"cell {number}" if number else "the file"
                raise ValueError(f"{where} has no CUDA magic and is not Python: {error}") from None
    reader = _StringReader()
    for number, tree in trees.items():
        with suppress(RecursionError):
            reader.read(tree, number)
    found = []
    for pieces in reader.sources.values():
        cell = next(piece.cell for piece in pieces if "__global__" in piece.text)
        text = ""
        for piece in pieces:  # each line keeps its number, where there is room for that
            gap = piece.line - 1 - text.count("\n") if piece.cell == cell else 0
            text += "\n" * gap * (not text or text.endswith("\n")) + piece.text
        caveats = ["a part of the CUDA string, which comes from elsewhere"] * any(
            not piece.line for piece in pieces
        )
        later = [each for each in reader.sources if min(each)[0] > cell]
        until = min((min(each)[0] for each in later), default=max(trees) + 1)
        if launches := launches_as_cpp(trees, text, range(cell, until)):
            caveats.append("the types and shapes of the arrays that the Python code passes")
        found.append(CudaSource(f"cell{cell}.cu", text + launches, {}, tuple(caveats), True))
    return found


class _StringReader:
    """Follows assignments, concatenation and formatting of strings and whole numbers."""

    def __init__(self) -> None:
        self.variables: dict[str, Any] = {}
        self.cell = 0
        # The most complete string for each set of literals that hold a kernel.
        self.sources: dict[frozenset[tuple[int, int]], list[_Piece]] = {}

    def read(self, node: ast.AST, cell: int) -> None:
        self.cell = cell
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            self.variables[node.target.id] = self._record(
                ast.BinOp(node.target, node.op, node.value)
            )
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            value = self._record(node.value)
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                names = [each.id for each in ast.walk(target) if isinstance(each, ast.Name)]
                unpacked = isinstance(value, tuple) and len(value) == len(names) > 1
                values = value if unpacked else [value if len(names) == 1 else None] * len(names)
                self.variables.update(zip(names, values, strict=True))
        elif isinstance(node, ast.expr):
            self._record(node)
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # docstring
            for child in ast.iter_child_nodes(node):
                self.read(child, cell)

    def _record(self, node: ast.expr) -> Any:
        """The value of an expression. Any string with a kernel in it is noted as a source."""
        value = self._value(node)
        if not isinstance(value, list):
            for child in ast.iter_child_nodes(node):
                self.read(child, self.cell)
        elif key := frozenset(x[1:] for x in value if re.search(r"__global__[^;]*\{", x.text)):
            self.sources = {old: x for old, x in self.sources.items() if not old <= key}
            self.sources[key] = value
        return value

    def _value(self, node: ast.expr | None) -> Any:
        """A list of pieces for a string, an int, a tuple or a dict of those, or None if unknown."""
        match node:
            case ast.Constant(str(text)):
                return [_Piece(text, self.cell, node.lineno)]
            case ast.Constant(int(number)):
                return number
            case ast.Name(name):
                return self.variables.get(name)
            case ast.Tuple(items):
                return tuple(map(self._value, items))
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return {_text(self._value(key)): self._value(value) for key, value in pairs}
            case ast.JoinedStr(parts):
                text = "".join(_bounded(_text(self._value(part)) for part in parts))
                return [_Piece(text, self.cell, node.lineno)]
            case ast.FormattedValue(inner):
                return self._value(inner)
            case ast.Call(ast.Attribute(template, "format"), arguments, keywords):
                named = {each.arg: self._value(each.value) for each in keywords}
                fields = named or tuple(map(self._value, arguments))
                return _formatted(self._value(template), r"\{(\w*)\}|\{\{|\}\}", fields)
            case ast.Call(ast.Name("Template") | ast.Attribute(attr="Template"), [template]):
                return self._value(template)
            case ast.Call(ast.Attribute(template, "substitute"), arguments, keywords):
                named = {each.arg: self._value(each.value) for each in keywords}
                given = self._value(arguments[0]) if arguments else None
                fields = given if isinstance(given, dict) else named
                return _formatted(self._value(template), _TEMPLATE_FIELD, fields)
            case ast.BinOp(left, operator, right):
                return _combined(self._value(left), operator, self._value(right))
        return None


def _text(value: Any) -> str:
    """A value as it is formatted. The compiler then names an unknown one as undefined."""
    if isinstance(value, list):
        return "".join(piece.text for piece in value)
    return str(value) if isinstance(value, int) else "value_from_python"


def _combined(left: Any, operator: ast.operator, right: Any) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        results = {
            ast.Add: left + right, ast.Sub: left - right, ast.Mult: left * right,
            ast.FloorDiv: left // right if right else None,
        }  # fmt: skip
        result = results.get(type(operator))
        return result if len(str(result)) <= _MAX_DIGITS else None
    if isinstance(operator, ast.Add) and list in (type(left), type(right)):
        pieces = [
            x for side in (left, right) for x in (side if type(side) is list else [_Piece("")])
        ]
        return pieces if _bounded(piece.text for piece in pieces) else None
    if isinstance(operator, ast.Mod):
        fields = right if isinstance(right, tuple | dict) else (right,)
        return _formatted(left, r"%(?:\((\w+)\))?[sdi]|%%", fields)
    return None


def _formatted(template: Any, pattern: str, fields: Any) -> list[_Piece] | None:
    """`pattern` matches a field, with its name as a group, or a doubled character."""
    if not isinstance(template, list):
        return None
    by_name = fields if isinstance(fields, dict) else {str(i): x for i, x in enumerate(fields)}
    position = count()

    def filled(field: re.Match[str]) -> str:
        if field[0] in ("{{", "}}", "%%"):
            return field[0][0]
        return _text(by_name.get(field[field.lastindex or 1] or str(next(position))))

    _bounded(filled(field) for piece in template for field in re.finditer(pattern, piece.text))
    position = count()
    return [piece._replace(text=re.sub(pattern, filled, piece.text)) for piece in template]


def _bounded(texts: Iterable[str]) -> list[str]:
    """`texts` as a list. Raises ValueError as soon as they are too long together."""
    found, total = [], 0
    for text in texts:
        found.append(text)
        if (total := total + len(text) + 1) > source_text.MAX_FILE_BYTES:
            raise source_text.too_long_error("a string")
    return found
