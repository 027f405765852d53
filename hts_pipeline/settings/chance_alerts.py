"""A setting that raises an alert when a coming day is likely enough to be a high one."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

if TYPE_CHECKING:
    from hts_pipeline.evaluation.chances import Event

Month = Annotated[int, Field(ge=1, le=12)]


class ChanceAlert(BaseModel):
    """The question is that of `hts chance`. Only days in `months` raise the alert."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    series: str
    above: float | None = None
    top: int | None = None
    since: str | date | None = None
    chance: float = Field(gt=0, le=1)
    months: tuple[Month, ...] = Field(tuple(range(1, 13)), min_length=1)

    @property
    def event(self) -> "Event":
        from hts_pipeline.evaluation.chances import Event

        return Event(self.above, self.top, self.since)

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        _ = self.event
        return self
