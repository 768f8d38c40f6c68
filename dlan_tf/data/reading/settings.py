"""The arguments of `read_checkins` that bear on cleaning."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

# From place ids to the name of each one's zone, with None for a place that it does not know.
PlaceZones = Callable[[pd.Index], np.ndarray]


@dataclass(frozen=True)
class Settings:
    """`check_swap` and `check_nights` are off where the caller has settled the matter, or an earlier reading has."""

    time_zone: str | None
    time_format: str | None
    encoding: str | None
    max_skipped: float
    require_coordinates: bool
    default_zone: str | None
    place_zones: PlaceZones | None
    check_swap: bool
    check_nights: bool
