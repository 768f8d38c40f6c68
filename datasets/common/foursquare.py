"""The base of the two Foursquare cities, which come in one archive."""

import inspect
import tempfile
import zipfile
from pathlib import Path

import pandas as pd
import tensorflow_datasets as tfds

from dlan_tf.data.columns import PLACE, USER
from dlan_tf.data.preparing.filters import frequent_rows
from dlan_tf.data.reading.reader import read_checkins
from dlan_tf.datasets.common import archive
from dlan_tf.datasets.common.builder import CheckInBuilder
from dlan_tf.errors import InputError


class FoursquareBuilder(CheckInBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A subclass names its file, and its numbers of check-ins, users and places."""

    STEM: str
    COUNTS: tuple[int, int, int]
    BUILDER_CONFIGS = [
        tfds.core.BuilderConfig(name="raw", description="Every row."),
        tfds.core.BuilderConfig(name="filtered", description="Places, then users, with 10 or more check-ins."),
    ]
    HOMEPAGE = "https://sites.google.com/site/yangdingqi/home/foursquare-dataset"
    CITATION = """@article{yang2015modeling,
  author = {Yang, Dingqi and Zhang, Daqing and Zheng, Vincent W. and Yu, Zhiyong},
  title = {Modeling User Activity Preference by Leveraging User Spatial Temporal Characteristics in {LBSNs}},
  journal = {IEEE Transactions on Systems, Man, and Cybernetics: Systems},
  year = {2015}
}"""

    def _check_ins(self, download_dir: Path, manual_dir: Path) -> pd.DataFrame:
        by_hand = [path for suffix in ("txt", "csv") for path in sorted(manual_dir.glob(f"{self.STEM}.{suffix}*"))]
        if by_hand:
            check_ins = self._read_copy(by_hand[0])
        else:
            with zipfile.ZipFile(self._archive(download_dir, manual_dir)) as file, tempfile.TemporaryDirectory() as to:
                check_ins = read_checkins(file.extract(f"dataset_tsmc2014/{self.STEM}.txt", to))
        if self.builder_config.name == "filtered":
            return check_ins[frequent_rows(check_ins[USER].factorize()[0], check_ins[PLACE].factorize()[0])]
        return check_ins

    def _archive(self, download_dir: Path, manual_dir: Path) -> Path:
        # TFDS's own `url_infos` looks for this file by the module's name, which in a checkout is not where it lies.
        checksums = Path(inspect.getfile(type(self))).with_name("checksums.tsv")
        addresses = tfds.download.checksums.load_url_infos(checksums)
        expected = next(iter(addresses.values()))
        files = f"{expected.filename}, {self.STEM}.txt or {self.STEM}.csv"
        advice = f"Put {files} in {manual_dir}. See {self.HOMEPAGE}."
        by_hand = manual_dir / expected.filename
        if not by_hand.is_file():
            return archive.fetch(addresses, download_dir, advice)
        if not archive.is_intact(by_hand, expected):
            raise InputError(f"{by_hand}: wrong checksum, so it is not the official archive. {advice}")
        return by_hand

    def _read_copy(self, path: Path) -> pd.DataFrame:
        """Copies differ in their bytes, so a file is checked by its counts."""
        check_ins = read_checkins(path)
        counts = tuple(check_ins.attrs["summary"][key] for key in ("check_ins", "users", "places"))
        if counts != self.COUNTS:
            found, whole = ("{:,} check-ins, {:,} users and {:,} places".format(*row) for row in (counts, self.COUNTS))
            raise InputError(f"{path}: has {found}, but {self.name} has {whole}. Replace it with the whole file.")
        return check_ins
