"""The default model under the protocol `trajectory`, by what its test queries are told. Prints JSON: means over seeds.

example: python -m benchmarks.headline foursquare_nyc --seeds 3
"""

import json

import pandas as pd

import dlan_tf
from benchmarks.harness import parser_for
from dlan_tf.data.preparing.protocols import HISTORIES


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    log = dlan_tf.read_checkins(args.data)
    models = [dlan_tf.train(log, protocol="trajectory", seed=seed, max_queries=1).model for seed in range(args.seeds)]
    for history in HISTORIES:
        test = dlan_tf.prepare(log, "trajectory", history=history).test
        for with_time in (False, True):
            seeds = pd.DataFrame([dlan_tf.evaluate(model, test, with_time=with_time) for model in models])
            figures = seeds.mean().round(4).to_dict() | {"mrr@20 by seed": seeds["mrr@20"].round(4).tolist()}
            print(json.dumps({"history": history, "with_time": with_time} | figures), flush=True)


if __name__ == "__main__":
    main()
