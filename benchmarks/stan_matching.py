"""Why STAN's Acc@20 is low: the same network and loss, with one part changed at a time. Prints JSON, a line a model.

It uses the validation queries of the protocol `paper`, and splits them by how often the user had been to the target.

example: python -m benchmarks.stan_matching foursquare_nyc --out study
"""

import json

import numpy as np
from keras import ops

import dlan_tf
from benchmarks.harness import parser_for
from dlan_tf.layers.base import Tensor, as_float, dot
from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import kilometres
from dlan_tf.models.baselines.stan import STAN
from dlan_tf.progress import Progress
from dlan_tf.runs.comparing.entries import Entry
from dlan_tf.runs.comparing.run_cache import RunCache

EARLIER_VISITS = {"none": (0, 0), "1": (1, 1), "2 to 4": (2, 4), "5 or more": (5, 100)}


class Summed(STAN):
    """The control: the votes of the check-ins are added up as in STAN, without its weights by age and time."""

    def pool(self, visible: Tensor, votes: Tensor) -> Tensor:
        return ops.matmul(visible / self.settings.history**0.5, votes)

    def match(self, context: Context, state: Tensor, places: Tensor) -> Tensor:
        distance = self.distance_term(kilometres(context.position, self.tensors.locate(places)))[:, 0]
        votes = dot(state, self.embedding.place(places)) * (1.0 + distance)
        unused = 0.0 * (ops.sum(self.by_lag) + ops.sum(self.time_term(as_float(context.visible()))))
        return self.pool(as_float(context.visible()), votes) + unused


class Exponentiated(Summed):
    """The votes are exponentiated before they are added up, so that one check-in can carry a place."""

    def pool(self, visible: Tensor, votes: Tensor) -> Tensor:
        return ops.log(ops.matmul(visible, ops.exp(ops.clip(votes, -30.0, 30.0))) + 1e-20)


class KeepsCheckIns(STAN):
    """Each check-in's own vector is added to what the attention makes of it."""

    def encode(self, context: Context, training: bool = False) -> Tensor:
        own = self.dropout(self.embedding(context.user, context.place, context.hour), training=training)
        return super().encode(context, training) + own


class Both(KeepsCheckIns, Exponentiated):
    pass


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    args = parser.parse_args()
    data = dlan_tf.prepare(args.data, "paper")
    cache, log = RunCache(args.out, data, progress=Progress()), data.split.log
    earlier = np.array(
        [(log.place[row - log.step[row] : row] == log.place[row]).sum() for row in data.held_out["validation"].rows]
    )
    groups = {name: (earlier >= low) & (earlier <= high) for name, (low, high) in EARLIER_VISITS.items()}
    print(json.dumps({"queries": {name: int(group.sum()) for name, group in groups.items()}}))
    for model in ("frequency", "stan", Summed, Exponentiated, KeepsCheckIns, Both, "dlan-paper:heads=1:friends=0"):
        run = cache.run(entry := Entry.of(model), seed=0)
        hit = (run.predictions.query("part == 'validation'")["rank"] <= 20).fillna(False).to_numpy(bool)
        figures = {name: round(run.metrics["validation"][name], 3) for name in ("mrr@20", "acc@20")}
        print(
            json.dumps({entry.label: figures | {name: hit[group].mean().round(3) for name, group in groups.items()}}),
            flush=True,
        )


if __name__ == "__main__":
    main()
