"""Keeping freed memory in the process.

glibc gives each large block back to the system, so a CPU training step has hundreds of megabytes
mapped and zeroed afresh. The setting is the whole process's, so only the command makes it.
"""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Call this before JAX starts its threads: their own arenas would still map large blocks."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(option, value)
