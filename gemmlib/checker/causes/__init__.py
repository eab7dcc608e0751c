"""Explains why a kernel fails. A cause is given only if an experiment or the trace proves it."""

from gemmlib.checker.causes.explain import (
    blames_launch,
    has_swapped_grid,
    hides_other_faults,
    is_proven_by_repair,
    with_cause,
    with_launch_cause,
)
from gemmlib.checker.causes.reruns import FailedRun

__all__ = [
    "FailedRun",
    "blames_launch",
    "has_swapped_grid",
    "hides_other_faults",
    "is_proven_by_repair",
    "with_cause",
    "with_launch_cause",
]
