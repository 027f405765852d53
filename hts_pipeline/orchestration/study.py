"""The method study: the ordinary job under a preset, in a home of its own."""

import shutil
from typing import Any

from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
from hts_pipeline.settings import load_settings, remember

PRESET: dict[str, Any] = {
    "models": ["arima", "ets", "seasonal_naive"],
    "methods": [
        "mint_shrink",
        "bottom_up",
        "top_down",
        "top_down_avg_prop",
        "top_down_prop_avg",
        "middle_out",
        "ols",
        "wls_struct",
        "wls_var",
        "erm",
    ],
    "horizon": 24,
    "weather": "none",
    "guard": False,
    "zones": False,
}
_INHERITED = {"model_options", "placements", "workers", "dask_scheduler", "api_url", "weather_url"}
_HEADER = "# `hts study` rewrites these from its preset and ../settings.toml. Edit that file.\n"


def prepare(parent: Home, **overrides: Any) -> Home:
    """The study's home, ready to be launched with these overrides, which are checked first."""
    settings, home = load_settings(parent), parent.study
    source = load_settings(parent, **overrides).source
    if settings.dataset:
        raise InputError("The study is of EIA's data. For your own, backfill with --methods.")
    values = PRESET | settings.model_dump(include=_INHERITED)
    with home.locked():
        # Like any home, it remembers the source from which its tables came.
        if not home.tables.exists():
            values["source"] = source
            home.settings_file.write_text(_HEADER, "utf-8")
        remember(home, **values)
        if parent.downloads.exists() and not home.downloads.exists():
            unfinished = shutil.ignore_patterns("*.lock", "*.part.*")
            shutil.copytree(parent.downloads, home.downloads, ignore=unfinished)
    return home
