"""The nightly page's scripts, run as they stand."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

import dlan_tf
from tests.test_docs import ROOT, blocks


def test_a_night_a_refused_night_a_roll_back_and_an_erasure(small_city, tmp_path):
    night, roll_back, erase = blocks(ROOT / "docs" / "nightly.md", "bash")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(script, log, *arguments):
        log.to_csv(tmp_path / "visits.csv", index=False)
        done = subprocess.run(["bash", "-ec", script, "script", *arguments], cwd=tmp_path, env=environment)
        return done.returncode, (tmp_path / "runs" / "current").readlink().name

    def served(version):
        with (
            dlan_tf.Server(tmp_path / "models" / "dlan", port=0, rest_port=None) as server,
            dlan_tf.Client(server.address, version=version) as client,
        ):
            return set(client.recommend(small_city[:1], users=["new"], k=1000)["poi_id"])

    listings = small_city[small_city["category"] != "Home"].drop_duplicates("poi_id")
    listings = listings[["poi_id", "latitude", "longitude"]]
    listings.to_csv(tmp_path / "listings.csv", index=False)
    earlier = small_city[small_city["timestamp"] < small_city["timestamp"].max() - pd.Timedelta(days=7)]
    (tmp_path / "runs").mkdir()
    dlan_tf.train(earlier, tmp_path / "runs" / "first", model="popularity", listings=listings, progress=False)
    (tmp_path / "runs" / "current").symlink_to("first")
    assert run(night, small_city, "monday") == (0, "monday")

    listings[:20].to_csv(tmp_path / "listings.csv", index=False)
    assert run(night, small_city[-40:], "tuesday") == (2, "monday")
    assert set() < served(2) <= set(listings["poi_id"][:20])
    assert run(roll_back, small_city) == (0, "first")

    home = small_city[small_city["category"] == "Home"].iloc[0]
    assert run(erase, small_city[small_city["user_id"] != home["user_id"]]) == (0, "erased")
    before, after = (dlan_tf.load_model(tmp_path / "runs" / name).catalog for name in ("first", "erased"))
    assert home["user_id"] in before.user_ids and home["user_id"] not in after.user_ids
    assert home["poi_id"] in before.place_ids and home["poi_id"] not in after.place_ids
    assert sorted(path.name for path in (tmp_path / "models" / "dlan").iterdir()) == ["1", "2", "3", "4"]
