"""16-bit activations times weights of 4 or 8 bits, which are unpacked in registers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gemmlib.core import abi, rules
from gemmlib.core.arch import Arch
from gemmlib.core.config import tile
from gemmlib.core.kernel import WeightSweep
from gemmlib.core.packing import RUN, STRIP, TILE_BYTES, Packing
from gemmlib.core.plan import Argument, Plan, Pointer, Struct, TensorMap, ceil_div
from gemmlib.core.problem import ANY_LAYOUT, Problem
from gemmlib.core.source import read_source
from gemmlib.core.templates import Template, TemplateArgument, template
from gemmlib.core.tiles import Tiles
from gemmlib.families import tma
from gemmlib.families.chunks import ROWS
from gemmlib.families.common import SUM_SLICES, BlockTiles, output, splits, switch
from gemmlib.families.gemv import GEMV_MMA, GemvMma
from gemmlib.families.hopper import HOPPER

_WGMMA = read_source("inference/quantized_wgmma.cu")
_OTHER_REGISTERS = 28
_ONE_GROUP = 2**30  # for every k that has one scale to a column, so that those share their code


def _packing(p: Problem) -> Packing:
    assert p.packing
    return p.packing


def _group(p: Problem) -> int:
    return _packing(p).group if _packing(p).group < p.k else _ONE_GROUP


def _weights(p: Problem) -> tuple[Template, Struct]:
    """A kernel's `PackedWeights`: its type and its value."""
    packing = _packing(p)
    extent = packing.extent(p.k, p.n)
    sizes = {name: np.int32(size) for name, size in extent._asdict().items()}
    return (
        template("PackedWeights", BITS=packing.bits, GROUP=_group(p)),
        Struct.of(codes=Pointer("b"), scales=Pointer("b", extent.code_bytes), **sizes),
    )


class QuantizedMma(GemvMma):
    name, source = "quantized_mma", read_source("inference/quantized_mma.cu")
    bm: int = tile(16, (8, 16, 32), least=8, most=64)
    bn: int = tile(32, (32, 64), least=16, most=128)
    warps: int = tile(4, (4, 8), most=32)
    unroll: int = tile(2, most=16)

    @property
    def constants(self) -> dict[str, TemplateArgument]:
        fit = self.arch.resident_blocks(self.threads, self.registers + _OTHER_REGISTERS, 0)
        return super().constants | {"RESIDENT": max(fit, 1), "Weights": _weights(self.problem)[0]}

    @property
    def arguments(self) -> dict[str, Argument]:
        p = self.problem
        return {
            "m": np.int32(p.m), "k": np.int32(p.k), "a": Pointer("a"), "lda": np.int32(p.a.ld),
            "w": _weights(p)[1],
        }  # fmt: skip

    @property
    def registers(self) -> int:
        chunks = self.bn // 4 + self.bm * _packing(self.problem).tile_k // 64
        return chunks * self.unroll + self.bm * self.bn // 32 + self.bm // 2

    def broken_rules(self) -> Iterator[str]:
        if self.unroll.bit_count() != 1:
            yield "unroll must be a power of two"
        yield from super().broken_rules()


