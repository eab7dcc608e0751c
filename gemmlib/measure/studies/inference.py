"""Few tokens, quantized weights and batches. Weights come from DRAM every time."""

from collections.abc import Callable

from gemmlib.core.packing import Packing
from gemmlib.core.problem import Problem
from gemmlib.families.gemv import GEMV_STEPS
from gemmlib.measure.studies.models import LINEAR
from gemmlib.measure.study import Entry, comparison

Batches = tuple[tuple[int, int, int, int], ...]  # (matrices, m, n, k)

GEMV_TOKENS = 1, 4, 16
_LARGE_GPU = 4096  # its `large_side`; others get smaller problems
_BATCHES: Batches = (
    (8, 2048, 2048, 2048), (96, 1024, 1024, 64), (96, 1024, 64, 1024), (256, 128, 128, 128),
    (4096, 32, 32, 32), (100_000, 8, 8, 8), (64, 197, 197, 64),
)  # fmt: skip
# No rule may be fitted to these.
_OTHER_BATCHES: Batches = (
    (6, 1536, 2560, 1792), (64, 768, 768, 128), (128, 512, 80, 512), (500, 96, 160, 96),
    (3000, 48, 24, 40), (250_000, 4, 6, 5), (48, 257, 257, 64),
)  # fmt: skip


def _linear(m: int, n: int, k: int) -> Problem:
    return Problem.dense(m, n, k, "float16", orders=LINEAR)


def _gemv_steps(_side: int) -> list[Entry]:
    return [
        Entry(f"{step.name}, m={m}", step.name, _linear(m, 6144, 4096), cold=True)
        for m in GEMV_TOKENS
        for step in GEMV_STEPS
    ]


def _packed(label: str, m: int, n: int, k: int, bits: int = 4) -> Entry:
    return Entry(label, "auto", _linear(m, n, k).packed(Packing(bits)), cold=True)


def _by_tokens(side: int) -> list[Entry]:
    n, k = (28672, 8192) if side == _LARGE_GPU else (14336, 4096)
    return [_packed(f"{m}×{n}×{k}", m, n, k) for m in (1, 8, 16, 32, 64, 128, 512, 2048)]


def _by_layer(_side: int) -> list[Entry]:
    shapes = (28672, 4096), (4096, 14336), (10240, 8192), (8192, 8192), (6144, 4096), (4096, 4096)
    layers = *((n, k, 4) for n, k in shapes), (28672, 4096, 8)
    return [
        _packed(f"{m}×{n}×{k}, {bits} bits", m, n, k, bits)
        for n, k, bits in layers
        for m in (1, 16)
    ]


def _batches(batches: Batches, dtype: str) -> Callable[[int], list[Entry]]:
    return lambda side: [
        Entry(f"{count:,} of {m}×{n}×{k}", "auto", Problem.dense(m, n, k, dtype).batched(count))
        for most, m, n, k in batches
        for count in [most if side == _LARGE_GPU else most // 4]
    ]


STUDIES = (
    comparison("gemv_steps", "The GEMV ladder on 6144 × 4096 weights", _gemv_steps),
    comparison("quantized_tokens", "4-bit weights, by the number of tokens", _by_tokens),
    comparison("quantized_layers", "Quantized weights of other shapes", _by_layer),
    comparison("batches_fp16", "Batches in FP16", _batches(_BATCHES, "float16")),
    comparison("batches_fp32", "Batches in FP32", _batches(_BATCHES, "float32")),
    comparison("other_batches_fp16", "Other batches in FP16", _batches(_OTHER_BATCHES, "float16")),
    comparison("other_batches_fp32", "Other batches in FP32", _batches(_OTHER_BATCHES, "float32")),
)
