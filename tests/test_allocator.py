"""`hts` tunes the memory allocator of its own processes, and nobody else's."""

import os
import platform
import subprocess
import sys

import pytest

_FAULTS = """
import resource
from hts_pipeline.cli.allocator import reuse_freed_memory
reuse_freed_memory()
bytearray(50_000_000)
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(10):
    bytearray(50_000_000)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc has these settings.")
def test_freed_memory_is_reused_unless_the_user_has_settings():
    def page_faults(**settings):
        plain = {name: x for name, x in os.environ.items() if not name.startswith("MALLOC_")}
        return int(subprocess.check_output([sys.executable, "-c", _FAULTS], env=plain | settings))

    assert 10 * page_faults() < page_faults(MALLOC_TOP_PAD_="131072")
