"""Where published forecasts are delivered."""

import os
import re
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from hts_pipeline.errors import InputError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_FILES = (".csv", ".parquet", ".xlsx")


def _address(to: str) -> str:
    if not ("://" in to or _VARIABLE.search(to) or to.strip().lower().endswith(_FILES)):
        raise ValueError(
            "must be a .csv, .parquet or .xlsx file, a database's URL or a web address"
        )
    return to.strip()


def _name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9_-]{1,60}", name):
        raise ValueError("a destination's name is small letters, digits, _ and -")
    return name


class Destination(BaseModel):
    """One receiver of forecasts. `${NAME}` in `to` or a header is read from the environment.

    Attributes:
        to: A file, in which `{day}` stands for the partition; a database's URL; or a web address.
        table: The database's, as NAME or SCHEMA.NAME.
        headers: Those of the web request.
        series: The ids or names of those to send. By default all.
        daily: Send each local day's peak and energy in place of its hours.
        zones: Send EIA's zones too, and so wait for them.
        backfills: Send every forecast that the home holds, and not just the live and the newest.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    to: Annotated[str, AfterValidator(_address)] = Field(repr=False)
    table: str = Field("forecasts", min_length=1)
    headers: dict[str, str] = Field({}, repr=False)
    series: tuple[str, ...] = ()
    daily: bool = False
    zones: bool = False
    backfills: bool = False

    def expanded(self) -> "Destination":
        """With the environment's values in place of their names."""
        headers = {name: _expanded(value) for name, value in self.headers.items()}
        return self.model_copy(update={"to": _expanded(self.to), "headers": headers})


def _expanded(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        if not (given := os.environ.get(found[1], "").strip()):
            raise InputError(f"The environment variable {found[1]} is not set.")
        is_password = text[: found.start()].endswith(":") and text[found.end() :].startswith("@")
        return quote(given, safe="") if is_password else given

    return _VARIABLE.sub(value, text)


def _plain(value: Any) -> Any:
    return {"to": value} if isinstance(value, str) else value


Destinations = dict[
    Annotated[str, AfterValidator(_name)], Annotated[Destination, BeforeValidator(_plain)]
]
