"""Process-wide settings that speed up a CPU. The commands apply them; importing never does."""

import ctypes
import platform

import torch

# Parameters of glibc's `mallopt`, from malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4


def tune_cpu() -> None:
    # Peaked attention weights give many denormal floats, on which some CPUs are very slow.
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        # Keep freed tensors' memory. Otherwise each step faults all its pages in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 2**31 - 1)
