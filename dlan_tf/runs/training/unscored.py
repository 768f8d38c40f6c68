"""Runs for which nothing is learned, and nothing is scored."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from dlan_tf.data.check_ins import CheckIns
from dlan_tf.data.local_time import iso
from dlan_tf.data.preparing import protocols
from dlan_tf.data.preparing.offering import of_listings
from dlan_tf.data.preparing.prepared import catalog_of
from dlan_tf.data.preparing.privacy import Privacy
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.models.dlan.starter import starter
from dlan_tf.models.recommender import Recommender
from dlan_tf.runs.folder import FORMAT_VERSION, Run, load_run
from dlan_tf.runs.training.scoring import score
from dlan_tf.training.job import Job


def with_listings(folder: Path, earlier: Recommender, listings: pd.DataFrame) -> Run:
    """An earlier run with other listings. It has no new rows, so the figures stay, and say whose they are."""
    run = load_run(folder)
    describes = f"the earlier run, with its own listings: {run.metrics.get('describes', 'see there')}"
    run = Run(run.metrics | {"format_version": FORMAT_VERSION, "describes": describes}, run.predictions)
    run.model = earlier.served(listings)
    return run


def first_day(
    check_ins: CheckIns | None, listings: Any, privacy: Privacy, settings: Mapping[str, Any], job: Job
) -> Run:
    """The starter as it is, for a city with no log, or with too few rows to hold any out."""
    if check_ins is None:
        catalog = of_listings(listings, privacy)
    else:
        catalog = catalog_of(protocols.visits(SortedCheckIns.of(check_ins)), privacy, listings)
    run = score(starter(catalog, **settings), {}, [], job, None)
    run.metrics |= {"describes": "the starter", "trained_until": iso(catalog.trained_until)}
    run.metrics["data"] = None if check_ins is None else check_ins.summary
    return run
