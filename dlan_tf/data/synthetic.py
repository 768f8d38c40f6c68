"""An invented log of check-ins, of any size, that behaves like a real one.

People move by exploration and preferential return: each check-in is either at somewhere new, near where they are,
or at a place out of their own past that suits the hour.
"""

import numpy as np
import pandas as pd

from dlan_tf.data.columns import CATEGORY, LATITUDE, LONGITUDE, NAME, PLACE, STRING, TIME, USER
from dlan_tf.data.synthetic_map import APPEAL, HOME, OFFICE, ZONE, CityMap, choose
from dlan_tf.errors import InputError

FIRST_MONDAY = pd.Timestamp("2024-01-01")
DAYS = 182
REMEMBERED = 5


def synthetic_city(users: int = 200, places: int = 1500, check_ins: int = 20_000, seed: int = 0) -> pd.DataFrame:
    """Returns exactly `check_ins` rows over half a year, oldest first, in the form that `read_checkins` gives.

    Every user has a check-in. With ten or more check-ins a place, nearly every place has one too.
    """
    if not 1 <= users <= check_ins or places < 20:
        raise InputError(
            "a synthetic city needs a user, a check-in for each user, and 20 places. "
            f"Received: users={users}, places={places}, check_ins={check_ins}."
        )
    rng = np.random.default_rng(seed)
    city = CityMap(places, homes=min(users, places // 8), rng=rng)
    activity = np.sort(rng.lognormal(0, 0.7, users).clip(max=8))[::-1]
    counts = 1 + np.sort(rng.multinomial(check_ins - users, activity / activity.sum()))[::-1]
    user = np.repeat(np.arange(users), counts)
    seconds, slot = _schedule(user, rng)
    place = _walk(city, counts, slot, rng)

    order = np.argsort(seconds, kind="stable")
    user, place = user[order], place[order]
    return pd.DataFrame(
        {
            USER: _ids("u", rng.permutation(users)).take(user),
            PLACE: _ids("p", rng.permutation(places)).take(place),
            TIME: pd.DatetimeIndex(seconds[order].astype("datetime64[s]"), tz="UTC"),
            LATITUDE: city.latitude[place],
            LONGITUDE: city.longitude[place],
            CATEGORY: pd.array(city.category_names(), dtype=STRING).take(place),
            NAME: pd.array(city.place_names(rng), dtype=STRING).take(place),
        },
        copy=False,
    )


def _ids(prefix: str, numbers: np.ndarray) -> pd.api.extensions.ExtensionArray:
    return pd.array([f"{prefix}{number + 1}" for number in numbers.tolist()], dtype=STRING)


def _schedule(user: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns Unix seconds, rising within each user, and each one's row of `APPEAL`. Check-ins come in outings."""
    users, rows = user[-1] + 1, len(user)
    sets_out = rng.random(rows) < 0.55
    sets_out[np.flatnonzero(np.diff(user, prepend=-1))] = True
    start = np.maximum.accumulate(np.where(sets_out, np.arange(rows), 0))

    # One user in five joins late, so that any split by time meets newcomers.
    joined = np.where(rng.random(users) < 0.2, rng.integers(0, DAYS - 7, users), 0)
    day = rng.integers(joined[user], DAYS)
    usual_hours = np.array([[8.0, 12.2, 17.8], [10.5, 14.0, 19.0]])
    hour = usual_hours[(day % 7 >= 5).astype(int), rng.integers(0, 3, rows)]
    hour += rng.normal(0, 0.7, users)[user] + rng.normal(0, 0.9, rows)
    elapsed = np.cumsum(rng.gamma(2, 0.7, rows))
    local = (((day * 24 + hour)[start] + elapsed - elapsed[start]) * 3600).astype(np.int64).clip(0)
    local = local[np.argsort(user * 2**32 + local, kind="stable")]

    hours = local // 3600
    clock = pd.date_range(FIRST_MONDAY, periods=hours.max() + 1, freq="h", unit="s")
    on_the_hour = clock.tz_localize(ZONE, nonexistent="shift_forward").asi8
    return on_the_hour[hours] + local % 3600, hours % 24 + 24 * (hours // 24 % 7 >= 5)


def _walk(city: CityMap, counts: np.ndarray, slot: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns the place of every check-in. All users step together; `counts` falls, so those still going come first."""
    users = len(counts)
    first_row = np.cumsum(counts) - counts
    home = rng.permutation(users) % city.homes
    work = city.discover(city.position[home], np.full(users, OFFICE), rng, reach_km=3.0)
    taste = rng.gamma(2, 0.5, (users, APPEAL.shape[1]))
    routine = taste[:, [HOME, OFFICE]] * 0.6
    taste[:, HOME] = 0
    taste[:, OFFICE] *= 0.2
    curiosity = rng.lognormal(0, 0.3, users) * 0.68

    place = np.zeros(len(slot), np.int64)
    here, repeated_row = home.copy(), np.full(users, -1)
    for step in range(counts[0]):
        going = np.count_nonzero(counts > step)
        first, row = first_row[:going], first_row[:going] + step
        position = city.position[here[:going]]

        # A uniform draw of past rows favours frequent places. The first is what followed this place last time.
        past = first[:, None] + rng.integers(0, max(step, 1), (going, REMEMBERED))
        follows = repeated_row[:going] >= 0
        past[follows, 0] = repeated_row[:going][follows] + 1
        options = np.column_stack([place[past], home[:going], work[:going]])
        weight = APPEAL[slot[row, None], city.category[options]]
        weight /= 1 + np.abs(city.position[options] - position[:, None]) / 3
        weight[:, :REMEMBERED] *= (1 + 2 * (np.abs(slot[past] - slot[row, None]) <= 1)) * (step > 0)
        weight[follows, 0] *= 2
        weight[:, REMEMBERED:] *= routine[:going]
        weight[options == here[:going, None]] *= 0.3
        chosen = choose(weight, rng)
        everyone = np.arange(going)
        here[:going] = options[everyone, chosen]
        repeated_row[:going] = np.where(chosen < REMEMBERED, past[everyone, chosen % REMEMBERED], -1)

        explorers = np.flatnonzero(rng.random(going) < curiosity[:going] * (step + 1) ** -0.25)
        wanted = choose(APPEAL[slot[row[explorers]]] * city.share * taste[explorers], rng)
        here[explorers] = city.discover(position[explorers], wanted, rng, reach_km=0.8)
        repeated_row[explorers] = -1
        place[row] = here[:going]
    return place
