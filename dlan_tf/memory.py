"""When freed memory goes back to the system. Only glibc can be told, and only glibc needs to be."""

import ctypes
import sys

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def reuse_freed_memory() -> None:
    """Has all threads of the process share one heap, which shrinks only in `return_freed_memory`.

    A large message is copied with the GIL held, and into new pages that takes several times as long as into used ones.
    """
    if _LIBC and _IS_GLIBC:
        for option, value in ((_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            _LIBC.mallopt(option, value)


def return_freed_memory() -> None:
    if _LIBC and _IS_GLIBC:
        _LIBC.malloc_trim(0)
