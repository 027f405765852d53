"""Delivery to a file, which a reader finds whole or not at all."""

from pathlib import Path

from hts_pipeline.atomic import atomic_write
from hts_pipeline.delivery.payload import Payload, RefusedError, UnreachableError
from hts_pipeline.files.workbook import split_sheet
from hts_pipeline.files.writer import SUFFIXES, write_table
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.settings.destinations import Destination

DAY_MARK = "{day}"


def send(dataset: Dataset, destination: Destination, payload: Payload) -> None:
    """Replace the `destination`'s file with the `payload`. A relative path starts in the home."""
    home, settings = dataset.home, dataset.settings
    named = Path(destination.to.replace(DAY_MARK, str(payload.day))).expanduser()
    if named.suffix.lower() not in SUFFIXES:
        raise RefusedError("Its address is no URL, and no .csv, .parquet or .xlsx file.")
    file = (home.folder / named).resolve()
    inputs = (split_sheet(one)[0].resolve() for one in (settings.source, settings.weather))
    if file.is_relative_to(home.tables) or {file, file.parent} & set(inputs):
        raise RefusedError(f"{file} is among the home's tables or inputs. Name another place.")
    try:
        # Only the last folder is made: more would hide a share that is not mounted.
        file.parent.mkdir(exist_ok=True)
        with atomic_write(file) as draft:
            write_table(payload.rows_with_revision, draft)
    except OSError as error:
        raise UnreachableError(f"Could not write {file}: {error.strerror or error}.") from None
