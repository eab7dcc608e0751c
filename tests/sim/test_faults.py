"""Each kind of fault is reported at its line, and a similar correct kernel passes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmlib.core.arch import ARCHS
from gemmlib.core.plan import Clear, Pointer
from gemmlib.sim.backend import collect_faults, sim_backend
from gemmlib.sim.faults import KernelFault
from tests.sim.launching import launch_of, run, run_steps

SHARED = "__shared__ alignas(16) float tile[64];"
COPY = (
    'asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" :: '
    '"r"(int(__cvta_generic_to_shared(tile + t))), "l"(a + t) : "memory");'
)


def wait(pending):
    return f'asm volatile("cp.async.wait_group {pending};" ::: "memory");'


def fault_of(*lines, **options):
    with pytest.raises(KernelFault) as caught:
        run("\n".join(lines), **{"block": 64} | options)
    return caught.value


@pytest.mark.parametrize(
    ("hazard", "first", "second"),
    [
        ("read after write", "tile[t] = a[t];", "c[t] = tile[t ^ 1];"),
        ("read after write", "tile[t] = a[t]; __syncwarp();", "c[t] = tile[t ^ 32];"),
        ("read after write", "((char*)tile)[t] = t;", "c[t] = tile[t / 4];"),
        ("read after write", "atomicAdd(&tile[0], 1);", "c[t] = tile[0];"),
        ("read after write", COPY, "__syncthreads(); c[t] = tile[t];"),
        ("read after write", COPY + wait(1), "c[t] = tile[t];"),
        ("read after write", COPY + wait(0), "c[t] = tile[t ^ 1];"),
        ("read after write", "w[t] = a[t];", "c[t] = w[t ^ 1];"),
        ("write after read", "c[t] = tile[t ^ 1];", "tile[t] = a[t];"),
        ("write after read", "c[t] = tile[t ^ 1];", COPY),
        ("write after read", "c[t] = tile[0];", "if (t == 63) tile[t - int(a[63])] = 5;"),
        ("write after write", "tile[t] = a[t];", "tile[t ^ 1] = a[t];"),
        ("write after read", "w[t] = c[t ^ 1];", "c[t] = a[t];"),
        ("write after read", "w[t] = c[0];", "if (t == 63) c[int(a[0])] = 1;"),
        ("write after read", "w[t] = c[t ^ 32];", "w[64 + t] = __ldcg(c + t); c[t] = 1;"),
        ("write after read", "w[t] = c[t / 2];", "atomicAdd(c + t, 1);"),
        ("read after write", "if (t == 0) c[0] = 0;", "atomicAdd(c, 1);"),
    ],
)
def test_a_race_is_reported_with_both_lines(hazard, first, second):
    fault = fault_of(
        f"{SHARED} tile[t] = -1; __syncthreads();", first, second, "c[64 + t] = tile[t];"
    )
    assert (fault.kind, fault.hazard, fault.line, fault.other_line) == ("race", hazard, 3, 2)
    assert fault.file == "test.cu"


def test_a_race_names_both_threads():
    fault = fault_of(f"{SHARED} tile[t] = a[t];", "if (t == 40) c[0] = tile[int(a[7])];")
    assert [thread for _, thread in fault.threads] == [(40, 0, 0), (7, 0, 0)]
    assert (fault.space, fault.array, fault.offset) == ("shared", "tile", 28)


@pytest.mark.parametrize("blocks", [2, 40])  # in one batch, and in different ones
def test_blocks_race_for_one_output(blocks):
    body = "if (t == 0 && blockIdx.x % (gridDim.x - 1) == 0) c[0] += 1;"
    fault = fault_of(body, block=1024, grid=blocks)
    assert (fault.kind, fault.space) == ("race", "global")
    assert sorted(block[0] for block, _ in fault.threads) == [0, blocks - 1]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("tile[t] = a[t]; __syncwarp(); c[t] = tile[t ^ 1];", np.arange(64) ^ 1),
        ("tile[t / 2] = a[t / 2]; __syncthreads(); c[t] = tile[t / 2];", np.arange(64) // 2),
        ("((char*)tile)[t] = t; __syncthreads(); c[t] = ((char*)tile)[t ^ 1];", np.arange(64) ^ 1),
        (f"{COPY} {wait(0)} c[t] = tile[t];", np.arange(64)),
        ("c[t] = 1; __syncthreads(); c[t ^ 32] += a[t];", 1 + (np.arange(64) ^ 32)),
        ("float x = c[t ^ 32]; __syncthreads(); c[t] = x + a[t];", np.arange(64)),
        ("((short*)c)[t] = 2 * ((short*)c)[t];", 0),
        # It reads what nobody wrote, but never uses it.
        (
            "if (t < 9) tile[t] = 2; __syncthreads(); float x = ((volatile float*)tile)[t];"
            "c[t] = t < 9 ? x : 2;",
            2,
        ),
    ],
)
def test_correct_kernels_pass(body, expected):
    assert (run(SHARED + body, block=64)[:64] == expected).all()


@pytest.mark.parametrize(
    ("kind", "array", "thread", "line"),
    [
        ("out_of_bounds", "a", 57, "c[t] = a[199 + t];"),
        ("out_of_bounds", "a", 0, "c[t] = a[t - 1];"),
        ("out_of_bounds", "c", 32, "c[8 * t] = 1;"),
        ("out_of_bounds", "b", 0, "const_cast<float*>(b)[t] = 1;"),
        ("out_of_bounds", None, 0, "c[t] = ((float*)size_t(a[0]))[t];"),
        ("out_of_bounds", "tile", 63, "c[t] = tile[t + 1];"),  # on a GPU, that is next[0]
        ("out_of_bounds", "room", 16, "extern __shared__ float room[]; room[t] = 1;"),
        ("misaligned", "a", 1, "float4 v = *(float4*)(a + t); c[t] = v.x + v.y + v.z + v.w;"),
        ("misaligned", "tile", 1, "*(float2*)(tile + t % 8) = {a[1], a[2]};"),
        ("uninitialized", "workspace", 0, "c[t] = w[t];"),
        ("uninitialized", "next", 60, "c[t] = next[t];"),
        ("uninitialized", "next", 60, "c[t] = ((int*)next)[t];"),
        ("uninitialized", None, 0, "float x; for (int i = 0; i < t; ++i) x += a[i]; c[t] = x;"),
    ],
)
def test_an_invalid_access_is_reported_and_leaves_c_unchanged(kind, array, thread, line):
    setup = f"{SHARED} __shared__ float next[64]; tile[t] = 0; if (t < 60) next[t] = 0;"
    c = np.full(256, 7, "float32")
    ending = "__syncthreads(); c[64 + t] = tile[t] + next[t % 60];"
    fault = fault_of(setup + "__syncthreads();", line, ending, c=c, shared_bytes=64)
    assert (fault.kind, fault.array, fault.line) == (kind, array, 2)
    assert fault.threads[0].thread == (thread, 0, 0)
    assert (c == 7).all()


def test_the_workspace_holds_what_earlier_steps_left():
    first, second = launch_of("w[32 + t] = a[t];"), launch_of("c[t] = w[63 - t];", block=64)
    c = run_steps([Clear(Pointer("workspace"), 128), first, second])
    assert c[:64].tolist() == [*range(31, -1, -1), *[0] * 32]
    with pytest.raises(KernelFault, match="nothing has written"):
        run_steps([Clear(Pointer("workspace"), 124), first, second])


@given(st.integers(1, 5), st.integers(1, 9), st.integers(0, 9), st.integers(0, 3), st.data())
def test_a_view_owns_exactly_its_own_elements(rows, cols, gap, shift, data):
    room = np.zeros(shift + rows * (cols + gap), "float32")
    view = room[shift:].reshape(rows, -1)[:, :cols]
    index = data.draw(st.integers(-2, room.size + 2))
    a = np.full((1, 1), index, "float32")
    with collect_faults() as faults:
        run("c[int(a[0])] = 1;", a, view, block=1)
    inside = 0 <= index < rows * (cols + gap) and index % (cols + gap) < cols
    assert [fault.kind for fault in faults] == ([] if inside else ["out_of_bounds"])
    assert np.flatnonzero(room).tolist() == ([shift + index] if inside else [])


@pytest.mark.parametrize(
    ("line", "whereabouts"),
    [
        ("if (t >= 40) return; __syncthreads();", "has left the kernel"),
        ("if (t < 40) __syncthreads();", "waits at the barrier on line 2"),
    ],
)
def test_a_barrier_that_some_threads_miss(line, whereabouts):
    fault = fault_of(line, "c[t] = 1; __syncthreads();")
    assert (fault.kind, fault.line) == ("divergent_barrier", 1)
    assert [thread[0] for _, thread in fault.threads] == [0, 40]
    assert whereabouts in fault.message


def test_whole_warps_may_exit_before_a_barrier():
    body = f"""{SHARED}
        tile[t % 64] = a[t % 64];
        if (t >= 64) return;
        for (int i = 0; i < 2 + a[0]; ++i) {{
            __syncthreads();
            if (t >= 32 && i) return;
            c[t] += tile[63 - t];
        }}"""
    assert run(body, block=100)[:64].tolist() == [*range(126, 62, -2), *range(31, -1, -1)]


def test_a_later_block_writes_what_an_earlier_one_read():
    body = "if (t == 0 && blockIdx.x == 0) w[0] = c[9];\nif (t == 0 && blockIdx.x == 39) c[9] = 1;"
    fault = fault_of(body, block=1024, grid=40)
    assert (fault.hazard, fault.rule, fault.other_line) == ("write after read", "other_block", 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("c[t] = __shfl_down_sync(0xffff, a[t], 1);", "0x0000ffff, which leaves out its own"),
        ("c[t] = __ballot_sync(1, a[t] > 3);", "leaves out its own lane"),
        ("__syncwarp(0xff);", "leaves out its own lane"),
        ("if (t % 32 < 16) c[t] = __shfl_xor_sync(~0u, a[t], 1);", "a lane that never comes"),
        ("c[t] = __shfl_sync(t % 32 < 16 ? 0xffff : ~0u, a[t], t);", "gives another mask"),
        ("if (t % 32 < 16) c[t] = __shfl_down_sync(0xffff, a[t], 1);", "the value of lane 16"),
    ],
)
def test_a_wrong_member_mask_is_reported(line, message):
    fault = fault_of("c[64 + t] = 1;", line, "__syncthreads();")
    assert (fault.kind, fault.rule, fault.line) == ("divergent_barrier", "shuffle_mask", 2)
    assert message in fault.message


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("c[t] = __shfl_sync(0xffff << (t & 16), a[t], 0, 16);", np.arange(32) & 16),
        ("if (t >= 20) return; c[t] = __shfl_xor_sync(~0u, a[t], 1);", np.arange(20) ^ 1),
        # Lanes take values from beyond the mask, and nobody uses them.
        (
            "if (t < 8) { float x = a[t]; for (int d = 4; d; d /= 2) "
            "x += __shfl_down_sync(0xff, x, d); if (t == 0) c[0] = x; }",
            np.array([28]),
        ),
        (
            "if (t % 2) { tile[t] = 1; __syncwarp(); c[t] = tile[t - 1]; } "
            'else { tile[t] = a[t]; asm volatile("bar.warp.sync -1; // even"); c[t] = 1; }',
            np.where(np.arange(32) % 2, np.arange(32) - 1, 1),
        ),
    ],
)
def test_a_correct_member_mask_passes(body, expected):
    assert (run(SHARED + body)[: len(expected)] == expected).all()


def test_the_t4_needs_an_address_from_every_lane_of_ldmatrix():
    def body(row):
        return f"""{SHARED} tile[t] = a[t]; __syncwarp(); unsigned x;
            asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{%0}}, [%1];" : "=r"(x)
                : "r"(int(__cvta_generic_to_shared(tile + 4 * ({row})))));
            c[t] = __uint_as_float(x);"""

    t4 = sim_backend(ARCHS["sm_75"])
    assert run(body("t"))[31] == run(body("t % 8"), backend=t4)[31] == 31
    fault = fault_of(body("t"), block=32, backend=t4)
    assert (fault.rule, fault.line, fault.threads[0].thread) == ("ldmatrix_address", 3, (16, 0, 0))


def test_whole_blocks_may_skip_barriers():
    body = f"""{SHARED}
        for (int i = 0; i < blockIdx.x; ++i) {{
            tile[t] = t + i;
            __syncthreads();
            c[64 * blockIdx.x + t] += tile[63 - t];
            __syncthreads();
        }}"""
    assert run(body, block=64, grid=4)[::64].tolist() == [0, 63, 127, 192]


def test_a_fault_in_a_header_leads_to_the_line_that_called_it():
    header = "\n\n__device__ float before(const float* p) { return p[-1]; }"
    fault = fault_of(
        "c[t] = 0;",
        "c[t] = before(a + t);",
        before='#include "h.cuh"',
        headers=(("h.cuh", header),),
    )
    assert fault.stack == (("h.cuh", 3), ("test.cu", 2))
    assert str(fault).startswith("test.cu:2 (inside h.cuh:3): out of bounds: thread (0, 0, 0)")


def test_faults_can_be_collected():
    with collect_faults() as faults:
        c = run("for (int i = 0; i < 3; ++i) c[t] += a[t - 1];\nif (t) __syncthreads();")
    assert [(f.kind, f.line) for f in faults] == [("out_of_bounds", 1), ("divergent_barrier", 2)]
    assert np.isnan(c[0]) and c[5] == 12


@pytest.mark.parametrize(
    ("readers", "races"), [("t == 0", False), ("t != 0", True), ("t == 1", True), ("t > 99", False)]
)
@pytest.mark.parametrize("choice", ["new_sum, %0, keeps", "%0, new_sum, drops"])
def test_a_load_races_only_in_the_threads_that_keep_its_value(readers, races, choice):
    speculated = (
        "{ .reg .pred keeps, drops; .reg .f32 loaded, new_sum; setp.ne.s32 keeps, %2, 0; "
        "setp.eq.s32 drops, %2, 0; ld.shared.f32 loaded, [%1]; add.f32 new_sum, %0, loaded; "
        f"selp.f32 %0, {choice}; }}"
    )
    lines = (
        SHARED,
        "tile[t] = a[t]; float sum = 1; __syncthreads();",
        f'asm volatile("{speculated}" : "+f"(sum) : "r"(int(__cvta_generic_to_shared(tile))), '
        f'"r"(int({readers})) : "memory");',
        "if (t == 0) tile[0] = 7; __syncthreads(); c[t] = sum + tile[0];",
    )
    with collect_faults() as faults:
        run("\n".join(lines), block=64)
    assert [each.kind for each in faults] == ["race"] * races
