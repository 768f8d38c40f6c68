"""What a request can say. The signature, its checks, `recommend`, `Client` and the command all follow these tables.

A new input is a line in `FIELDS` and one in `ARGUMENTS`. With `window`, it reaches `Context.of` under that name.
"""

import math
import numbers
import time
from collections.abc import Callable
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dlan_tf.data.reading.times import parse_time
from dlan_tf.errors import InputError
from dlan_tf.limits import MAX_CATEGORIES, MAX_EXCLUDED, MAX_HISTORY, MAX_ID_LENGTH, MAX_K, MAX_UNIX_SECONDS

QueryTime = int | float | str | date | np.datetime64 | None
Request = dict[str, Any]
HALF_THE_GLOBE_M = 20_100_000


class Field(NamedTuple):
    """A feature of the `tf.train.Example` that the signature `recommend` takes."""

    dtype: str
    most: int = 0  # the entries of a list; 0 for a single value, whose default is zero or empty
    bounds: tuple[float, float] = (0, MAX_ID_LENGTH)  # of a number, or of a string's bytes
    window: str = ""
    hint: str = ""


_TIMES = {"bounds": (0, MAX_UNIX_SECONDS - 1), "hint": " Give Unix seconds, not milliseconds."}
FIELDS = {
    "user_id": Field("string"),
    "history_poi_ids": Field("string", MAX_HISTORY, (1, MAX_ID_LENGTH)),
    "history_timestamps": Field("int64", MAX_HISTORY, **_TIMES),  # type: ignore[arg-type]
    "history_latitudes": Field("float32", MAX_HISTORY, (-90, 90), window="sent_latitude"),
    "history_longitudes": Field("float32", MAX_HISTORY, (-180, 180), window="sent_longitude"),
    "history_categories": Field("string", MAX_HISTORY),
    "query_time": Field("int64", **_TIMES),  # type: ignore[arg-type]
    "k": Field("int64", bounds=(1, MAX_K)),
    "latitude": Field("float32", bounds=(-90, 90), window="latitude"),
    "longitude": Field("float32", bounds=(-180, 180), window="longitude"),
    "accuracy_m": Field("int64", bounds=(0, HALF_THE_GLOBE_M), window="accuracy_m"),
    "radius_m": Field("int64", bounds=(0, 2**62)),
    "categories": Field("string", MAX_CATEGORIES),
    "excluded_categories": Field("string", MAX_CATEGORIES),
    "candidate_poi_ids": Field("string", MAX_K),
    "excluded_poi_ids": Field("string", MAX_EXCLUDED),
    "exclude_visited": Field("int64", bounds=(0, 1)),
    "max_per_category": Field("int64", bounds=(0, MAX_K)),
}


class Argument(NamedTuple):
    """A keyword of `recommend`, and the same option of the command. `fields` checks a value and gives its fields."""

    fields: Callable[[str, Any], Request]
    help: str
    option: dict[str, Any]  # for argparse
    is_list: bool = False


def _refusal(name: str, what: str, value: Any) -> InputError:
    return InputError(f"{name} must be {what}. Received: {value!r:.80}.")


