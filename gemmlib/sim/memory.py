"""Loads and stores: finds the array at each address, and checks bounds and alignment."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from gemmlib.sim import hazards
from gemmlib.sim.addresses import SHARED_ADDRESS_SPAN, window_of, window_origin
from gemmlib.sim.clusters import Cluster
from gemmlib.sim.faults import KernelFault, Kind
from gemmlib.sim.ir import Array, Instruction
from gemmlib.sim.machine import Machine
from gemmlib.sim.regions import Access, Region

POISON = 0xFF  # the bytes of an invalid read, which are NaN in every float format


def load(m: Machine, instruction: Instruction, address: Array, lanes: Array, nbytes: int) -> Array:
    """Load `nbytes` for each of `lanes`. The result has a row for every lane of the batch."""
    total = prod(m.shape)
    result = None
    for access in accesses(m, instruction, "read", address, lanes, nbytes):
        rows = read(m, access)
        if len(rows) == total:
            return rows
        if result is None:
            result = np.full((total, nbytes), POISON, np.uint8)
        result.view(f"V{nbytes}")[access.lanes] = rows.view(f"V{nbytes}")
    return np.full((total, nbytes), POISON, np.uint8) if result is None else result


def read(m: Machine, access: Access) -> Array:
    """The bytes of a valid access, with one row for each of its parts."""
    rows = access.region.read(access.positions, access.nbytes)
    if not m.run.hazards:
        return rows
    kept: Array | slice = slice(None)
    if condition := m.speculated_loads.get(access.instruction):
        kept = m.at(m.registers[condition.slot], access.lanes) != condition.negated
        access = access.only(kept)
    unset = hazards.check_read(m, access) if len(access.lanes) else None
    if unset is not None and m.run.poisons(access.instruction.stack):
        rows[kept] = np.where(unset, POISON, rows[kept])
    return rows


def peek(m: Machine, lane: int, address: int, max_bytes: int) -> bytes:
    """The bytes that a lane would read from `address` to the end of its array, with no checks."""
    region = m.regions.get(window_of(address))
    if region is None or not 0 <= address - region.address < region.size:
        return b""
    owner = {"local": lane, "shared": lane // m.shape[1]}.get(region.space, 0)
    start = int(region.positions(np.array(address - region.address)))
    start += owner * region.copy_bytes
    return region.data[start : min(start + max_bytes, (owner + 1) * region.copy_bytes)].tobytes()


def store(m: Machine, instruction: Instruction, address: Array, rows: Array) -> None:
    """Store the active lanes' bytes. `rows` has a row for every lane of the batch."""
    for access in accesses(m, instruction, "write", address, m.lanes, rows.shape[1]):
        own = rows if len(access.lanes) == len(rows) else rows.take(access.lanes, axis=0)
        if m.run.hazards:
            hazards.check_write(m, access, own)
        access.region.write(access.positions, own)


def accesses(
    m: Machine,
    instruction: Instruction,
    kind: str,
    address: Array,
    lanes: Array,
    nbytes: int,
    needed: Array | None = None,
) -> Iterator[Access]:
    """Yield the valid part of an instruction's access to each region, and report the rest.

    `address` is a register value. If only some of a lane's `nbytes` must be in bounds, as for a
    `cp.async` that fills with zeros, `needed` says how many.
    """
    if len(lanes):
        addresses = m.at(address, lanes)
        distinct = address if m.mask is None and len(lanes) == prod(m.shape) else addresses
        extents = None if needed is None else m.at(needed, lanes)
        for _, access in resolve_accesses(
            m, instruction, kind, addresses, lanes, nbytes, extents, distinct
        ):
            if m.grid.watch:
                m.grid.watch(m, access)
            yield access


def gather(
    m: Machine,
    op: Instruction,
    addresses: Array,
    lanes: Array,
    nbytes: int,
    extents: Array | None = None,
) -> tuple[Array, list[Access]]:
    """Read at each of `addresses`, of which a lane may have many. Returns bytes and accesses."""
    rows, done = np.full((len(addresses), nbytes), POISON, np.uint8), []
    for parts, access in resolve_accesses(m, op, "read", addresses, lanes, nbytes, extents):
        if m.grid.watch:
            m.grid.watch(m, access)
        rows[parts] = read(m, access)
        done.append(access)
    return rows, done


