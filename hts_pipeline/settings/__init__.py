"""A home's settings, kept in its `settings.toml`. The CLI, the UI and the schedule all use them."""

from hts_pipeline.settings.file import (
    checked,
    describe_dataset,
    is_simulated,
    load_settings,
    remember,
    remember_source,
    repair_settings,
    shareable_settings,
    stored_dataset,
    stored_shape,
    tables_url,
    webhook_url,
)
from hts_pipeline.settings.schema import (
    AUTO_WEATHER,
    METHODS,
    NO_WEATHER,
    NOAA,
    OPEN_METEO,
    DatasetSettings,
    Grid,
    Settings,
)

__all__ = [
    "AUTO_WEATHER",
    "METHODS",
    "NOAA",
    "NO_WEATHER",
    "OPEN_METEO",
    "DatasetSettings",
    "Grid",
    "Settings",
    "checked",
    "describe_dataset",
    "is_simulated",
    "load_settings",
    "remember",
    "remember_source",
    "repair_settings",
    "shareable_settings",
    "stored_dataset",
    "stored_shape",
    "tables_url",
    "webhook_url",
]
