"""Gives freed memory back to the system."""

import ctypes
import sys

# Only glibc has it, and only glibc needs it: it keeps what each thread has freed for that same thread.
_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def return_freed_memory() -> None:
    if _TRIM:
        _TRIM(0)
