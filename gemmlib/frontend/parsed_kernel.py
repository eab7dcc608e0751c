"""One kernel of a file with one of its launches: all that is known before anything is run."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from gemmlib.errors import GemmlibError
from gemmlib.frontend.host.evaluator import Evaluator
from gemmlib.frontend.host.launch_values import HostLaunch
from gemmlib.frontend.host.statements import LaunchSite
from gemmlib.frontend.host.values import Value, dependencies
from gemmlib.frontend.instantiation import launch_template_arguments, template_argument_texts
from gemmlib.frontend.parsing import preprocessor, source_text, syntax
from gemmlib.frontend.parsing.device_code import DeviceCode
from gemmlib.frontend.parsing.signature import Parameter, read_parameters
from gemmlib.frontend.parsing.translation_unit import Declaration, TranslationUnit
from gemmlib.frontend.role_candidates import TILE_NAME, RoleCandidates
from gemmlib.frontend.tensor_maps import MapOptions, describe_maps

_MAX_PARAMETERS = 24
MATRIX_PRODUCT = re.compile(r"(?i)mat\w*mul|mul\w*mat|mmul|gem[mv]|mat(rix)?_?vec|(^|_)[a-z]?mm")
_PRODUCT = re.compile(rf"{MATRIX_PRODUCT.pattern}|mul(?!ti(?!pl))|prod|linear|dense")
_OTHER_WORK = re.compile(
    r"(?i)add|sum|transpos|relu|softmax|init|fill|verif|check|compar|copy|conv|norm|reduc|atten"
    r"|stat|scan|hist|sort|rand|generat|setup|print|grad|loss|updat|activat|sigmoid|pool|stencil"
)
# A product of an array's elements, or one that is summed.
_MULTIPLIES = re.compile(
    r"\][\s)]*\*|\*[\s(]*[\w.]+\[|(\+=|atomicAdd|\b(\w+) *= *\2 *\+)[^;)]*\*|fma|mma|dp4a|asm"
)
_NEVER_A_PRODUCT = re.compile(r"(?i)hadamard|scalar|spm[mvu]|sparse|csr")


class ParsedKernel:
    """A kernel and one launch of it.

    Args:
        site: the launch, or None if the file has none that could be followed.
        constants: the file's macros and global constants.
        named: template arguments that the user gave, which replace those of the launch.
    """

    def __init__(
        self,
        unit: TranslationUnit,
        kernel: Declaration,
        site: LaunchSite | None,
        constants: Mapping[str, Value],
        maps: MapOptions,
        named: tuple[str, ...] | None = None,
    ) -> None:
        self.unit, self.kernel, self.site = unit, kernel, site
        self.instance, self.assumed_instance = launch_template_arguments(unit, kernel, site)
        if named is not None:
            self.instance, self.assumed_instance = named, False
        texts = [each for each in self.instance or () if isinstance(each, str)]
        self.arguments = read_parameters(
            unit, kernel, template_argument_texts(kernel, self.instance or ())
        )
        wanted = frozenset(source_text.identifiers(" ".join(texts)))
        pointed = frozenset(each.position for each in self.arguments if each.behind_pointer)
        self.code = DeviceCode(unit, kernel, wanted, struct_pointers=pointed)
        self.arguments = describe_maps(
            self.arguments, self.code, site.arguments if site else (), maps
        )
        hidden = {each.name for each in self.arguments}
        self.constants = {x: v for x, v in constants.items() if x in self.code.words - hidden}
        if site:  # with no guard, a size may be named only in the grid and the allocations
            shared = set(dependencies(site.grid)) & set(
                dependencies(x.member("bytes") for x in site.arguments)
            )
            self.constants |= {
                x: v for x, v in constants.items() if v in shared and x not in hidden
            }

    @property
    def function(self) -> str:
        return self.kernel.scope + self.kernel.qualifier + self.kernel.function

    @property
    def instance_text(self) -> tuple[str, ...]:
        numbers = self.host.evaluate({})
        listed = self.instance or ()
        return tuple(x if isinstance(x, str) else str(int(numbers[x] or 0)) for x in listed)

    @property
    def may_be_product(self) -> bool:
        """Whether it is worth running as a matrix product."""
        name, code = self.kernel.function, self.code.functions
        if _NEVER_A_PRODUCT.search(name):
            return False
        loops = source_text.identifiers(code) & {"for", "while", "wmma", "asm", "atomicAdd"}
        if not loops:  # unfinished, or the product of single elements
            is_other = re.search(r"(?i)elem|init|fill|setup", name)
            return bool(re.search(r"(?i)mat\w*mul|gemm|^mm$", name)) and not is_other
        matrices = sum(each.pointer_depth or not each.dtype for each in self.arguments)
        may_have_one_input = _PRODUCT.search(name) or re.search(r"(?i)square(?![a-z])", name)
        return len(self.arguments) > 2 and matrices > (1 if may_have_one_input else 2)

    @cached_property
    def suggests_other_work(self) -> bool:
        """Whether its name or its code is that of a kernel that is no matrix product."""
        name = self.kernel.function
        code = re.sub(r"\[[^][]*\]", "[]", self.code.functions)
        if re.search(r"(?i)add|subtr", name) and not _MULTIPLIES.search(code):
            return True  # even if it is called `matrix_add_multicore`
        # Only a hint: this name may also mean that each thread computes one element of A · B.
        if re.search(r"(?i)elem(ent)?_?wise", name):
            return True
        if not _PRODUCT.search(name) and (_OTHER_WORK.search(name) or not _MULTIPLIES.search(code)):
            return True
        is_elementwise = RoleCandidates(self.code, self.arguments).has_one_input_index
        return is_elementwise and not MATRIX_PRODUCT.search(name)

    @property
    def is_named_a_product(self) -> bool:
        """Whether its own name, or those of its parameters, say that it computes A · B."""
        names = {part for each in self.arguments for part in source_text.name_parts(each.name)}
        by_parameters = names >= set("abc") or names >= set("mnk")
        by_name = _PRODUCT.search(self.kernel.function)
        return bool(by_name or by_parameters) and not self.suggests_other_work

    @property
    def is_called_a_product(self) -> bool:
        """Whether its names, or anything in its file, say that it multiplies matrices."""
        in_file = re.search(r"(?i)mat(ri|mul)|gem[mv]", self.unit.files[self.kernel.file])
        return self.is_named_a_product or bool(in_file and not self.suggests_other_work)

    def refusal(self) -> str | None:
        """Why no roles could fit its parameters."""
        for each in self.arguments:
            if each.is_map and not each.box:
                return (
                    f"the file does not show how the map `{each.name}` is encoded; "
                    "describe it as in --box 64x64 --swizzle 128"
                )
            if not each.dtype:
                hint = self.unit.missing_text or (
                    "; if a file that includes this one defines it, check that file"
                )
                return f"gemmlib does not know the type of `{each.written}`{hint}"
            if each.pointer_depth > 1:
                return f"`{each.written}` is a table of pointers, and not one block of memory"
        if (count := sum(each.pointer_depth for each in self.arguments)) < 3:
            return f"it takes {count} pointer{'s' * (count != 1)}, and A, B and C need three"
        if len(self.arguments) > _MAX_PARAMETERS:
            return f"it takes over {_MAX_PARAMETERS} parameters"
        return None

    @cached_property
    def role_candidates(self) -> RoleCandidates:
        return RoleCandidates(self.code, self.parameters)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """Its arguments, and the constants and template arguments that may be sizes."""
        bare = RoleCandidates(self.code, self.arguments)
        sizes = (p for p in self.arguments if p.is_integer and not TILE_NAME.search(p.name))
        if used := list(filter(bare.is_used, sizes)):
            return (*self.arguments, *self._constants_beside(used))
        template = syntax.template_parameters(self.kernel.node) or []
        fixed = [
            Parameter(name, "int32", position=at, place="template", written=name)
            for at, each in enumerate(template[: len(self.instance or ())])
            if not syntax.is_type_parameter(each)
            and not TILE_NAME.search(name := syntax.template_name(each))
        ]
        fixed = fixed or [
            Parameter(x, "int32", place="constant", written=x) for x in self._size_constants
        ]
        return (*self.arguments, *fixed[:6])

    def _constants_beside(self, sizes: list[Parameter]) -> list[Parameter]:
        """The constants that are sizes of a kernel that takes its other sizes as arguments."""
        if len(sizes) > 2:
            return []
        passed, block = (self.site.arguments, self.site.block) if self.site else ((), ())
        allocated = dependencies(value.member("bytes") for value in passed)
        is_used = RoleCandidates(self.code, self.arguments).is_used
        used = (each for each in self.arguments if is_used(each) and each.position < len(passed))
        elsewhere = dependencies([*map(self._passed_for, used), *block])
        missing = set("mnk") - {each.name.lower() for each in sizes}
        if len(sizes) == 1 and sizes[0].position < len(passed):
            elsewhere += self._unused_equals(passed[sizes[0].position])
        names = (
            name
            for name, value in self.constants.items()
            if value not in elsewhere
            and (name.lower() in missing or (value in allocated and name in self._size_constants))
        )
        return [Parameter(name, "int32", place="constant", written=name) for name in names][:2]

    def _passed_for(self, parameter: Parameter) -> Value:
        """What the launch passes for an argument, or for a member of one."""
        assert self.site
        value = self.site.arguments[parameter.position]
        if parameter.behind_pointer and value.buffer and value.buffer.struct:
            value = value.buffer.struct
        return value.member(parameter.member) if parameter.member else value

    def _unused_equals(self, size: Value) -> list[Value]:
        """The constants that only the host uses and that equal `size`, as COLS may equal ROWS."""
        unused = [value for name, value in self.constants.items() if name not in self.code.words]
        numbers = Evaluator([size, *unused], self.unit.arch)({}) if unused else {}
        return [each for each in unused if numbers[each] == numbers[size]]

    @property
    def _size_constants(self) -> list[str]:
        """The kernel's constants, less those that evidence or their names show to be tiles."""
        found = {x: v for x, v in self.constants.items() if "." not in [*v.copy_chain][-1].code}
        found = {x: v for x, v in found.items() if not TILE_NAME.search(x)}
        allocations = [value.member("bytes") for value in self.site.arguments] if self.site else []
        in_block, allocated = (
            dependencies(self.site.block if self.site else ()),
            dependencies(allocations),
        )
        hidden = {x: m for x, m in self.unit.macros.items() if x not in self.constants}
        named = preprocessor.identifiers_through_macros(
            set().union(*(each.words for each in self.code.declarations if each.function)), hidden
        )
        for likely in (
            {name for name, value in found.items() if value in allocated},
            set(found) if self.site else named,
            {name for name, value in found.items() if value not in in_block},
            {name for name, value in found.items() if set(value.copy_chain).isdisjoint(in_block)},
        ):
            found = {name: value for name, value in found.items() if name in likely} or found
        return [
            x for x, v in found.items() if not set(dependencies(v.inputs)) & set(found.values())
        ]

    @cached_property
    def host(self) -> HostLaunch:
        """A launch whose expressions the compiler refuses counts as not found."""
        passed: dict[Parameter, Value] = {}
        for each in self.parameters:
            if each.place == "constant":
                passed[each] = self.constants[each.name]
            elif each.place == "template":
                if isinstance(value := (self.instance or ())[each.position], Value):
                    passed[each] = value
            elif self.site and each.position < len(self.site.arguments):
                passed[each] = self._passed_for(each)
        templates = [each for each in self.instance or () if isinstance(each, Value)]
        host = HostLaunch(self.site, passed, (*templates, *self.constants.values()), self.unit.arch)
        try:
            host.evaluate({})
        except (GemmlibError, ValueError):
            if not self.site or templates:
                raise
            fixed = {p: value for p, value in passed.items() if p.place != "argument"}
            self.site, host = None, replace(host, site=None, passed=fixed)
        return host
