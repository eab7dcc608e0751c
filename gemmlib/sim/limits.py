"""The limits on a simulation. They count work and not seconds, so every machine agrees."""

from collections.abc import Iterable

from gemmlib.sim.faults import EndlessLoop, TooLarge
from gemmlib.sim.ir import Instruction

MAX_PRODUCT = 2**28  # m · n · k
MAX_K = 2**16  # k: a thread's instructions run one after another, however few the threads
MAX_BYTES = 2**26  # of any one buffer
BATCH_THREADS = 2**14  # simulated at once: enough to keep NumPy busy, few enough to stay in cache

# An instruction's work is its weight × (the threads in its batch + NUMPY_CALL_COST).
NUMPY_CALL_COST = 2**11
_WEIGHTS = dict.fromkeys(("ld", "st", "cp", "ldmatrix", "shfl", "bar", "barrier"), 16) | {
    "mma": 32, "atom": 64, "red": 64, "wgmma": 128,
}  # fmt: skip
MAX_WORK = 2**35
_MIN_ENDLESS_WORK = 2**29  # a loop is not called endless before it has done this much work


def weight(instructions: Iterable[Instruction | None]) -> int:
    return sum(_WEIGHTS.get(each.name, 1) if each else 1 for each in instructions)


class Budget:
    """The work that one product may take, and the work that it has taken so far."""

    def __init__(self, m: int, n: int, k: int, max_work: int = MAX_WORK) -> None:
        self.shape, self.max_work, self.spent = (m, n, k), max_work, 0
        self.description = f"a {m} × {n} × {k} product"

    def check_size(self, itemsize: int, workspace_bytes: int = 0) -> None:
        """Raise TooLarge, before anything runs, if the problem's size alone rules it out."""
        m, n, k = self.shape
        if m * n * k > MAX_PRODUCT:
            raise self.too_large(f"m × n × k may be {MAX_PRODUCT:,} at most, about 640³")
        if k > MAX_K:
            raise self.too_large(f"k may be {MAX_K:,} at most")
        if max(max(m * n, m * k, k * n) * itemsize, workspace_bytes) > MAX_BYTES:
            raise self.too_large(f"a matrix or workspace may take {MAX_BYTES >> 20} MB at most")

    def check_projected(self, work: int) -> None:
        """Raise TooLarge if `work` more would exceed the budget."""
        if self.spent + work > self.max_work:
            raise self.too_large("this kernel would execute too many instructions")

    def check_loop(self, iterations: int, work: int, threads: int) -> None:
        """Raise EndlessLoop if the problem's size cannot explain so many iterations.

        `work` is the loop's work since it was last entered, and `threads` counts the whole launch.
        """
        m, n, k = self.shape
        plausible = 256 + 2 * max(m, n, k, max(m * n, m * k, k * n) // threads)
        if iterations > plausible and work > _MIN_ENDLESS_WORK:
            raise EndlessLoop(
                f"this loop seems endless: it has gone round {iterations:,} times in "
                f"{self.description}. Check that its counter moves towards its end."
            )
        self.check_projected(0)

    def too_large(self, reason: str) -> TooLarge:
        return TooLarge(
            f"{self.description} is too large for the simulator, which runs every thread on the "
            f"CPU: {reason}. Use a smaller shape, or a GPU."
        )


class LaunchBudget(Budget):
    """The budget for a launch that is not a matrix product.

    `longest` is the largest of its arrays' sizes and its integer arguments.
    """

    def __init__(self, longest: int, max_work: int = MAX_WORK) -> None:
        super().__init__(1, 1, longest, max_work)
        self.description = "this launch"
