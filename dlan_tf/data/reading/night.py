"""Notices times that are read in the wrong zone. People sleep, so a right reading has few check-ins at night."""

from collections.abc import Mapping

import numpy as np

from dlan_tf.errors import InputError

MIN_ROWS = 1000
# Read rightly, four real logs have 1 to 4.5% of their check-ins from 02:00 to 06:00. Misread, they have 11 to 36%.
_FIRST_HOUR, _END_HOUR = 2, 6
_MIN_SHARE = 0.05
_MIN_RATIO = 2
# A log of dates has one time of day, or a few where its midnights have been moved between zones.
_MIN_TIMES_OF_DAY = 8
# So that one bot or one night worker does not speak for the whole log.
_MAX_ROWS_A_USER = 100


def check_nights(as_read: np.ndarray, others: Mapping[str, np.ndarray], user: np.ndarray, source: str) -> None:
    """Stops if another reading is clearly better. A reading is the local clock of each row, in seconds since 1970."""
    if len(np.unique(as_read % 86400)) < _MIN_TIMES_OF_DAY:
        return
    weights = 1 / np.maximum(np.bincount(user)[user], _MAX_ROWS_A_USER)

    def at_night(clock: np.ndarray) -> float:
        hour = clock % 86400 / 3600
        return float(np.average((hour >= _FIRST_HOUR) & (hour < _END_HOUR), weights=weights))

    share = at_night(as_read)
    least, better = min((at_night(clock), name) for name, clock in others.items())
    if share >= max(_MIN_SHARE, _MIN_RATIO * least):
        raise InputError(
            f"{source}: the times are probably {better}: {least:.0%} of the check-ins then fall from 02:00 to 06:00, "
            f"against {share:.0%} as they are read now. Pass --time-zone UTC if they are UTC, or --time-zone local "
            "if they are the clock at each place."
        )
