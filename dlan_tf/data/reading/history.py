"""Check-ins that are given to a trained model, which need no coordinates."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.data.check_ins import CheckIns
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.reading.reader import read_checkins

# Private places count too, and in a real log they have up to six check-ins in ten.
_MAX_UNKNOWN = 0.9


class UnknownPlacesWarning(UserWarning):
    """The ids of a history are probably not those that the model was trained on."""


def read_history(source: Any, catalog: Catalog, read: Callable[..., CheckIns] = read_checkins) -> CheckIns:
    """Reads a history once, with the catalog's zones for times that state none.

    A private place counts as an unknown id throughout, so that neither a time nor a warning tells the two apart.
    """

    def public_index(ids: pd.Index) -> np.ndarray:
        index = catalog.place_ids.get_indexer(ids)
        return np.where(catalog.is_private[index], -1, index)

    def place_zones(ids: pd.Index) -> np.ndarray:
        index = public_index(ids)
        return np.where(index >= 0, np.asarray(catalog.zones, object)[catalog.zone[index]], np.array(None))

    zones = {"default_zone": catalog.main_zone, "place_zones": place_zones}
    history = read(source, require_coordinates=False, as_frame=False, **zones)
    unknown = (public_index(history.place_ids) < 0)[history.place]
    if not catalog.is_private[0] and unknown.sum() > _MAX_UNKNOWN * len(history):
        warnings.warn(
            f"{unknown.sum():,} of the history's {len(history):,} check-ins are at places that are unknown to the "
            f"model or private, such as {history.place_ids[history.place[unknown.argmax()]]!r}. Check that its ids "
            f"are written as in training, like {catalog.place_ids[0]!r}.",
            UnknownPlacesWarning,
            stacklevel=2,
        )
    return history
