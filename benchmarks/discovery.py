"""Accuracy on first visits, with the user's own places left out of the ranking. Prints JSON.

The queries are every first visit to a known place after the training rows of the protocol `trajectory`. Those up to
its last validation query are validation, and the rest test.

example: python -m benchmarks.discovery dataset_TSMC2014_NYC.txt run
"""

import json

import numpy as np
import pandas as pd

import dlan_tf
from benchmarks.harness import parser_for
from dlan_tf.data.preparing.windows import Queries
from dlan_tf.evaluation.metrics import per_query
from dlan_tf.evaluation.predictions import describe
from dlan_tf.models.recommender import Recommender


def ranks_among_new_places(model: Recommender, queries: Queries) -> pd.Series:
    encoded, ranks = queries.encoded, []
    for window, target in queries.batches():
        ranks += list(np.asarray(model(window))[target["place"][:, 0] >= 0, : model.catalog.public])
    for number, row in enumerate(queries.rows):
        scores, visited = ranks[number], encoded.place[row - encoded.log.step[row] : row]
        scores[visited[visited < len(scores)]] = 0
        ranks[number] = (scores >= scores[encoded.place[row]]).sum()
    return pd.Series(ranks)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("runs", nargs="+", help="of `dlan train DATA --protocol trajectory`")
    args = parser.parse_args()
    data = dlan_tf.prepare(args.data, "trajectory")
    log = data.split.log
    later = np.flatnonzero(~data.split.train & (data.encoded.place < len(data.catalog)) & (log.step > 0))
    rows = later[describe(Queries(data.encoded, later))["first_visit"]]
    is_test = log.time[rows] > log.time[data.split.validation].max()
    for model in [*map(dlan_tf.load_model, args.runs), dlan_tf.create_model("nearby", data.catalog)]:
        figures = {}
        for part, chosen in (("validation", rows[~is_test]), ("test", rows[is_test])):
            metrics = per_query(ranks_among_new_places(model, Queries(data.encoded, chosen))).mean()
            figures[part] = {"queries": len(chosen), **metrics[["acc@10", "mrr@20"]].round(4)}
        print(json.dumps({model.name: figures}), flush=True)


if __name__ == "__main__":
    main()
