"""The filter of the DLAN paper's Table 1."""

import numpy as np


def frequent_rows(user_codes: np.ndarray, place_codes: np.ndarray, minimum: int = 10) -> np.ndarray:
    """Marks the rows left after dropping places, and then users, with fewer than `minimum` check-ins.

    It is one pass, as in the literature: a place may fall below the minimum once users have gone.
    """
    at_frequent_place = np.bincount(place_codes)[place_codes] >= minimum
    return at_frequent_place & (np.bincount(user_codes, at_frequent_place)[user_codes] >= minimum)
