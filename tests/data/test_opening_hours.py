import random
from datetime import datetime, timedelta

import numpy as np
import opening_hours as osm
import pytest

from dlan_tf.data.opening_hours import OpeningHours

EPOCH = datetime(1970, 1, 1)
FIRST, LAST = ((datetime(*day) - EPOCH).days for day in [(2024, 2, 14), (2025, 3, 9)])
DAYS = ["", "Mo-Fr", "Sa,Su", "Fr-Mo", "We", "Su"]
DATES = ["Jul-Aug", "Dec 25", "Nov 15-Feb 20", "easter", "week 01-53/2 Tu", "Su[1]", "Fr[-1]", "2025 Mo", "PH"]


def open_at(texts, *moments):
    seconds = [(datetime.fromisoformat(moment) - EPOCH).total_seconds() for moment in moments]
    return OpeningHours.of(texts, FIRST, LAST).is_open(np.arange(len(texts))[:, None], seconds).tolist()


def random_text(rng, selectors):
    def span():
        return "-".join(f"{rng.randrange(24):02}:{rng.choice([0, 7, 30, 59]):02}" for _ in range(2))

    def rule():
        times = rng.choice([span(), span(), f"{span()},{span()}", "off", "sunrise-sunset", f'{span()} unknown "Ask"'])
        return f"{rng.choice(selectors)} {times}".strip()

    return rng.choice(["; ", ", "]).join(rule() for _ in range(rng.randint(1, 4)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("selectors", "margin"), [(DAYS, 900), (DAYS + DATES, 0)])
def test_the_arrays_agree_with_the_library(seed, selectors, margin):
    rng = random.Random(seed)
    texts = [text for text in (random_text(rng, selectors) for _ in range(60)) if osm.validate(text)]
    assert len(texts) > 40
    hours = OpeningHours.of(texts, FIRST, LAST)
    start, end = (FIRST - margin) * 86400, (LAST + 1 + margin) * 86400
    for place, text in enumerate(texts):
        seconds = [start, end - 1, *(rng.randrange(start, end) for _ in range(150))]
        reference = osm.OpeningHours(text)
        expected = [not reference.is_closed(EPOCH + timedelta(seconds=second)) for second in seconds]
        assert hours.is_open(place, seconds).tolist() == expected, text


def test_edges_and_the_night_after():
    moments = ["2024-05-17 19:59:59", "2024-05-17 20:00", "2024-05-18 01:59:59", "2024-05-18 02:00"]
    texts = ["Fr 20:00-02:00", " fr 20:00\N{EN DASH}02:00; ", "Fr 20:00-02:00, Sa 12:00-13:00"]
    assert open_at(texts, *moments) == [[False, True, True, False]] * 3
    assert open_at(["Fr 20:00-02:00; Sa 12:00-13:00"], *moments) == [[False, True, False, False]]


def test_what_is_not_known_to_be_closed_is_open():
    texts = ["", "24/7", "9am-5pm", "9am-5pm", "unknown", '"by appointment"', "24/7; PH off"]
    hours = OpeningHours.of(texts, FIRST, LAST)
    assert (hours.schedule.tolist(), hours.unreadable, hours.is_open(0, 0)) == ([0] * 7, 2, True)
    assert open_at(["sunrise-sunset"], "2024-06-01 06:59", "2024-06-01 07:00", "2024-06-01 19:00") == [[0, 1, 0]]


def test_dates_hold_within_the_span_and_the_usual_week_outside_it():
    moments = ["2024-12-24 12:00", "2024-12-25 12:00", "2025-12-25 12:00", "2025-12-27 12:00"]
    assert open_at(["Mo-Fr 09:00-17:00; Dec 25 off"], *moments) == [[True, False, True, False]]


def test_the_layout_of_the_arrays():
    hours = OpeningHours.of(["Mo 09:00-17:00", "", "24/7; Feb 15 off", "Mo 9:00-17:00"], FIRST, FIRST + 2)
    assert hours.schedule.tolist() == [2, 0, 1, 2]
    assert hours.patterns[hours.weekly].sum(-1).tolist() == [[1440] * 7, [1440] * 7, [480, *[0] * 6]]
    assert hours.patterns[hours.dated].sum(-1).tolist() == [[1440, 0, 1440]]
    assert {hours.schedule.dtype, hours.weekly.dtype, hours.dated.dtype} == {np.dtype(np.int32)}
    empty = OpeningHours.of([], FIRST, FIRST + 2)
    assert (empty.patterns.dtype, empty.weekly.shape, empty.dated.shape) == (bool, (1, 7), (0, 3))
