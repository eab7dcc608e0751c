"""Choosing among a few variants for each layer, so that a new number of tokens rarely compiles.

A model multiplies the same weights by any number of tokens, and nearly every number has its own
fastest variant. So the first product with some weights draws up a shortlist: the few variants that
together lose the least time over all numbers of tokens. Each number gets the fastest of those, so
the answer never depends on what ran before.
"""

from bisect import bisect_left
from dataclasses import replace
from functools import lru_cache
from typing import Literal

import numpy as np

from gemmlib.core.problem import Epilogue, Problem
from gemmlib.heuristics.cost_model import CostModel, Numbers, Variant
from gemmlib.heuristics.table_entry import Selection

# A number of tokens is rounded up to the next of these before its time is estimated.
BUCKET_ENDS = (
    *range(8, 1024, 8),
    *(steps * 2**power for power in range(4, 8) for steps in range(64, 128)),  # from 1,024
    *(steps * 2**power for power in range(9, 13) for steps in range(32, 64)),  # from 16,384
    *(2**power for power in range(18, 32)),
)
_BUCKETS_AT_ONCE = 16  # that are estimated together, when the first of them is needed

# The numbers of tokens that a shortlist is made for, in groups, each with its share of the weight.
_EXPECTED = (
    (range(24, 2048, 40), 0.4),  # prompts of any length
    (range(40, 400, 8), 0.25),  # short prompts, where the best tiles change most often
    (tuple(2**power for power in range(3, 14)), 0.2),  # the batch sizes that people choose
    ((*range(2176, 8192, 384), 11008, 2**14, 2**15, 2**16, 2**18, 2**31), 0.15),  # training
)


def token_axis(problem: Problem) -> Literal["m", "k"]:
    """The size that counts tokens if the product belongs to a linear layer.

    That is m in `x @ W.T` and in the gradient of x. In the gradient of the weights, `dy.T @ x`, it
    is k, and only there is A column-major.
    """
    return "m" if problem.a.order == "row" else "k"


def select(model: CostModel) -> Selection:
    """The fastest variant on the shortlist of the layer that the model's problem belongs to."""
    p = model.problem
    axis = token_axis(p)
    m, k = (0, p.k) if axis == "m" else (p.m, 0)
    layer = replace(p, m=m, k=k, epilogue=Epilogue(activation=p.epilogue.activation))
    bucket = min(bisect_left(BUCKET_ENDS, getattr(p, axis)), len(BUCKET_ENDS) - 1)
    run, place = divmod(bucket, _BUCKETS_AT_ONCE)
    choices = _choices_by_bucket(type(model)(model.entry, layer, model.arch), run)
    return model.selection(*choices[place])


def clear_cache() -> None:
    """Call this after changing a cost model's constants."""
    _choices_by_bucket.cache_clear()
    shortlist.cache_clear()


@lru_cache(maxsize=8192)
def _choices_by_bucket(model: CostModel, run: int) -> list[tuple[Variant, int]]:
    variants, ends = shortlist(model), BUCKET_ENDS[run * _BUCKETS_AT_ONCE :][:_BUCKETS_AT_ONCE]
    times, splits = model.all_times(variants, *_m_and_k(model.problem, ends))
    times, splits = (np.concatenate(array, axis=1) for array in (times, splits))
    fastest = times.argmin(axis=1)
    counts = splits[np.arange(len(fastest)), fastest].astype(int)
    return [
        (variants[index % len(variants)], count)
        for index, count in zip(fastest.tolist(), counts.tolist(), strict=True)
    ]


@lru_cache(maxsize=256)
def shortlist(model: CostModel) -> list[Variant]:
    """The variants to choose from. The problem's own number of tokens has no influence.

    The best variant for as many tokens as C has columns is always among them, so that a square
    product loses nothing.
    """
    if model.max_variants is None:
        return model.variants()
    groups = ((max(model.problem.n, 1),), 0), *_EXPECTED
    m, k = _m_and_k(model.problem, [size for sizes, _ in groups for size in sizes])
    weights = np.array([[share / len(sizes)] for sizes, share in groups for _ in sizes])
    applies = np.broadcast_to(model.applies(m, k), weights.shape)
    variants = model.variants()
    times = model.all_times(variants, m, k)[0].min(axis=0)
    slowdown = np.minimum(times / times.min(axis=1, keepdims=True), 10)
    # The fourth power makes one large loss count for more than many small ones.
    losses = weights * applies * np.square(np.square(slowdown)) / 4
    for_square = [int(times[0].argmin())] if applies[0, 0] else []
    columns = _cheapest_columns(losses, for_square, model.max_variants, model.min_gain)
    return [variants[index] for index in columns]


def _cheapest_columns(
    losses: Numbers, required: list[int], most: int, min_gain: float
) -> list[int]:
    """A few columns, chosen greedily so that each row's smallest loss in them has a small sum."""

    def best_addition(columns: list[int]) -> tuple[int, float]:
        so_far = losses[:, columns].min(axis=1, keepdims=True, initial=np.inf)
        totals = np.minimum(losses, so_far).sum(axis=0)
        return int(totals.argmin()), float(totals.min())

    chosen, total = list(required), losses[:, required].min(axis=1, initial=np.inf).sum()
    while len(chosen) < most:
        column, new_total = best_addition(chosen)
        if new_total > total - min_gain:
            break
        chosen.append(column)
        # Beside the new column, another may now do better than one that was chosen earlier.
        for place in range(len(required), len(chosen)):
            chosen[place], total = best_addition(chosen[:place] + chosen[place + 1 :])
    return sorted(set(chosen))


def _m_and_k(problem: Problem, tokens: Numbers) -> tuple[Numbers, Numbers]:
    column = np.array(tokens, float)[:, None]
    return (column, problem.k) if token_axis(problem) == "m" else (problem.m, column)
