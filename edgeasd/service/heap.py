"""Keeping the processes of the service small on a board with 512 MB."""

import ctypes

_M_MMAP_THRESHOLD = -3


def return_large_blocks() -> None:
    """Left alone, glibc raises this limit as it goes, and large arrays then leave holes in the heap."""
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 * 1024)


def trim() -> None:
    ctypes.CDLL(None).malloc_trim(0)
