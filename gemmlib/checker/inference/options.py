"""The user's options for reading a file. Each replaces something that is read or guessed."""

from dataclasses import dataclass
from pathlib import Path

from gemmlib.core.plan import Dim3
from gemmlib.core.problem import Order
from gemmlib.frontend.roles import Orders


@dataclass(frozen=True)
class Options:
    name: str | None = None
    block: Dim3 | None = None
    tile: tuple[int, int] | None = None  # rows and columns of C for one block
    rows: str | None = None  # the grid's axis along the rows of C
    shared_bytes: int | None = None
    b_order: Order | None = None
    orders: Orders | None = None
    roles: tuple[str, ...] | None = None
    dtype: str | None = None
    arch: str | None = None
    boxes: tuple[tuple[int, ...], ...] = ()  # of its tensor maps
    swizzles: tuple[int, ...] = ()
    include_dirs: tuple[Path, ...] = ()
    macros: tuple[tuple[str, str], ...] = ()  # the names and values that -D gives
    as_declared: bool = False  # the likeliest roles stand, with no trial, as an exercise needs
    allows_self_product: bool = False  # also take Aᵀ · A or A · A, which `gemm` could not run

    @property
    def sets_grid(self) -> bool:
        return bool(self.block or self.tile or self.rows)
