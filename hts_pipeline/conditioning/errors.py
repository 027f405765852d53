"""How conditioning fails."""

from hts_pipeline.errors import InputError


class ConflictError(InputError):
    """Forecasts have no values in common, or too few to sample."""

    @classmethod
    def at(cls, name: str) -> "ConflictError":
        return cls(
            f"{name} conflicts with the other forecasts: no value is possible under all of them, "
            "or none with a probability that can be computed"
        )


class TooLargeError(InputError):
    """The work is over a stated limit."""


def check_limit(amount: float, limit: float, what: str, remedy: str) -> None:
    if amount > limit:
        raise TooLargeError(f"{amount:,.0f} {what} are over the limit of {limit:,.0f}; {remedy}")
