"""Compiling a layer's other kernels in the background, once its number of tokens starts to vary."""

from contextlib import suppress
from functools import lru_cache

from gemmlib.compiler import build
from gemmlib.core.problem import Problem
from gemmlib.dispatch.backends import Backend
from gemmlib.dispatch.token_counts import covering_programs, programs_for, with_tokens
from gemmlib.gpu.device import current_device
from gemmlib.heuristics.shortlist import token_axis

_ENOUGH_COUNTS = 2  # not counting 1, so that generating text from one prompt starts nothing
_LIKELY_COUNTS = range(32, 2049, 32)


@lru_cache(maxsize=1024)
def _counts_seen(layer: Problem) -> set[int]:
    return set()


def compile_ahead(problem: Problem, backend: Backend) -> None:
    """Note a product for kernel="auto" on the current GPU. Which kernel runs does not change."""
    layer = with_tokens(problem, 2)
    seen = _counts_seen(layer)
    tokens = getattr(problem, token_axis(problem))
    if len(seen) < _ENOUGH_COUNTS and problem.flops and tokens > 1:
        seen.add(tokens)
        if len(seen) == _ENOUGH_COUNTS:
            arch, name, chip = backend.arch, backend.gpu_name, current_device().chip
            with suppress(ValueError):  # some number of tokens is too large for this epilogue
                # The likeliest programs compile while the full list is being drawn up.
                for count in (tokens, *_LIKELY_COUNTS):
                    build.prebuild(programs_for(with_tokens(layer, count), arch, name), arch, chip)
                build.prebuild(covering_programs(layer, arch, name), arch, chip)