def whole_number(name: str, value: Any, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not 1 <= int(value) <= most:
        raise _refusal(name, f"a whole number from 1 to {most:,}", value)
    return int(value)


def _count(field: str) -> Callable[[str, Any], Request]:
    return lambda name, value: {field: whole_number(name, value, int(FIELDS[field].bounds[1]))}


def _metres(field: str, unit_m: int) -> Callable[[str, Any], Request]:
    def fields(name: str, value: Any) -> Request:
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
            raise _refusal(name, f"a number of {'kilo' * (unit_m > 1)}metres above 0", value)
        return {field: min(max(round(float(value) * unit_m), 1), HALF_THE_GLOBE_M)} if value else {}

    return fields


def _position(name: str, value: Any) -> Request:
    try:
        latitude, longitude = np.asarray(value, float).tolist()
        if abs(latitude) <= 90 and abs(longitude) <= 180:
            return {"latitude": latitude, "longitude": longitude}
    except (TypeError, ValueError):
        pass
    raise _refusal(name, "a latitude within ±90, then a longitude within ±180", value)


def _unvisited(name: str, value: Any) -> Request:
    if not isinstance(value, bool | np.bool_):
        raise _refusal(name, "True or False", value)
    return {"exclude_visited": 1} if value else {}


def distinct_ids(name: str, ids: Any) -> list[str]:
    """Ids as text, each once. One id may stand alone, and whole numbers are the ids that they are in a table."""
    ids = list(ids) if pd.api.types.is_list_like(ids) else [ids]
    ids = [int(value) if isinstance(value, float | np.floating) and value.is_integer() else value for value in ids]
    for value in ids:
        if not isinstance(value, str | numbers.Integral) or len(str(value).encode()) > MAX_ID_LENGTH:
            raise _refusal(name, f"ids or names of at most {MAX_ID_LENGTH} bytes", value)
    return list(dict.fromkeys(map(str, ids)))


def _list(field: str, none: tuple[str, ...] = ()) -> Callable[[str, Any], Request]:
    def fields(name: str, value: Any) -> Request:
        ids = [*filter(None, distinct_ids(name, value))] or list(none)
        if len(ids) > FIELDS[field].most:
            raise InputError(f"{name} takes at most {FIELDS[field].most:,} entries. Received: {len(ids):,}.")
        return {field: ids} if ids else {}

    return fields


def _repeated(metavar: str) -> dict[str, Any]:
    return {"metavar": metavar, "action": "append"}


ARGUMENTS = {
    "k": Argument(_count("k"), "how many places; by default 10, or all candidates", {"metavar": "N", "type": int}),
    "near": Argument(
        _position,
        "a point, for accuracy_m or radius_km",
        {"metavar": "LAT,LON", "type": lambda text: text.split(",")},
        is_list=True,
    ),
    "accuracy_m": Argument(
        _metres("accuracy_m", 1),
        "the next place is usually this close to the point: 30 at the door, 1000 around here",
        {"metavar": "M", "type": float},
    ),
    "radius_km": Argument(_metres("radius_m", 1000), "only places this close to it", {"metavar": "KM", "type": float}),
    "category": Argument(_list("categories"), "only places of these categories", _repeated("NAME"), is_list=True),
    "exclude_categories": Argument(_list("excluded_categories"), "none of these", _repeated("NAME"), is_list=True),
    "max_per_category": Argument(
        _count("max_per_category"), "at most so many places of one category", {"metavar": "N", "type": int}
    ),
    "candidates": Argument(_list("candidate_poi_ids", ("",)), "rank only these places", _repeated("ID"), is_list=True),
    "exclude": Argument(_list("excluded_poi_ids"), "none of these places", _repeated("ID"), is_list=True),
    "exclude_visited": Argument(_unvisited, "only places that are new to the user", {"action": "store_true"}),
}
FILTERS = tuple(name for name in ARGUMENTS if name != "k")
HELP = "\n".join(f"    {name}: {ARGUMENTS[name].help}." for name in FILTERS)


def unix_seconds(at: QueryTime, zone: str | None = "UTC") -> int:
    """The `query_time` for `at`. With no `zone`, a time must name its own."""
    if at is None:
        return 0
    seconds: Any
    if isinstance(at, numbers.Real) and not isinstance(at, bool):
        seconds = at
    elif isinstance(at, str) and at == "now":
        seconds = time.time()
    elif isinstance(at, str | date | np.datetime64) and not pd.isna(at):
        text = at if isinstance(at, str) else pd.Timestamp(at).isoformat()
        seconds = parse_time(text, zone)
        if zone is None and seconds != parse_time(text, "+01:00"):
            raise InputError(
                f'at ("{text}") names no time zone, and a client cannot see the model\'s. Add an offset, as in '
                '"2024-05-17T18:30-04:00", or give the client a time_zone.'
            )
    else:
        raise _refusal("at", 'Unix seconds, "now", a text or a datetime', at)
    if not 0 <= seconds < MAX_UNIX_SECONDS:
        raise _refusal("at", "from 1970 to 2286: Unix seconds, not milliseconds", at)
    return int(seconds)
