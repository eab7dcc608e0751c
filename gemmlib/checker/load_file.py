"""Finds the matrix products in a reader's file, and makes a `Kernel` of each."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from gemmlib.checker.inference.interpretation import interpret
from gemmlib.checker.inference.launch_candidates import LAUNCH_FLAGS
from gemmlib.checker.inference.options import Options
from gemmlib.checker.time_limit import KERNEL_SECONDS, time_limit
from gemmlib.core.kernel import Kernel
from gemmlib.dispatch.backends import target_arch
from gemmlib.errors import CompileError
from gemmlib.frontend.hopper_features import hopper_features
from gemmlib.frontend.host.statements import LaunchSite, find_launches
from gemmlib.frontend.host.values import Value
from gemmlib.frontend.instantiation import KernelName, find_kernel
from gemmlib.frontend.kernel_adapter import as_kernel
from gemmlib.frontend.parsed_kernel import ParsedKernel
from gemmlib.frontend.parsing import source_text, syntax
from gemmlib.frontend.parsing.device_code import DeviceCode
from gemmlib.frontend.parsing.embedded import CudaSource, sources_in
from gemmlib.frontend.parsing.global_matrices import with_matrix_parameters
from gemmlib.frontend.parsing.translation_unit import Declaration, HeaderSearch, TranslationUnit
from gemmlib.frontend.tensor_maps import MapOptions
from gemmlib.frontend.user_kernel import UserKernel

MAX_KERNELS = 32
_MAX_LAUNCHES, _MAX_SITES = 32, 128  # of one kernel: different launches, and all of them
_MAX_BORROWED = 3


@dataclass(frozen=True)
class FileKernel:
    """A `__global__` function, with each of its different launches.

    Attributes:
        caveats: what its verdict will not cover.
        unread_launch: why it cannot pass, if the file has a launch that was not followed.
        borrowed: if it has no launch, itself with those of kernels that take the same types.
    """

    function: str
    launches: tuple[ParsedKernel, ...]
    options: Options
    caveats: tuple[str, ...] = ()
    unread_launch: str = ""
    borrowed: tuple[ParsedKernel, ...] = ()

    @cached_property
    def kernels(self) -> list[Kernel]:
        """One for each launch. Raises ValueError if its parameters cannot be worked out."""
        with time_limit(KERNEL_SECONDS, "kernel"):
            found = [interpret(each, self.options) for each in self.launches]
        # A switch over a tile that the program chooses may have cases that it never reaches.
        found = [each for each in found if not _is_guessed_too_large(each)] or found
        if paths := ", ".join(map(str, self.launches[0].unit.nearby_headers)):
            said = f"No -I gave the folder of some headers, so it took {paths}."
            found = [each.noting(assumed=said, guessed="where its headers are") for each in found]
        for caveat in self.caveats:
            found = [each.noting(caveats=caveat) for each in found]
        if self.unread_launch:
            found = [each.noting(unread_launch=self.unread_launch) for each in found]
        return list(map(as_kernel, found))

    @property
    def may_be_product(self) -> bool:
        """A kernel with a name such as `addKernel` counts only if it is seen to multiply."""
        parsed = self.launches[0]
        try:
            return parsed.may_be_product and bool(not parsed.suggests_other_work or self.kernels)
        except (CompileError, ValueError):
            return False


@dataclass(frozen=True)
class LoadedFile:
    """The kernels of a file.

    Attributes:
        products: those that may be matrix products. There is at least one.
        others: the names of those that do something else.
        unreadable: why each of the rest could not be read, by name.
    """

    products: tuple[FileKernel, ...]
    others: tuple[str, ...]
    unreadable: Mapping[str, ValueError]

    def only_kernel(self) -> Kernel:
        products = self.products
        if len(products) > 1:
            products = tuple(x for x in products if x.launches[0].is_called_a_product) or products
        if len(products) > 1:
            names = ", ".join(each.function for each in products)
            raise ValueError(f"the source has the kernels {names}: pick one by its name")
        return products[0].kernels[0]


def from_file(path: str | os.PathLike[str], name: str | None) -> Kernel:
    """`Kernel.from_file`."""
    return read_file(Path(path), Options(name)).only_kernel()


def read_file(path: Path, options: Options) -> LoadedFile:
    """Read CUDA source, a notebook, or a Python file with CUDA in its strings."""
    sources = sources_in(path)
    if len(sources) > MAX_KERNELS:
        raise ValueError(f"{path.name} has over {MAX_KERNELS} CUDA sources: check a part of it")
    return read_sources(sources, path.parent, options)


def read_sources(sources: list[CudaSource], folder: Path, options: Options) -> LoadedFile:
    """Read sources whose headers are looked for from `folder`."""
    return _load([(each, _parse(each, options, folder)) for each in sources], options)


def read_text(text: str, options: Options) -> LoadedFile:
    """Read a cell's source. Its lines are cited as those of a file named after its kernel."""
    source = CudaSource("mm.cu", text)
    unit = _parse(source, options)
    names = (
        [KernelName.of(options.name).function]
        if options.name
        else [x.function for x in unit.kernels]
    )
    if names and "mm" not in names:
        unit = _parse(source._replace(name=f"{names[-1]}.cu"), options)
    return _load([(source, unit)], options)


