"""Fine-tunes an earlier model on the rows of a log that it has not learned from."""

import dataclasses
import functools
import hashlib
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from dlan_tf.data import disk
from dlan_tf.data.local_time import DAY, iso
from dlan_tf.data.preparing import protocols
from dlan_tf.data.preparing.offering import listings_of
from dlan_tf.data.preparing.prepared import catalog_of, describe_places
from dlan_tf.data.preparing.privacy import Privacy
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.preparing.windows import Encoded, Queries
from dlan_tf.data.texts import positions_in
from dlan_tf.evaluation.evaluate import later_queries
from dlan_tf.models.recommender import Recommender
from dlan_tf.runs.folder import Run
from dlan_tf.runs.training.gate import Gate
from dlan_tf.runs.training.log_checks import check_log
from dlan_tf.runs.training.scoring import add_counting_baselines, score
from dlan_tf.training.fit import fit
from dlan_tf.training.job import Job

# Fine-tuning takes the new rows, as many of the latest old ones, and a lower learning rate.
FINE_TUNING_RATE = 0.3
# That is for a fifth of a log, or this many rows. Night after night on fewer, the same old rows come back, and would
# be learned by heart. So a night replays few, and its rate falls with the square root of its rows.
FULL_ROWS, NIGHTLY_REPLAY_ROWS = 10_000, 2_000
# The gate holds out the newer half of the new rows, up to this many. They are learned last, with some replay.
MOST_HELD_OUT = 4096


class FineTuning:
    """`dlan train --from`. With `fits` false, the weights stay as they are."""

    def __init__(
        self,
        earlier: Recommender,
        check_ins: Any,
        settings: Mapping[str, Any],
        privacy: Privacy,
        listings: Any,
        fits: bool,
        allow_log_changes: bool,
    ) -> None:
        split = protocols.visits(SortedCheckIns.of(check_ins), earlier.catalog.merges_stays or None)
        self.earlier, self.settings, self.log, self.dropped = earlier, settings, split.log, split.dropped
        self.catalog = catalog_of(split, privacy, listings_of(earlier.catalog) if listings is None else listings)
        if not allow_log_changes:
            check_log(earlier.catalog, self.catalog, self.log)
        # The weights remember rows that have since left the log, unless those had a date that is still to come.
        if self.catalog.trained_until < earlier.trained_until < time.time() + 2 * DAY:
            self.catalog = dataclasses.replace(self.catalog, trained_until=earlier.trained_until)
        self.later, self.fits = later_queries(earlier, self.log), fits
        full_settings = earlier.Settings.of(dataclasses.asdict(earlier.settings) | dict(settings))
        self.epochs = (full_settings.epochs if "epochs" in settings else 0) or 1
        self.recipe = {"model": earlier.name, "--from": fingerprint(earlier), "places": self.catalog.digest}
        self.recipe |= dataclasses.asdict(full_settings)

    def describe(self) -> str:
        later = f"{len(self.later):,} queries are later than {iso(self.earlier.trained_until)}, the earlier run's end"
        dropped = (f"dropped {count:,}: {reason}" for reason, count in self.dropped.items())
        return "\n".join([later, describe_places(self.catalog), *dropped])

    def run(self, job: Job, max_queries: int | None) -> Run:
        log, earlier, gate = self.log, self.earlier, Gate(self.earlier)
        times = np.sort(log.time[self.later.rows])
        cut = times[-min(-(-len(times) // 2), MOST_HELD_OUT)] if len(times) else np.inf
        held_out = Queries(self.later.encoded, self.later.rows[log.time[self.later.rows] >= cut])
        halves = np.array_split(held_out.rows[np.argsort(log.time[held_out.rows], kind="stable")], 2)
        parts = {
            name: Queries(held_out.encoded, np.sort(rows))
            for name, rows in zip(("validation", "test"), halves, strict=True)
        }
        earlier.graphs.ranking_xla = job.compiles(pays=False)

        model = job.build(functools.partial(earlier.copy, self.catalog, **self.settings))
        encoded, targets = Encoded.of(log, self.catalog), newest_rows(earlier, log, NIGHTLY_REPLAY_ROWS)
        options: dict[str, Any] = {"rate": nightly_rate(earlier, log), "like": targets}
        if self.fits and (targets & (log.time < cut)).any():
            job.progress.note(
                f"Learning from the newest {targets.sum():,} check-ins, less {(log.time >= cut).sum():,} held out."
            )
            fit(model, encoded, targets & (log.time < cut), job, self.epochs, name="newest_rows", **options)
        run = gate.with_weights_of(model, lambda judge: score(judge, parts, [], job, max_queries))
        which = (
            "the new weights, before they learned from these rows" if self.fits else "the weights, which are unchanged"
        )
        run.metrics |= {"carried_on_from": iso(earlier.trained_until), "dropped": self.dropped}
        run.metrics |= {"describes": f"{which}, with the earlier run's places", "gate": None}
        if not len(held_out):
            job.progress.note("No check-in is new, so nothing was compared.")
        elif self.fits:
            scored = Queries(held_out.encoded, run.predictions.index.to_numpy())
            ranks, earlier_ranks = run.predictions["rank"], gate.ranks(earlier, scored)
            run.metrics["gate"] = gate.compare(ranks, earlier_ranks, scored, "held-out check-ins")
            add_counting_baselines(run, parts["test"], uses=False)
            replay, share = targets.copy(), (log.time >= cut).sum() / targets.sum()
            replay[targets] = np.random.default_rng(job.seed).random(targets.sum()) < share
            fit(model, encoded, (log.time >= cut) | replay, job, self.epochs, name="held_out_rows", **options)
        if self.fits:
            gate.last_check(model, log)
        run.predictions, run.model = run.predictions.reset_index(drop=True), model.copy()
        return run


def fingerprint(model: Recommender) -> str:
    return (
        f"the model {hashlib.sha256(b''.join(weight.numpy().tobytes() for weight in model.weights)).hexdigest()[:16]}"
    )


def nightly_rate(earlier: Recommender, log: SortedCheckIns) -> float:
    """With no new row, fitting is what was asked for, and gets the full rate."""
    later = (log.time > earlier.trained_until).sum()
    return FINE_TUNING_RATE * float(min(later / min(FULL_ROWS, len(log) / 5) or 1, 1)) ** 0.5


def newest_rows(earlier: Recommender, log: SortedCheckIns, least_replay: int = FULL_ROWS) -> np.ndarray:
    """Marks the rows that are new to a model, as many of the latest others, and all of its newcomers'."""
    is_newcomer = (positions_in(earlier.catalog.user_ids, log.user_ids) < 0)[log.user]
    later = int((log.time > earlier.trained_until).sum())
    oldest = max(len(log) - later - max(later, least_replay), 0)
    return is_newcomer | (log.time >= disk.nth_smallest(log.time, oldest))
