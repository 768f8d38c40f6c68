"""The least that plain NumPy needs to learn from a log, and to rank its places. Both know far less than our model."""

import numpy as np
import pandas as pd

WIDTH, BATCH, NEGATIVES = 32, 256, 128


def fit(log: pd.DataFrame) -> None:
    """One epoch of a factorised Markov chain, by a sampled softmax and plain gradient descent."""
    log = log.sort_values(["user_id", "timestamp"])
    user, place = (pd.factorize(log[name])[0] for name in ("user_id", "poi_id"))
    generator = np.random.default_rng(0)
    users, lasts, nexts = (generator.normal(0, 0.1, (x.max() + 1, WIDTH)).astype("f4") for x in (user, place, place))
    for rows in np.array_split(1 + generator.permutation(len(log) - 1), len(log) // BATCH):
        query = users[user[rows]] + lasts[place[rows - 1]]
        places = np.append(place[rows], generator.integers(len(nexts), size=NEGATIVES))
        weights = np.exp(query @ nexts[places].T)
        errors = 0.05 * (weights / weights.sum(axis=1, keepdims=True) - np.eye(len(rows), len(places), dtype="f4"))
        for table, used in ((users, user[rows]), (lasts, place[rows - 1])):
            np.subtract.at(table, used, errors @ nexts[places])
        np.subtract.at(nexts, places, errors.T @ query)


def rank(log: pd.DataFrame, queries: int) -> None:
    """The top ten of the whole catalog, by visits over distance and the user's own visits, for so many queries."""
    place, ids = pd.factorize(log["poi_id"])
    visits, degrees = np.bincount(place), log.groupby(place)[["latitude", "longitude"]].first().to_numpy().T
    histories = [place[rows] for rows in log.groupby("user_id").indices.values()]
    for query in range(queries):
        history = histories[query % len(histories)]
        scores = visits / (1e-6 + ((degrees - degrees[:, history[-1:]]) ** 2).sum(axis=0))
        scores += 1e9 * np.bincount(history, minlength=len(ids))
        best = np.argpartition(-scores, 10)[:10]
        ids[best[np.argsort(-scores[best])]]
