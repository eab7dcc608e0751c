"""Every built-in kernel, in the book's order."""

from difflib import get_close_matches

from gemmlib.core.kernel import Kernel
from gemmlib.families.batched import BATCHED_KERNELS
from gemmlib.families.cublas import CUBLAS
from gemmlib.families.dmma import DMMA, DMMA_TMA
from gemmlib.families.dp4a import DP4A
from gemmlib.families.emulated import EMULATED_FP32
from gemmlib.families.gemv import GEMV_STEPS
from gemmlib.families.hopper import HOPPER_FP8, HOPPER_STEPS, HOPPER_SWAPPED
from gemmlib.families.hopper_steps import PERSISTENT_PLAIN
from gemmlib.families.ladder import LADDER
from gemmlib.families.mma import MMA_STEPS
from gemmlib.families.quantized import GEMV_INT4, QUANTIZED_MMA
from gemmlib.families.quantized_hopper import QUANTIZED_TMA, QUANTIZED_WGMMA
from gemmlib.families.simt import ANY_LAYOUT_KERNEL, FMA_KERNELS

KERNELS = {
    kernel.name: kernel
    for kernel in (
        CUBLAS,
        *LADDER,
        ANY_LAYOUT_KERNEL,
        *FMA_KERNELS,
        DP4A,
        *MMA_STEPS,
        DMMA,
        *HOPPER_STEPS,
        PERSISTENT_PLAIN,
        HOPPER_SWAPPED,
        HOPPER_FP8,
        DMMA_TMA,
        EMULATED_FP32,
        *GEMV_STEPS,
        GEMV_INT4,
        QUANTIZED_MMA,
        QUANTIZED_TMA,
        QUANTIZED_WGMMA,
        *BATCHED_KERNELS,
    )
}


def find_kernel(kernel: str | Kernel) -> Kernel:
    """The kernel of that name, or the kernel itself."""
    if isinstance(kernel, Kernel):
        return kernel
    if not isinstance(kernel, str):
        raise TypeError(f"kernel must be a name or a Kernel, not {type(kernel).__name__}")
    if kernel == "auto":
        raise ValueError(f'"auto" is no single kernel; name one of {", ".join(KERNELS)}')
    if kernel not in KERNELS:
        close = get_close_matches(kernel.lower(), KERNELS, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(f"there is no kernel {kernel!r}.{hint} Kernels: {', '.join(KERNELS)}")
    return KERNELS[kernel]
