"""The datasets that a home can hold: EIA's electricity demand, or a user's own."""

from typing import Any

from hts_pipeline.home import Home
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.settings import Settings, load_settings, stored_shape


def open_dataset(home: Home, **overrides: Any) -> Dataset:
    """The home's dataset, under one run's overrides of its settings. No source is read."""
    dataset = dataset_of(home, load_settings(home, **overrides))
    dataset.check_partitions()
    return dataset


def dataset_shape(home: Home) -> Dataset:
    """With its tables and clock, but other settings at their defaults: a mistake does no harm."""
    return dataset_of(home, stored_shape(home))


def dataset_of(home: Home, settings: Settings) -> Dataset:
    if settings.dataset:
        from hts_pipeline.datasets.own.dataset import OwnDataset

        return OwnDataset(home, settings)
    from hts_pipeline.datasets.eia.dataset import EiaDataset

    return EiaDataset(home, settings)
