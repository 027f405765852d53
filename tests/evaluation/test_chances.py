"""Chances from paths, against counting by hand."""

from datetime import date

import numpy as np
import pytest

from hts_pipeline.errors import InputError
from hts_pipeline.evaluation.chances import Event, day_chances

EVENTS = [
    Event(above=7),
    *(Event(top=top, since=since) for top in (1, 3) for since in ("month", "01-29", "02-02")),
    Event(top=2, since=date(2023, 1, 26)),
]


def days_of(steps, per_day=4):
    return np.datetime64("2023-01-24") + np.arange(steps) // per_day


def happens(event, values, days, day):
    peaks = {
        one.item(): max(x for x, d in zip(values, days, strict=True) if d == one and x == x)
        for one in set(days[~np.isnan(values)])
    }
    if event.top is None:
        return peaks[day] > event.above
    earlier = [peak for one, peak in peaks.items() if event.start(day) <= one < day]
    return sum(peak >= peaks[day] for peak in earlier) < event.top


@pytest.mark.parametrize("event", EVENTS, ids=str)
@pytest.mark.parametrize("origin", [24, 27])
def test_each_path_is_ranked_against_the_known_days_and_its_own_earlier_ones(event, origin):
    random, days = np.random.default_rng(origin), days_of(44)
    known = np.where(random.random(origin) < 0.4, np.nan, random.integers(0, 10, origin))
    known[8:12] = np.nan
    paths = random.integers(0, 10, (44 - origin, 20)).astype(float)
    found = day_chances(event, known, paths, days)
    assert [one.day for one in found] == sorted(set(days[origin:].tolist()))
    for one in found:
        share = np.mean([happens(event, np.r_[known, path], days, one.day) for path in paths.T])
        assert one.chance == pytest.approx(share, abs=0.0251 if share in (0, 1) else 0)
        if one.chance == 1:
            # Even if the day is as low as can be, and the other coming days as high.
            worst = np.where(days[origin:] == np.datetime64(one.day), -99.0, 99.0)
            assert happens(event, np.r_[known, worst], days, one.day)


def test_only_what_is_known_makes_a_chance_certain():
    known, paths, days = np.array([1, 9.0]), np.full((6, 50), 5.0), days_of(8)
    assert [one.chance for one in day_chances(Event(above=8), known, paths, days)] == [1, 0.01]
    assert [one.chance for one in day_chances(Event(above=2), known, paths, days)] == [1, 0.99]
    first, second = day_chances(Event(top=1, since="2023-01-24"), known, paths, days)
    assert (first.chance, first.level, first.peak, first.step) == (1, None, 9, 1)
    assert (second.chance, second.level) == (0.01, 9)
    assert len(day_chances(Event(top=1, since="2023-01-25"), known, paths, days)) == 1


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"above": 1, "top": 1, "since": "month"},
        {"above": 1, "since": "month"},
        {"above": float("nan")},
        {"top": 1},
        {"top": 0, "since": "month"},
        *({"top": 1, "since": since} for since in ("June", "02-30", "2023-13-01", "", 2023)),
    ],
)
def test_an_unclear_question_is_refused(asked):
    with pytest.raises(InputError):
        Event(**asked)
