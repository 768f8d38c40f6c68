"""Fine-tunes an earlier model on the rows of a log that it has not learned from."""

import dataclasses
import functools
import hashlib
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from dlan_tf.data.local_time import DAY, iso
from dlan_tf.data.preparing import protocols
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.offering import listings_of
from dlan_tf.data.preparing.prepared import catalog_of, describe_places
from dlan_tf.data.preparing.privacy import Privacy
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.preparing.windows import Encoded, Queries
from dlan_tf.evaluation.evaluate import later_queries
from dlan_tf.models.recommender import Recommender
from dlan_tf.runs.folder import Run
from dlan_tf.runs.training.scoring import add_counting_baselines, score
from dlan_tf.training.fit import fit
from dlan_tf.training.job import Job

# Fine-tuning takes the new rows, as many of the latest old ones, and a lower learning rate.
REPLAY_ROWS = 10_000
FINE_TUNING_RATE = 0.3


class FineTuning:
    """`dlan train --from`. The earlier half of the rows that are new to the model is validation, and the later test."""

    def __init__(
        self, earlier: Recommender, check_ins: Any, settings: Mapping[str, Any], privacy: Privacy, listings: Any
    ) -> None:
        split = protocols.visits(SortedCheckIns.of(check_ins), earlier.catalog.merges_stays or None)
        self.earlier, self.settings, self.log, self.dropped = earlier, settings, split.log, split.dropped
        self.catalog = catalog_of(split, privacy, listings_of(earlier.catalog) if listings is None else listings)
        # The weights remember rows that have since left the log, unless those had a date that is still to come.
        if self.catalog.trained_until < earlier.trained_until < time.time() + 2 * DAY:
            self.catalog = dataclasses.replace(self.catalog, trained_until=earlier.trained_until)
        self.later = later_queries(earlier, self.log)
        full_settings = earlier.Settings.of(dataclasses.asdict(earlier.settings) | dict(settings))
        self.epochs = (full_settings.epochs if "epochs" in settings else 0) or 1
        digest = hashlib.sha256(b"".join(weight.numpy().tobytes() for weight in earlier.weights)).hexdigest()
        self.recipe = {
            "model": earlier.name,
            "--from": f"the model {digest[:16]}",
            "places": self.catalog.digest,
            **dataclasses.asdict(full_settings),
        }

    def describe(self) -> str:
        later = f"{len(self.later):,} queries are later than {iso(self.earlier.trained_until)}, the earlier run's end"
        dropped = (f"dropped {count:,}: {reason}" for reason, count in self.dropped.items())
        return "\n".join([later, describe_places(self.catalog), *dropped])

    def run(self, job: Job, max_queries: int | None) -> Run:
        halves = np.array_split(self.later.rows[np.argsort(self.log.time[self.later.rows], kind="stable")], 2)
        validation, test = (Queries(self.later.encoded, np.sort(rows)) for rows in halves)
        run = score(self.earlier, {"validation": validation, "test": test}, [], job, max_queries)
        run.metrics |= {"carried_on_from": iso(self.earlier.trained_until), "dropped": self.dropped}
        add_counting_baselines(run, test)
        run.model = fine_tune(self.earlier, self.log, self.catalog, self.settings, self.epochs, job).copy()
        return run


def fine_tune(
    earlier: Recommender, log: SortedCheckIns, catalog: Catalog, changes: Mapping[str, Any], epochs: int, job: Job
) -> Recommender:
    """A model whose catalog is the whole log's, and which has also learned from the rows that `earlier` had not."""
    model = job.build(functools.partial(earlier.copy, catalog, **changes))
    is_newcomer = (earlier.catalog.user_ids.get_indexer(log.user_ids) < 0)[log.user]
    later = int((log.time > earlier.trained_until).sum())
    oldest = max(len(log) - later - max(later, REPLAY_ROWS), 0)
    targets = is_newcomer | (log.time >= np.partition(log.time, oldest)[oldest])
    job.progress.note(f"Learning from the newest {targets.sum():,} check-ins, with every place and user of the log.")
    fit(model, Encoded.of(log, catalog), targets, job, epochs, rate=FINE_TUNING_RATE, name="newest_rows")
    return model
