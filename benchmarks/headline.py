"""The default model under the protocol `trajectory`, by what its test queries are told. Prints JSON: means over seeds.

The last lines are of every first visit to a known place after the training rows, with the user's own places left out
of the ranking. With --starters, each seed is fine-tuned from one of them.

example: python -m benchmarks.headline foursquare_nyc --seeds 3
"""

import json
from pathlib import Path

import pandas as pd

import dlan_tf
from benchmarks.cities import known_places_after_training
from benchmarks.harness import parser_for
from dlan_tf.data.preparing.protocols import HISTORIES
from dlan_tf.data.preparing.windows import Queries
from dlan_tf.evaluation.metrics import summarize
from dlan_tf.evaluation.questions import Question
from dlan_tf.models.dlan.starter import Starter
from dlan_tf.runs.training.new_run import NewRun
from dlan_tf.training.job import Job


def show(seeds: list[dict[str, float]], **labels: object) -> None:
    table = pd.DataFrame(seeds)
    figures = table.mean().round(4).to_dict() | {"mrr@20 by seed": table["mrr@20"].round(4).tolist()}
    print(json.dumps(labels | figures), flush=True)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--starters", type=Path, nargs="+", help="files of benchmarks.starter, taken in turn")
    args = parser.parse_args()
    log = dlan_tf.read_checkins(args.data)
    data, starts = dlan_tf.prepare(log, "trajectory"), [*map(Starter.load, args.starters or ())] or ["dlan"]
    runs = (NewRun(data, starts[seed % len(starts)], {}).fit_and_score(Job(seed=seed), 1) for seed in range(args.seeds))
    models = [run.model for run in runs]
    for history in HISTORIES:
        test = dlan_tf.prepare(log, "trajectory", history=history).test
        for with_time in (False, True):
            show([dlan_tf.evaluate(x, test, with_time=with_time) for x in models], history=history, with_time=with_time)

    question = Question(exclude_visited=True)
    for part, later in known_places_after_training(data).items():
        queries = Queries(data.encoded, later.rows[data.split.log.is_first_visit[later.rows]])
        for name, own in (("dlan", models), ("nearby", [dlan_tf.create_model("nearby", data.catalog)])):
            show([summarize(question.outcomes(model, queries)) for model in own], first_visits=part, model=name)


if __name__ == "__main__":
    main()