class QuantizedWgmma(BlockTiles):
    """A block takes `bm` tokens and `bn` rows of W."""

    unit = "tensor core"
    bm: int = tile(256, (16, 64, 256), least=16, most=256)
    bn: int = tile(128, (64, 128), least=64, most=256)
    bk: int = tile(64, least=64, most=256)
    stages: int = tile(4, least=2, most=16)
    turns: int = tile(1, most=4)
    splits: int = splits()
    pdl: int = switch()

    @property
    def consumer_warps(self) -> int:
        return self.bn // STRIP * self.turns

    @property
    def threads(self) -> int:
        return 32 * self.consumer_warps + (tma.WARPGROUP if self.bm == 256 else 32)

    @property
    def groups(self) -> int:
        """The most that a k-tile can touch."""
        group = _group(self.problem)
        whole = group % self.bk == 0 or self.bk % group == 0
        return ceil_div(self.bk, group) if whole else (self.bk - RUN) // group + 2

    @property
    def stage_bytes(self) -> int:
        codes = self.bn * self.bk * _packing(self.problem).bits // 8
        return 2 * self.bm * self.bk + codes + ceil_div(2 * self.bn * self.groups, 1024) * 1024

    @property
    def shared_bytes(self) -> int:
        staging = (2 if self.bm > tma.BOX_ROWS else self.turns) * self.bn * tma.ROW_BYTES
        return self.stages * self.stage_bytes + staging + tma.BARRIER_BYTES

    @property
    def registers(self) -> int:
        """Of a consumer: accumulators, unpacked weights and the rest."""
        return self.bm // 2 + self.bk // 4 + (48 if self.bm <= 32 else 36)

    @property
    def resident(self) -> int:
        return max(self.arch.resident_blocks(self.threads, self.registers, self.shared_bytes), 1)

    @property
    def intensity(self) -> float:
        return 2 * self.bm * self.bn / (2 * self.bm + self.bn * _packing(self.problem).bits / 8)

    def broken_rules(self) -> Iterator[str]:
        yield from rules.powers_of_two(bm=self.bm, bk=self.bk)
        if self.bn % tma.BOX_ROWS:
            yield "bn must be a multiple of 64, the rows of W that a warpgroup takes"
        if self.turns > 1 and (self.bm > 32 or self.stages % self.turns):
            yield "with several turns, bm is 32 at most, and stages a multiple of turns"
        yield from rules.block_size(self.threads)
        warps = self.consumer_warps + 4 * (self.bm < 256)  # the producer's count by fours
        yield from rules.registers(self.registers, 32 * warps)
        yield from rules.shared_memory(self.shared_bytes, self.arch, dynamic=True)

    def plan(self) -> Plan:
        p = self.problem
        if not p.k:  # a tensor map cannot be empty
            return QUANTIZED_MMA.plan(p, {}, self.arch)
        out = output(p, self.splits, self.bk)
        swapped = BlockTiles(problem=p.transposed, arch=self.arch, bm=self.bn, bn=self.bm)
        grid, scheduler = tma.schedule(swapped, 1, out, self.bk, resident=self.resident)
        a_map = tma.tensor_map(Pointer("a"), p.a, p.m, p.k, 2, min(self.bm, tma.BOX_ROWS))
        c_map = tma.result_map(p, True) if out.slices == 1 else None
        arguments: dict[str, Argument] = {
            "a_map": a_map, **self._weight_maps(), "c_map": c_map or a_map,
            "scheduler": scheduler, "out": out.argument,
        }  # fmt: skip
        instance = template(
            "quantized_wgmma", T=p.dtype, BM=self.bm, BN=self.bn, BK=self.bk, STAGES=self.stages,
            TURNS=self.turns, GROUPS=self.groups, RESIDENT=self.resident, C_BY_TMA=bool(c_map),
            Weights=_weights(p)[0], Out=out.type,
        )  # fmt: skip
        launch = abi.launch(
            _WGMMA, instance, arguments, grid=grid,
            threads=self.threads, shared_bytes=self.shared_bytes, arch_specific=True,
        )  # fmt: skip
        return out.plan(abi.dependent(launch) if self.pdl else launch)

    def _weight_maps(self) -> dict[str, TensorMap]:
        """Of words. The codes go in rows of 128 bytes, so that they can be swizzled."""
        p, packing = self.problem, _packing(self.problem)
        extent, rows = packing.extent(p.k, p.n), TILE_BYTES // tma.ROW_BYTES
        strips, strip_bytes = self.bn // STRIP, extent.tiles * TILE_BYTES
        codes = TensorMap(
            Pointer("b"), 4, (32, extent.tiles * rows, extent.strips, 1),
            (tma.ROW_BYTES, strip_bytes, strip_bytes),
            (32, self.bk // packing.tile_k * rows, strips, 1),
        )  # fmt: skip
        scales = TensorMap(
            Pointer("b", extent.code_bytes), 4, (8 * extent.groups, extent.strips),
            (32 * extent.groups,), (8 * self.groups, strips), swizzle=0,
        )  # fmt: skip
        return {"b_map": codes, "scale_map": scales}


def _adapt(p: Problem, _arch: Arch) -> Tiles:
    """A warp's turn is 128 values of k, which is the usual group."""
    return {"bm": 8 if p.m <= 8 else 16, "unroll": 128 // p.packing.tile_k if p.packing else 2}


def _sweep(*tokens: int) -> WeightSweep:
    return WeightSweep(tuple((m, 14336, 4096) for m in tokens), "m", bits=4)


QUANTIZED_MMA = replace(
    GEMV_MMA,
    name="quantized_mma",
    idea="weights of 4 or 8 bits, unpacked in registers",
    sources=(QuantizedMma.source,),
    config=QuantizedMma,
    params={},
    after=None,
    packed=True,
    sweep=_sweep(1, 4, 16, 32, 64, 128),
    needs=lambda _: (ROWS, ANY_LAYOUT, ANY_LAYOUT),
    adapt=_adapt,
)
QUANTIZED_WGMMA = replace(
    QUANTIZED_MMA,
    name="quantized_wgmma",
    idea="unpacked weights as wgmma's operand in registers, for many tokens",
    sources=(_WGMMA, SUM_SLICES, QuantizedMma.source),
    config=QuantizedWgmma,
    params={},
    after="quantized_mma",
    sweep=_sweep(32, 64, 128, 512, 2048),
    adapt=lambda _problem, _arch: {},
    lacks=HOPPER.lacks,
    only_on=90,
)
QUANTIZED_KERNELS = (QUANTIZED_MMA, QUANTIZED_WGMMA)
