"""EIA's 13 regions and the nation. A region keeps the clock of its largest authority."""

from datetime import date
from typing import NamedTuple

FIRST_DAY = date(2015, 7, 1)
NATION = "US48"
LEVELS = ("national", "region", "authority")


class Area(NamedTuple):
    name: str
    time_zone: str


NATIONAL_AREA = Area("United States Lower 48", "America/New_York")
REGIONS = {
    "CAL": Area("California", "America/Los_Angeles"),
    "CAR": Area("Carolinas", "America/New_York"),
    "CENT": Area("Central", "America/Chicago"),
    "FLA": Area("Florida", "America/New_York"),
    "MIDA": Area("Mid-Atlantic", "America/New_York"),
    "MIDW": Area("Midwest", "America/Chicago"),
    "NE": Area("New England", "America/New_York"),
    "NW": Area("Northwest", "America/Los_Angeles"),
    "NY": Area("New York", "America/New_York"),
    "SE": Area("Southeast", "America/Chicago"),
    "SW": Area("Southwest", "America/Phoenix"),
    "TEN": Area("Tennessee", "America/Chicago"),
    "TEX": Area("Texas", "America/Chicago"),
}
