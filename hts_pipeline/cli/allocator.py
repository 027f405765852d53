"""Has glibc keep freed memory for reuse, in `hts`'s own processes. See mallopt(3).

By default it hands each large array back to the kernel, and pays for fresh pages with the next.
"""

import ctypes
import os
import sys

# Each setting's variable, with its number for `mallopt` and its value in bytes.
_SETTINGS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 512 * 2**20),
    "MALLOC_TOP_PAD_": (-2, 64 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": (-3, 512 * 2**20),
}


def reuse_freed_memory() -> None:
    """For this process and those that it starts. A user's own settings stand."""
    if sys.platform != "linux" or _SETTINGS.keys() & os.environ.keys():
        return
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for variable, (parameter, size) in _SETTINGS.items():
            mallopt(parameter, size)
            os.environ[variable] = str(size)
