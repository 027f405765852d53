"""Identifies the code on which a fit depends, so that no other code reuses it or helps with it."""

import sys
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "lightgbm", "statsforecast", "holidays")


@cache
def code_version() -> dict[str, str]:
    """Each part's version. Workers of any release must keep answering to this name."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    sources = "".join(path.read_text("utf-8") for path in files)
    return {
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "forecasting code": sha256(sources.encode()).hexdigest()[:12],
        **{name: version(name) for name in _LIBRARIES},
    }
