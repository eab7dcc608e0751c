"""The entries for FP16, BF16, TF32 and 8 bits: `tensor_core`, or without tensor cores `dp4a`."""

from dataclasses import replace

import numpy as np

from gemmlib.core.arch import Arch
from gemmlib.core.mma_instructions import instruction_for
from gemmlib.core.problem import DTYPES, FLOAT8, Problem
from gemmlib.families.chunked_copies import CHUNK_BYTES
from gemmlib.families.dp4a import DP4A
from gemmlib.families.mma import TENSOR_CORE
from gemmlib.families.tma import has_wgmma
from gemmlib.heuristics import shortlist
from gemmlib.heuristics.cost_model import Numbers, Variant
from gemmlib.heuristics.mma_cost import MmaModel
from gemmlib.heuristics.table.hopper import suits_gemv, suits_wgmma
from gemmlib.heuristics.table_entry import Selection, TableEntry, TileOption

# (bm, bn, bytes along k, wm, wn, stages), and speed on a large problem as a share of the best's.
Rows = tuple[tuple[tuple[int, int, int, int, int, int], float], ...]

_TURING: Rows = (  # two blocks fit 64 KB; without cp.async, a third stage is useless
    ((128, 128, 64, 64, 64, 2), 1.0),
    ((64, 128, 64, 32, 64, 2), 0.8),
    ((64, 64, 128, 32, 32, 2), 0.6),
    ((16, 64, 128, 16, 16, 2), 0.25),
)
_AMPERE: Rows = (  # two blocks fit 100 KB
    ((128, 128, 64, 64, 64, 3), 1.0),
    ((64, 128, 64, 32, 64, 4), 0.8),
    ((64, 64, 128, 32, 32, 3), 0.65),
    ((32, 32, 128, 16, 16, 4), 0.3),
    ((16, 64, 128, 16, 16, 4), 0.28),
)
_HOPPER: Rows = (
    ((128, 256, 128, 64, 64, 3), 1.0),
    ((128, 128, 128, 64, 64, 3), 0.96),
    ((64, 128, 128, 32, 64, 4), 0.77),
    ((128, 64, 128, 64, 32, 4), 0.77),
    ((64, 64, 256, 32, 32, 3), 0.63),
    ((32, 64, 256, 16, 32, 4), 0.43),
    ((64, 32, 256, 32, 16, 4), 0.43),
    ((32, 32, 256, 16, 16, 4), 0.30),
    ((16, 64, 256, 16, 16, 4), 0.28),
)
_MEASURED_ON = {90: "NVIDIA H100 80GB HBM3"}


class TensorCoreModel(MmaModel):
    def applies(self, m: Numbers, k: Numbers) -> Numbers:
        """On sm_90, `tensor_core` gets only the products that Hopper's entry passes on."""
        p = self.problem
        taken = suits_wgmma(p, m, k) | suits_gemv(p, self.arch, m, k)
        return np.logical_not(has_wgmma(self.arch) & taken)

    def selection(self, variant: Variant, splits: int) -> Selection:
        plain = super().selection(variant, splits)
        return replace(plain, tiles=plain.tiles | {"pdl": int(has_wgmma(self.arch))})


def _select(entry: TableEntry, p: Problem, arch: Arch) -> Selection:
    return shortlist.select(TensorCoreModel(entry, p, arch))


def _tensor_core(arch: int, dtype: str, precision: str, rows: Rows) -> TableEntry:
    size = DTYPES[dtype].itemsize
    # FP8 needs registers to be widened in, or for its partial sums.
    widest = 32 if dtype in FLOAT8 else 64
    options = tuple(
        TileOption(
            {
                "bm": bm,
                "bn": bn,
                "bk": k_bytes // size,
                "wm": wm,
                "wn": min(wn, widest),
                "stages": n,
            },
            speed,
        )
        for (bm, bn, k_bytes, wm, wn, n), speed in rows
        if bn <= 4 * widest
    )
    instruction = instruction_for("mma.sync", dtype, arch)
    assert instruction
    return TableEntry(
        "tensor core", arch, dtype, TENSOR_CORE, options, instruction.shape, CHUNK_BYTES,
        precision, measured_on=_MEASURED_ON.get(arch) if dtype == "float16" else None,
        select=_select,
    )  # fmt: skip


ENTRIES = (
    *(_tensor_core(75, dtype, "ieee", _TURING) for dtype in ("float16", "int8", "uint8", *FLOAT8)),
    *(
        _tensor_core(arch, dtype, precision, rows)
        for arch, rows in ((80, _AMPERE), (90, _HOPPER), (120, _AMPERE))
        for dtype, precision in TENSOR_CORE.types
    ),
    *(
        TableEntry(
            "fma", 75, dtype, DP4A, (TileOption({"bm": 128, "bn": 128, "bk": 32}),), (1, 1, 4),
            CHUNK_BYTES,
        )
        for dtype, _ in DP4A.types
    ),
)  # fmt: skip
