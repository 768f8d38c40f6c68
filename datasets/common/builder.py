"""The base of every check-in data set: one split, and one example for each user."""

import abc
import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds

from dlan_tf.data.columns import CATEGORY, COORDINATES, PLACE, TIME, USER
from dlan_tf.data.reading.tfds_source import ROW


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would ask Google Cloud Storage, which does not have these data sets."""


class CheckInBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A subclass gives the table of check-ins."""

    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES = {"1.0.0": "First release."}
    TEXT_FIELDS: tuple[str, ...] = (PLACE, CATEGORY)
    HOMEPAGE: str | None = None
    CITATION: str | None = None

    @abc.abstractmethod
    def _check_ins(self, download_dir: Path, manual_dir: Path) -> pd.DataFrame: ...

    def _info(self) -> tfds.core.DatasetInfo:
        def sequence(dtype: type, **options: str) -> tfds.features.Tensor:
            return tfds.features.Tensor(shape=(None,), dtype=dtype, **options)

        features = {
            USER: tfds.features.Text(),
            **{name: sequence(np.str_) for name in self.TEXT_FIELDS},
            **{name: sequence(np.int64) for name in (TIME, ROW)},
            # Without an encoding, TFDS stores float64 as float32.
            **{name: sequence(np.float64, encoding="bytes") for name in COORDINATES},
        }
        return _LocalInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            homepage=self.HOMEPAGE,
            citation=self.CITATION,
        )

    def download_and_prepare(self, *, download_config: Any = None, **options: Any) -> None:
        download_config = copy.copy(download_config or tfds.download.DownloadConfig())
        download_config.try_download_gcs = False
        # The download manager refuses to name a manual folder that is empty.
        self._manual_dir = download_config.manual_dir
        super().download_and_prepare(download_config=download_config, **options)

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        download_dir = Path(dl_manager.download_dir)
        check_ins = self._check_ins(download_dir, Path(self._manual_dir or download_dir / "manual"))
        return {"train": self._generate_examples(check_ins)}

    def _generate_examples(self, check_ins: pd.DataFrame) -> Iterator[tuple[str, dict[str, Any]]]:
        columns = {name: check_ins[name].to_numpy() for name in (*self.TEXT_FIELDS, *COORDINATES)}
        columns[TIME] = check_ins[TIME].astype("int64").to_numpy()
        for user, rows in check_ins.groupby(USER).indices.items():
            rows = rows[np.argsort(columns[TIME][rows], kind="stable")]
            yield user, {USER: user, ROW: rows, **{name: column[rows] for name, column in columns.items()}}