def _parse(source: CudaSource, options: Options, folder: Path | None = None) -> TranslationUnit:
    """Unless an architecture is named, a source with Hopper's instructions is read for Hopper."""
    search = HeaderSearch(folder, options.include_dirs, source.headers, options.macros)

    def parsed(text: str, arch: str | None) -> TranslationUnit:
        return TranslationUnit(
            source.name, text, target_arch(arch), search, None, source.is_python_string
        )

    unit = parsed(source.text, options.arch)
    if rewritten := len(unit.kernels) <= MAX_KERNELS and with_matrix_parameters(unit):
        unit = parsed(rewritten, options.arch)
    features = (hopper_features(DeviceCode(unit, each)) for each in unit.kernels[:MAX_KERNELS])
    if options.arch is None and any(each.unsupported_reason(unit.arch) for each in features):
        return parsed(rewritten or source.text, "sm_90")
    return unit


def _load(units: list[tuple[CudaSource, TranslationUnit]], options: Options) -> LoadedFile:
    named = KernelName.of(options.name) if options.name else None
    unreadable = {x: why for _, unit in units for x, why in unit.unparsed_kernels.items()}
    functions = [each.function for _, unit in units for each in unit.kernels]
    if not functions and unreadable:
        raise next(iter(unreadable.values()))
    if not functions and units and (line := units[0][1].hidden_kernel_line):
        raise ValueError(
            f"the condition on line {line} leaves out its kernels. Give the macros of its build "
            "with -D."
        )
    if not functions:
        missing = "".join(unit.missing_text for _, unit in units)
        raise ValueError(f"the source has no __global__ function{missing}")
    if named and named.function not in functions:
        find_kernel(units[0][1], named.function)  # raises
    if not named and len(functions) > MAX_KERNELS:
        raise ValueError(f"the source has over {MAX_KERNELS} kernels: pick one with --name")
    every = [each for pair in units for each in _file_kernels(*pair, named, options)]
    is_asked_for = named or ((options.sets_grid or options.roles) and len(every) == 1)
    products = [each for each in every if is_asked_for or each.may_be_product]
    if not products and len(every) == 1 and every[0].launches[0].refusal():
        products = every  # the reason for its refusal says more
    others = tuple(each.function for each in every if each not in products)
    if not products:
        raise no_product_error(others)
    return LoadedFile(tuple(products), others, {} if named else unreadable)


def no_product_error(others: tuple[str, ...]) -> ValueError:
    return ValueError(
        f"no kernel of the source looks like a matrix product; it has {', '.join(others)}. To have "
        "one checked as a product, give its name with --name. gemmlib.launch runs any kernel."
    )


def _file_kernels(
    source: CudaSource, unit: TranslationUnit, named: KernelName | None, options: Options
) -> Iterator[FileKernel]:
    kernels = [each for each in unit.kernels if not named or each.function == named.function]
    sites, constants = find_launches(unit) if kernels else ([], {})
    broken = (x for x in unit.declarations if x.node.has_error and x.file == unit.name)
    caveats = (
        *source.caveats,
        *(f"line {x.line}, which could not be parsed" for x in islice(broken, 1)),
    )
    for kernel in kernels:
        own = [each for each in sites if each.kernel == unit.host_name(kernel, kernel.function)]
        unread = "" if options.sets_grid else _unread_launch(unit, kernel, own)
        if not (own or unread or options.sets_grid):
            unread = _misnamed_launch(unit, kernel, sites)
        launches = _launches(
            unit, kernel, own, constants, options, named.arguments if named else None
        )
        if len(launches) > _MAX_LAUNCHES or (len(own) > _MAX_SITES and not named):
            unread = f"it is launched in over {_MAX_LAUNCHES} ways. Pick an instance with --name."
        lent = [] if own or unread or options.sets_grid else _sites_of_twins(unit, kernel, sites)
        borrowed = _launches(unit, kernel, lent, constants, options, None) if lent else ()
        yield FileKernel(
            kernel.function, launches[:_MAX_LAUNCHES], options, caveats, unread,
            borrowed[:_MAX_BORROWED],
        )  # fmt: skip


