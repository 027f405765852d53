"""The countries whose holidays a model can keep."""

import holidays

from hts_pipeline.errors import InputError


def check_country(code: str) -> None:
    try:
        holidays.country_holidays(code)
    except NotImplementedError:
        raise InputError(
            f"No holidays are known for the country {code!r}. Use a code such as US."
        ) from None
