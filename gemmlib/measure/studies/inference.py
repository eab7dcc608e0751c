"""Studies of few tokens, of quantized weights and of batches. Weights are read from DRAM."""

from collections.abc import Callable

from gemmlib.core.problem import Problem
from gemmlib.core.quantized_layout import QuantizedLayout
from gemmlib.families.gemv import GEMV_STEPS
from gemmlib.measure.studies.layers import LINEAR
from gemmlib.measure.study import BenchmarkCase, comparison

Batches = tuple[tuple[int, int, int, int], ...]  # (matrices, m, n, k)

GEMV_TOKENS = 1, 4, 8
_LARGE_GPU = 4096  # the `large_side` of a large GPU; the others get smaller problems
_LAYERS = (
    (28672, 4096), (4096, 14336), (10240, 8192), (8192, 8192), (5120, 5120), (6144, 4096),
    (4096, 4096),
)  # fmt: skip
# These are held out: no rule may be fitted to them.
HELD_OUT_LAYERS = (
    (22016, 4096), (15360, 5120), (3584, 18944), (12288, 4096), (6656, 6656), (9216, 3072),
    (3072, 8192), (4608, 3584),
)  # fmt: skip
_BATCHES: Batches = (
    (8, 2048, 2048, 2048), (96, 1024, 1024, 64), (96, 1024, 64, 1024), (256, 128, 128, 128),
    (4096, 32, 32, 32), (100_000, 8, 8, 8), (64, 197, 197, 64),
)  # fmt: skip
# These are held out: no rule may be fitted to them.
HELD_OUT_BATCHES: Batches = (
    (6, 1536, 2560, 1792), (64, 768, 768, 128), (128, 512, 80, 512), (500, 96, 160, 96),
    (3000, 48, 24, 40), (250_000, 4, 6, 5), (48, 257, 257, 64),
)  # fmt: skip


def _linear(m: int, n: int, k: int) -> Problem:
    return Problem.dense(m, n, k, "float16", orders=LINEAR)


def _gemv_steps(_side: int) -> list[BenchmarkCase]:
    return [
        BenchmarkCase(f"{step.name}, m={m}", step.name, _linear(m, 6144, 4096), cold=True)
        for m in GEMV_TOKENS
        for step in GEMV_STEPS
    ]


def _quantized_case(label: str, m: int, n: int, k: int, bits: int = 4) -> BenchmarkCase:
    return BenchmarkCase(
        label, "auto", _linear(m, n, k).with_quantized_b(QuantizedLayout(bits)), cold=True
    )


def _by_tokens(side: int) -> list[BenchmarkCase]:
    n, k = (28672, 8192) if side == _LARGE_GPU else (14336, 4096)
    return [_quantized_case(f"{m}×{n}×{k}", m, n, k) for m in (1, 8, 16, 32, 64, 128, 512, 2048)]


def _plain_and_tuned(_side: int) -> list[BenchmarkCase]:
    """The chapter's kernel beside the library's choice, on the layer that its explorer uses."""
    return [
        BenchmarkCase(
            f"{m} token{'s' * (m > 1)}, {way}", kernel,
            _linear(m, 14336, 4096).with_quantized_b(QuantizedLayout()), cold=True,
        )
        for m in (1, 8, 32, 128, 512)
        for way, kernel in (("ours", "gemv_int4"), ("auto", "auto"))
    ]  # fmt: skip


def _by_layer(_side: int) -> list[BenchmarkCase]:
    layers = *((n, k, 4) for n, k in _LAYERS), (28672, 4096, 8)
    return [
        _quantized_case(f"{m}×{n}×{k}, {bits} bits", m, n, k, bits)
        for n, k, bits in layers
        for m in (1, 16)
    ]


def _other_layers(_side: int) -> list[BenchmarkCase]:
    return [
        _quantized_case(f"{m}×{n}×{k}", m, n, k) for n, k in HELD_OUT_LAYERS for m in (1, 8, 16)
    ]


def _tma_design_steps(_side: int) -> list[BenchmarkCase]:
    """The design steps of `quantized_tma`, each with about one block for each SM of an H100."""
    small = {"bk": 128, "stages": 12, "turns": 4, "pdl": 1}
    cases = []
    for n, k, strips, pair in (
        (5120, 5120, 3, {"bn": 80, "stages": 6, "turns": 3, "pdl": 1}),
        (4096, 4096, 2, {"bn": 64, "stages": 6, "producers": 2, "pdl": 1}),
        (2048, 8192, 1, small | {"bn": 32, "producers": 4}),
    ):
        whole = small | {"bn": 16 * strips, "cluster": 1}
        steps = (
            ("x from L2", "quantized_mma", {"bn": 16 * strips, "warps": 8 if strips > 2 else 16}),
            ("TMA", "quantized_tma", whole),
            ("4 producers", "quantized_tma", whole | {"producers": 4}),
            ("clusters", "quantized_tma", pair),
        )
        problem = _linear(16, n, k).with_quantized_b(QuantizedLayout(4))
        cases += [
            BenchmarkCase(f"{n}×{k}: {step}", kernel, problem, tiles=tiles, cold=True)
            for step, kernel, tiles in steps
        ]
    return cases


def _batches(batches: Batches, dtype: str) -> Callable[[int], list[BenchmarkCase]]:
    return lambda side: [
        BenchmarkCase(
            f"{count:,} of {m}×{n}×{k}", "auto", Problem.dense(m, n, k, dtype).batched(count)
        )
        for full_count, m, n, k in batches
        for count in [full_count if side == _LARGE_GPU else full_count // 4]
    ]


STUDIES = (
    comparison("gemv_steps", "The GEMV ladder on 6144 × 4096 weights", _gemv_steps),
    comparison("quantized_tokens", "4-bit weights, by the number of tokens", _by_tokens),
    comparison("quantized_plain", "4-bit weights of 14336 × 4096", _plain_and_tuned),
    comparison("quantized_layers", "Quantized weights of other shapes", _by_layer),
    comparison("other_quantized_layers", "4-bit weights of yet other shapes", _other_layers),
    comparison("quantized_levers", "16 tokens on small layers of 4-bit weights", _tma_design_steps),
    comparison("batches_fp16", "Batches in FP16", _batches(_BATCHES, "float16")),
    comparison("batches_fp32", "Batches in FP32", _batches(_BATCHES, "float32")),
    comparison(
        "other_batches_fp32", "Other batches in FP32", _batches(HELD_OUT_BATCHES, "float32")
    ),
)
