"""Whether a log goes on from the one that an earlier model learned from. A model cannot tell: it learns any log."""

import numpy as np

from dlan_tf.data import disk
from dlan_tf.data.globe import on_globe
from dlan_tf.data.local_time import DAY, HOUR, WEEK, local_seconds
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.ordering import stable_order
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.preparing.windows import Encoded
from dlan_tf.data.texts import positions_in
from dlan_tf.errors import InputError, NotSaved

MOVED_KM, MOVED_SHARE = 1.0, 0.3
SHIFT_HOURS = 1.5
# A difference counts if it is this many standard errors, among at least so many rows.
CERTAINTY, LEAST_ROWS = 5.0, 50
_ADVICE = "If that is meant, pass --allow-log-changes; for another city, --new-city."


def check_log(earlier: Catalog, catalog: Catalog, log: SortedCheckIns) -> None:
    """`catalog` is that of the whole `log`."""
    if not earlier.has_log:
        return
    visited = earlier.place_ids[earlier.visitors > 0]
    for kind, old, new in (("users", earlier.user_ids, log.user_ids), ("places", visited, log.place_ids)):
        if 2 * (kept := int((positions_in(new, old) >= 0).sum())) < len(old):
            raise InputError(
                f"the log has only {kept:,} of the earlier run's {len(old):,} {kind}, and the others would leave the "
                f"model. Give the whole current log. {_ADVICE}"
            )
    if len(log) > disk.PART_ROWS:  # some of the users say enough
        log = log.where((np.arange(len(log.user_ids)) % -(-len(log) // disk.PART_ROWS) == 0)[log.user])
    encoded = Encoded.of(log, catalog)
    is_new, before = log.time > earlier.trained_until, _previous_visit(log)
    clock = local_seconds(encoded.time, catalog.zone[encoded.place.clip(max=len(catalog) - 1)], catalog.offsets)
    angle = 2 * np.pi * (clock % DAY) / DAY
    # People keep other hours at the weekend, and a part of a day is off the whole by up to half of what it lacks.
    is_weekend = clock % WEEK >= 5 * DAY
    is_like = is_new & (before >= 0) & ~is_new[before] & (is_weekend == is_weekend[before])
    leeway_hours = max(DAY - (log.time.max() - earlier.trained_until), 0) / 2 / HOUR
    faults = (
        _moved_places(earlier, catalog)
        or _lost_habits(earlier, before >= 0, is_new)
        or _shift("its new rows are", np.exp(1j * (angle - angle[before]))[is_like], leeway_hours)
        or _shift("its times are", _against_earlier_hours(earlier, log, angle, (before < 0) & ~is_new))
    )
    if faults:
        raise NotSaved(f"the log does not go on from the earlier run's: {faults} Nothing was saved. {_ADVICE}")


def _previous_visit(log: SortedCheckIns) -> np.ndarray:
    """The row of the same user's previous visit to the same place, or -1."""
    pair = log.pairs()
    order, before = stable_order(pair), np.full(len(log), -1)
    again = pair[order[1:]] == pair[order[:-1]]
    before[order[1:][again]] = order[:-1][again]
    return before


def _moved_places(earlier: Catalog, catalog: Catalog) -> str:
    new = positions_in(catalog.place_ids, earlier.place_ids)
    old, new = np.flatnonzero(new >= 0), new[new >= 0]
    steps = on_globe(earlier.latitude[old], earlier.longitude[old]) - on_globe(
        catalog.latitude[new], catalog.longitude[new]
    )
    share = np.mean(np.linalg.norm(steps, axis=0) > MOVED_KM)
    return f"{share:.0%} of the places have moved by over a kilometre." * bool(share > MOVED_SHARE)


def _lost_habits(earlier: Catalog, is_revisit: np.ndarray, is_new: np.ndarray) -> str:
    """Under shuffled ids hardly anybody goes back. A wave of newcomers lowers the share too, but not to a third."""
    usual = 1 - earlier.visitors.sum() / earlier.check_ins.sum()
    for rows, which in ((is_revisit[~is_new], "earlier"), (is_revisit[is_new], "new")):
        if len(rows) >= LEAST_ROWS and rows.mean() < min(usual / 3, usual - CERTAINTY * np.sqrt(usual / len(rows))):
            return (
                f"{rows.mean():.0%} of its {which} rows are revisits, against {usual:.0%} before. Are the ids mixed up?"
            )
    return ""


def _against_earlier_hours(earlier: Catalog, log: SortedCheckIns, angle: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each first visit's time of day against that of its place's first visits, as the earlier catalog has them."""
    place = positions_in(earlier.place_ids, log.place_ids)[log.place[rows]]
    daily = earlier.rhythm[:, 0] + 1j * earlier.rhythm[:, len(earlier.rhythm_hours)]
    return (np.exp(1j * angle[rows]) * np.conj(daily[place]) / earlier.visitors[place].clip(min=1))[place >= 0]


def _shift(what: str, turns: np.ndarray, leeway_hours: float = 0.0) -> str:
    """`turns` point to the right for visits at their usual hour."""
    if len(turns) < LEAST_ROWS or not (mean := turns.mean()):
        return ""
    error = np.std((turns * np.conj(mean / abs(mean))).imag) / np.sqrt(len(turns))
    hours = np.angle(mean) / (2 * np.pi) * DAY / HOUR
    is_sure = abs(mean) * min(abs(np.angle(mean)), 1.0) > CERTAINTY * error
    return f"{what} {hours:+.0f} hours off their usual time of day. Is the zone right?" * bool(
        is_sure and abs(hours) > SHIFT_HOURS + leeway_hours
    )
