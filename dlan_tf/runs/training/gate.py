"""The checks that stand between a fit and a saved run."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.data import disk
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.preparing.windows import Encoded, Queries
from dlan_tf.errors import NotSaved
from dlan_tf.evaluation.intervals import compared
from dlan_tf.evaluation.predictions import outcomes
from dlan_tf.models import weights
from dlan_tf.models.recommender import Recommender

# A model is worse beyond noise if the whole 95% interval of its change in MRR lies below this.
TOLERANCE = -0.01
LAST_CHECK_QUERIES = 256
# Settings that shape the fit alone. With any other changed, the two models cannot share a graph.
_OF_THE_FIT = {"epochs", "patience", "learning_rate", "weight_decay", "batch_queries", "window_queries", "negatives"}


class Gate:
    """Sets new weights against an earlier model's, on the same queries.

    Both are scored with the earlier catalog, which knows nothing of the later rows, and so by one traced graph.
    """

    def __init__(self, earlier: Recommender) -> None:
        self.earlier = earlier

    def ranks(self, model: Recommender, queries: Queries) -> pd.Series:
        return self.with_weights_of(model, lambda judge: outcomes(judge, queries.batches(judge.query_batch))["rank"])

    def with_weights_of(self, model: Recommender, score: Any) -> Any:
        """What `score` makes of the model's weights in the earlier catalog. The earlier weights are then put back."""
        settings, earlier = dataclasses.asdict(model.settings), self.earlier
        if any(value != getattr(earlier.settings, name) for name, value in settings.items() if name not in _OF_THE_FIT):
            judge = model.copy(earlier.catalog)
            judge.graphs.ranking_xla = False
            return score(judge)
        named = weights.named_weights(earlier)
        own = weights.store(named)
        try:
            weights.transfer(model, earlier)
            return score(earlier)
        finally:
            weights.restore(named, own)

    def compare(self, ranks: pd.Series, earlier_ranks: pd.Series, queries: Queries, which: str) -> dict[str, Any]:
        """Refuses a model that is worse beyond noise."""
        found = compared(ranks, earlier_ranks, queries.encoded.log.user[queries.rows])
        if found["high"] < TOLERANCE:
            raise NotSaved(
                f"the new model is worse than the earlier one on {len(queries):,} {which}: MRR@20 {found['mean']:.3f} "
                f"against {found['against']:.3f}. Nothing was saved. Check the log and the settings."
            )
        return found

    def last_check(self, model: Recommender, log: SortedCheckIns) -> None:
        """After its last step a model has learned from every row, so the newest can only show that it has broken."""
        encoded = Encoded.of(log, self.earlier.catalog)
        since = disk.nth_smallest(log.time, max(len(log) - 8 * LAST_CHECK_QUERIES, 0))
        queries = Queries.of(encoded, np.flatnonzero(log.time >= since)).sample(LAST_CHECK_QUERIES)
        if not len(queries) or not model.trainable_weights:
            return
        which = "of the newest check-ins, after its last step"
        self.compare(self.ranks(model, queries), self.ranks(self.earlier, queries), queries, which)
