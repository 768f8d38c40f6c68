"""The `synthetic_city` data set."""

from pathlib import Path

import pandas as pd

from dlan_tf.data.columns import LABELS, PLACE
from dlan_tf.datasets.common.builder import CheckInBuilder


class Builder(CheckInBuilder):
    """Half a year of invented check-ins, with homes, workplaces, routines and exploration. Needs no download."""

    TEXT_FIELDS = (PLACE, *LABELS)

    def _check_ins(self, download_dir: Path, manual_dir: Path) -> pd.DataFrame:
        from dlan_tf.data.synthetic import synthetic_city  # SciPy is slow to import

        return synthetic_city()
