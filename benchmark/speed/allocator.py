"""A setting of the C allocator that saves a page fault on every activation."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Stop glibc from handing each freed activation back to the kernel, to be faulted in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8  # the M_ constants in malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_threshold, 32 * 2**20)
        libc.mallopt(arena_max, 1)  # a thread's own arena would hand it back regardless