def _sites_of_twins(
    unit: TranslationUnit, kernel: Declaration, sites: list[LaunchSite]
) -> list[LaunchSite]:
    """The launches of the kernels with the same parameters, as two versions of a product have."""

    def signature(each: Declaration) -> list[str]:
        listed = *syntax.parameters(each.node), *(syntax.template_parameters(each.node) or ())
        return [re.sub(r"\bconst\b|\s", "", syntax.text(parameter)) for parameter in listed]

    twins = {
        unit.host_name(x, x.function) for x in unit.kernels if signature(x) == signature(kernel)
    }
    return [each for each in sites if each.kernel in twins]


def _misnamed_launch(unit: TranslationUnit, kernel: Declaration, sites: list[LaunchSite]) -> str:
    """Why a kernel with no launch cannot pass, if a launch that would fit it has another name."""
    declared = {unit.host_name(each, name) for each in unit.declarations for name in each.names}
    count = len(syntax.parameters(kernel.node))
    for site in sites:
        if site.kernel and site.kernel not in declared and len(site.arguments) == count:
            return (
                f"nothing launches it, and line {site.line} launches {site.kernel}, which the file "
                f"does not declare{unit.missing_text}. If you mean this kernel, correct that name."
            )
    return ""


def _unread_launch(unit: TranslationUnit, kernel: Declaration, sites: list[LaunchSite]) -> str:
    """Why a launch of the kernel, which the host code seems to have, is not among `sites`."""
    followed = {(site.file, site.line) for site in sites}
    # If any launch was followed, only a direct one is missed: the name has other uses too.
    pattern = rf"\b((?:\w+::)*{kernel.function})\b" + r"[^;(){}]*?(?=< *< *<)" * bool(sites)
    namesakes = {unit.host_name(x, x.function) for x in unit.kernels if x.scope != kernel.scope}
    for each in unit.declarations:
        is_host_function = each.function and "{" in each.code and each not in unit.kernels
        is_table = not each.function and "=" in each.code
        body = each.code.find("{") if each.function else 0
        for use in (
            re.compile(pattern).finditer(each.code, body) if is_host_function or is_table else ()
        ):
            line = source_text.line_at(unit.files[each.file], each.start + use.end())
            is_another = (
                each.function == kernel.function or unit.host_name(each, use[1]) in namesakes
            )
            if (each.file, line) not in followed and not is_another:
                return (
                    f"gemmlib could not follow how line {line} launches it{unit.missing_text}. "
                    f"{LAUNCH_FLAGS}"
                )
    return ""


def _launches(
    unit: TranslationUnit,
    kernel: Declaration,
    sites: list[LaunchSite],
    constants: dict[str, Value],
    options: Options,
    arguments: tuple[str, ...] | None,
) -> tuple[ParsedKernel, ...]:
    """One for each different launch that the program makes when it is run with no arguments."""
    maps = MapOptions(options.boxes, options.swizzles, options.dtype)
    if sum(each.function == kernel.function for each in unit.kernels) > 1:  # overloads
        sites = [
            each for each in sites if len(each.arguments) == len(syntax.parameters(kernel.node))
        ]
    found = [ParsedKernel(unit, kernel, site, constants, maps) for site in sites[:_MAX_SITES]]
    if arguments is not None:  # the launch of another instance would not fit this one
        found = [each for each in found if each.instance_text == arguments]
    if not found:
        return (ParsedKernel(unit, kernel, None, constants, maps, arguments),)
    if len(found) == 1 or not found[0].may_be_product or found[0].refusal():
        return (found[0],)
    distinct: dict[object, ParsedKernel] = {}
    for each in [each for each in found if each.host.is_reached] or found:
        numbers, site = each.host.evaluate({}), each.site
        passed = [value.buffer or numbers.get(value) for value in each.host.passed.values()]
        key = (
            each.instance_text,
            site and site.written,
            *map(numbers.get, each.host.settings),
            *passed,
        )
        distinct.setdefault(key, each)
    return tuple(distinct.values())


def _is_guessed_too_large(kernel: UserKernel) -> bool:
    config = kernel.host.config((64, 64, 64)) if kernel.host and kernel.host.guess else None
    return bool(config and config.broken_limit(kernel.code.unit.arch))
