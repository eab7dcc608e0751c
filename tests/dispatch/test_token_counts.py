"""A layer needs only a few programs for all numbers of tokens, and they can be listed."""

import random
from dataclasses import replace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gemmlib.core.arch import ARCHS
from gemmlib.core.problem import FLOAT8, Epilogue, Problem
from gemmlib.core.quantized_layout import QuantizedLayout
from gemmlib.dispatch.choice import make_choice
from gemmlib.dispatch.token_counts import covering_token_counts, programs_for
from gemmlib.heuristics import shortlist

FORMATS = {  # name -> (dtype, precision, bits of a quantized weight)
    "FP16": ("float16", "ieee", None),
    "BF16": ("bfloat16", "ieee", None),
    "FP8": (FLOAT8[0], "ieee", None),
    "FP32": ("float32", "ieee", None),
    "TF32": ("float32", "tf32", None),
    "FP64": ("float64", "ieee", None),
    "4 bits": ("float16", "ieee", 4),
    "8 bits": ("float16", "ieee", 8),
}
PRODUCTS = ("forward", "input gradient", "weight gradient")
# These take a tenth of a second to compile, beside the kernel that they follow or precede.
SMALL_KERNELS = ("sum_slices", "fix_up", "copy_operand")


def layer_product(product, tokens, outputs, inputs, format_name):
    dtype, precision, bits = FORMATS[format_name]
    shape, orders = {
        "forward": ((tokens, outputs, inputs), ("row", "col", "row")),
        "input gradient": ((tokens, inputs, outputs), ("row", "row", "row")),
        "weight gradient": ((outputs, inputs, tokens), ("col", "row", "row")),
    }[product]
    problem = Problem.dense(*shape, dtype, precision=precision, orders=orders)
    return problem.with_quantized_b(QuantizedLayout(bits)) if bits else problem


def is_supported(product, format_name, arch):
    needs_ampere = format_name in ("BF16", "TF32")
    forward_only = FORMATS[format_name][2] or format_name == "FP8"
    return (arch.number >= 80 or not needs_ampere) and (product == "forward" or not forward_only)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_89", "sm_90"])
@pytest.mark.parametrize("format_name", ["FP16", "BF16", "FP8", "FP32", "4 bits"])
def test_sixty_prompt_lengths_compile_few_kernels(arch, format_name):
    lengths = random.Random(0).sample(range(33, 2048), 60)
    for product in PRODUCTS:
        if is_supported(product, format_name, ARCHS[arch]):
            problems = (layer_product(product, m, 6144, 4096, format_name) for m in lengths)
            programs = set().union(*(programs_for(p, ARCHS[arch]) for p in problems))
            entries = [x.entry for x in programs if not x.entry.startswith(SMALL_KERNELS)]
            assert len(entries) <= (28 if entries[0].startswith("hopper<") else 6), product


sides = st.one_of(st.sampled_from([64, 768, 4096, 6144, 14336, 50257]), st.integers(2, 9000))
tokens = st.one_of(
    st.integers(2, 300),
    st.integers(2, 5000),
    st.integers(2, 10**6),
    st.builds(lambda count, power: count << power, st.integers(1, 40), st.integers(1, 9)),
)


@settings(max_examples=60)
@given(
    st.sampled_from(PRODUCTS),
    st.sampled_from(list(FORMATS)),
    st.sampled_from(["sm_90", "sm_90", "sm_75", "sm_80", "sm_89"]).map(ARCHS.get),
    st.tuples(sides, sides),
    st.sampled_from([None, "silu"]),
    st.lists(tokens, min_size=40, max_size=40, unique=True),
)
def test_the_listed_counts_cover_every_other(product, format_name, arch, sides, activation, others):
    assume(is_supported(product, format_name, arch))

    def problem(count):
        plain = layer_product(product, count, *sides, format_name)
        return replace(plain, epilogue=Epilogue(activation=activation))

    counts = covering_token_counts(problem(100), arch)
    assert counts[0] == 1 and len(counts) <= 64
    listed = set().union(*(programs_for(problem(count), arch) for count in counts[1:]))
    for count in others:
        assert [x.entry for x in programs_for(problem(count), arch) - listed] == [], count


def test_a_choice_does_not_depend_on_the_lengths_before_it():
    problems = [layer_product("forward", m, 6144, 4096, "FP16") for m in range(40, 2048, 97)]
    shortlist.clear_cache()
    rising = [make_choice(p, ARCHS["sm_90"]) for p in problems]
    shortlist.clear_cache()
    assert [make_choice(p, ARCHS["sm_90"]) for p in problems[::-1]][::-1] == rising


def test_a_new_length_estimates_nothing(monkeypatch):
    make_choice(layer_product("forward", 100, 6144, 4096, "FP16"), ARCHS["sm_90"])
    monkeypatch.delattr(shortlist.CostModel, "all_times")
    choice = make_choice(layer_product("forward", 1777, 6144, 4096, "FP16"), ARCHS["sm_90"])
    assert choice.kernel.name.startswith("hopper")
