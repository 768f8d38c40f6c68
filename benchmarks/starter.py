"""Makes the starter, from the Tokyo sample, Singapore and a synthetic city. Nothing of New York goes into it.

One set of weights learns from each lesson in turn, a few steps at a time. The lessons are the cities as a new one may
come: with listings or without, with categories that are unknown or absent, small, or with no log at all.

example: python -m benchmarks.starter tky_sample.txt singapore.csv singapore_places.csv
"""

import itertools
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import dlan_tf
from benchmarks.harness import parser_for
from dlan_tf.data.preparing import protocols
from dlan_tf.data.preparing.offering import of_listings
from dlan_tf.data.preparing.prepared import catalog_of
from dlan_tf.data.preparing.privacy import Privacy
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.preparing.training_windows import TrainingWindows
from dlan_tf.data.preparing.windows import Encoded
from dlan_tf.models import weights
from dlan_tf.models.dlan.starter import FILE, Starter, plain_name
from dlan_tf.models.optimizer import LazyAdamW

# Wider than the default: that pays only with several cities to learn from.
SETTINGS = {"d": 48, "hidden": 64}
LEARNING_RATE = 0.008
STEPS_A_TURN = 3
# A category gets a row if it has this many check-ins.
LEAST_CHECK_INS = 20


class Lesson(NamedTuple):
    log: pd.DataFrame
    epochs: float
    listings: pd.DataFrame | None = None
    hides_log: bool = False
    hides_names: bool = False


class Learner:
    """A model of one lesson's catalog, which borrows the weights for its turns."""

    def __init__(self, lesson: Lesson, seed: int) -> None:
        split = protocols.visits(SortedCheckIns.of(lesson.log))
        if lesson.hides_log:
            catalog = of_listings(lesson.listings, Privacy())
        else:
            catalog = catalog_of(split, Privacy(), lesson.listings)
        self.model = dlan_tf.DLAN(catalog, **SETTINGS)
        self.windows = TrainingWindows.of(Encoded.of(split.log, catalog), split.train, self.model.settings, seed)
        self.turns, self.steps = round(lesson.epochs * self.windows.steps / STEPS_A_TURN), itertools.count()
        self.hides_names = lesson.hides_names
        optimizer = LazyAdamW(LEARNING_RATE, self.model.settings.weight_decay)
        self.model.compile(optimizer, jit_compile=self.turns * STEPS_A_TURN > 200)
        self.model.build_optimizer()
        self.model.anneal(self.turns * STEPS_A_TURN)

    def take_turn(self, starter: Starter) -> None:
        names = starter.names_for(self.model.catalog)
        starter.assign_to(self.model, names := names.where(np.full(len(names), not self.hides_names), ""))
        for step in itertools.islice(self.steps, STEPS_A_TURN):
            batch = tf.nest.map_structure(tf.constant, self.windows.batch(step))
            self.model.on_replicas(self.model.train_step)(batch)
        # The row "" is learned where it is the only one. Elsewhere it is lent to many names.
        rows = np.append(starter.categories.get_indexer(names), -1)
        is_own = np.append((names != "") | (len(names) == 1), True)
        for name, (variable, role) in weights.named_weights(self.model).items():
            if role.rows == "category":
                starter.stored[name][rows[is_own]] = variable.numpy()[is_own]
            else:
                starter.stored[name] = variable.numpy()


def pretrain(lessons: list[Lesson], seed: int) -> Starter:
    keras.utils.set_random_seed(seed)
    learners = [Learner(lesson, seed + number) for number, lesson in enumerate(lessons)]
    counts = pd.concat(x.log["category"] for x in lessons if "category" in x.log).map(plain_name).value_counts()
    categories = pd.Index(sorted({"", *counts.index[counts >= LEAST_CHECK_INS]}))
    named, generator = weights.named_weights(learners[0].model), np.random.default_rng(seed)
    stored = weights.store(named)
    for name in (name for name, (_, role) in named.items() if role.rows == "category"):
        stored[name] = generator.normal(0, 0.02, (len(categories) + 1, stored[name].shape[1])).astype(np.float32)
    starter = Starter(stored, categories, SETTINGS)
    # Every lesson's turns are spread evenly, so that all anneal together.
    turns = sorted(((turn + 0.5) / x.turns, number) for number, x in enumerate(learners) for turn in range(x.turns))
    for _, number in turns:
        learners[number].take_turn(starter)
    return starter


def lessons_of(tokyo: pd.DataFrame, singapore: pd.DataFrame, places: pd.DataFrame) -> list[Lesson]:
    def some_users(log: pd.DataFrame, every: int) -> pd.DataFrame:
        return log[pd.factorize(log["user_id"], sort=True)[0] % every == 0]

    tokyos_places = dlan_tf.read_listings(tokyo.drop_duplicates("poi_id").drop(columns=["user_id", "timestamp"]))
    busy = tokyo[tokyo.groupby("poi_id")["poi_id"].transform("size") >= 5]
    return [
        Lesson(tokyo, 3),
        Lesson(busy[busy.groupby("user_id")["user_id"].transform("size") >= 40], 2),
        Lesson(singapore, 3, places),
        Lesson(singapore, 1, places, hides_log=True),
        Lesson(some_users(tokyo, 2), 1, tokyos_places, hides_names=True),
        Lesson(some_users(singapore, 2).drop(columns="category"), 1),
        Lesson(some_users(tokyo, 16), 3),
        Lesson(dlan_tf.synthetic_city(250, 5000, 60_000, seed=11), 1, hides_names=True),
    ]


def main() -> None:
    parser = parser_for(__doc__)
    for name in ("tokyo", "singapore", "singapore_places"):
        parser.add_argument(name)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=FILE)
    args = parser.parse_args()
    logs = map(dlan_tf.read_checkins, (args.tokyo, args.singapore))
    pretrain(lessons_of(*logs, dlan_tf.read_listings(args.singapore_places)), args.seed).save(args.out)
    print(f"{args.out}: {args.out.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