def scatter(m: Machine, op: Instruction, addresses: Array, lanes: Array, rows: Array) -> None:
    """Write a row at each of `addresses`."""
    for parts, access in resolve_accesses(m, op, "write", addresses, lanes, rows.shape[1]):
        if m.grid.watch:
            m.grid.watch(m, access)
        if m.run.hazards:
            hazards.check_write(m, access, rows[parts])
        access.region.write(access.positions, rows[parts])


def resolve_accesses(
    m: Machine,
    op: Instruction,
    kind: str,
    addresses: Array,
    lanes: Array,
    nbytes: int,
    extents: Array | None = None,
    distinct: Array | None = None,
) -> Iterator[tuple[Array | slice, Access]]:
    """Group `addresses` by region, and report those that are out of bounds or misaligned.

    For each region, yields the indices of its valid addresses and their `Access`. `distinct` may
    hold the same addresses without repeats, which makes the checks faster.
    """
    if not len(lanes):
        return
    distinct = addresses if distinct is None else distinct
    low, high = int(distinct.min()), int(distinct.max())
    if (window := window_of(low)) != window_of(high):
        windows = window_of(addresses)
        for window in np.unique(windows):
            part = np.flatnonzero(windows == window)
            own = None if extents is None else extents[part]
            for parts, access in resolve_accesses(
                m, op, kind, addresses[part], lanes[part], nbytes, own
            ):
                yield part[parts], access
        return
    verb = "read" if kind == "read" else "write"
    if (region := m.regions.get(window)) is None:
        problem = "at an address that lies in no array"
        _report(m, op, "out_of_bounds", verb, lanes[0], nbytes, problem)
        return
    owners = m.block_of(lanes) if region.space == "shared" else lanes
    if (
        region.space == "shared"
        and m.cluster_size > 1
        and high - window_origin(window) >= SHARED_ADDRESS_SPAN
    ):
        addresses, owners = m.unit(Cluster).resolve_addresses(op, addresses, lanes)
        low, high = int(addresses.min()), int(addresses.max())
    offsets = addresses - region.address
    span = low - region.address, high - region.address + nbytes
    faults: list[tuple[Kind, Array]] = []
    if span[0] < 0 or span[1] > region.size or region.has_gaps:
        extent = nbytes if extents is None else extents
        faults.append(("out_of_bounds", region.outside(offsets, extent)))
    if kind != "read" and not region.writable:
        faults.append(("out_of_bounds", np.ones(len(lanes), bool)))
    if np.bitwise_or.reduce(distinct, axis=None) & nbytes - 1:
        faults.append(("misaligned", addresses & nbytes - 1 != 0))
    valid: Any = True
    for fault_kind, faulty in faults:
        if (faulty := faulty & valid).any():
            i = faulty.argmax()
            problem = _describe(fault_kind, region, int(offsets[i]), nbytes)
            _report(m, op, fault_kind, verb, lanes[i], nbytes, problem, region, int(offsets[i]))
            valid = ~faulty & valid
    if valid is not True:
        lanes, offsets, owners = lanes[valid], offsets[valid], owners[valid]
        if not len(lanes):
            return
    positions = region.positions(offsets)
    if region.space in ("shared", "local"):
        positions = positions + owners * region.copy_bytes
    access = Access(op, kind, region, nbytes, lanes, offsets, positions, span)
    yield slice(None) if valid is True else valid, access


def _describe(fault_kind: Kind, region: Region, offset: int, nbytes: int) -> str:
    where = f"at byte {offset} of {region.name} in {region.space} memory"
    if fault_kind == "misaligned":
        return f"{where}, at an address that is no multiple of {nbytes}"
    if offset < 0:
        return f"{where}, before its start"
    if offset + nbytes > region.size:
        return f"{where}, which has only {region.size} bytes"
    if region.outside(np.array([offset]), nbytes)[0]:
        return f"{where}, in the gap between two lines of that view"
    return f"{where}, which is an input"


def _report(
    m: Machine,
    instruction: Instruction,
    fault_kind: Kind,
    verb: str,
    lane: int,
    nbytes: int,
    problem: str,
    region: Region | None = None,
    offset: int | None = None,
) -> None:
    thread = m.thread(lane)
    space = region.space if region else instruction.choice("shared", "local")
    space = space or ("shared" if instruction.name in ("wgmma", "mbarrier") else "global")
    m.run.report(
        KernelFault(
            fault_kind,
            f"{fault_kind.replace('_', ' ')}: {thread} {verb}s {nbytes} bytes {problem}",
            instruction.stack, (thread,), space=space, array=region.name if region else None,
            offset=offset, access=verb,
        )
    )  # fmt: skip
