"""How sure a mean over queries is. One user's queries are alike, so the user is the unit of evidence."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from dlan_tf.evaluation.metrics import per_query

CONFIDENCE = 0.95


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


class Difference(NamedTuple):
    mean: float
    low: float
    high: float
    p_value: float


def _clustered(values: np.ndarray, groups: ArrayLike) -> tuple[float, float, int]:
    """The mean, its cluster-robust standard error, and the degrees of freedom."""
    if not len(values):
        return np.nan, np.nan, 0
    mean = float(values.mean())
    residuals = np.bincount(pd.factorize(np.asarray(groups), use_na_sentinel=False)[0], values - mean)
    freedom = len(residuals) - 1
    if not freedom:
        return mean, np.inf, 0
    return mean, float(np.sqrt((residuals**2).sum() * len(residuals) / freedom)) / len(values), freedom


def _t_quantile(freedom: int) -> float:
    return float(special.stdtrit(max(freedom, 1), 0.5 + CONFIDENCE / 2))


def interval(values: ArrayLike, groups: ArrayLike) -> Interval:
    """The mean of a metric from 0 to 1, with its 95% interval. `groups` names each value's user.

    It is Wilson's interval for as many independent queries as would give the clustered variance. So it stays within
    0 and 1, and keeps a width where all values are equal: the users are then what is counted. No values give NaN.
    """
    values = np.asarray(values, float)
    if ((values < 0) | (values > 1)).any():
        raise ValueError(f"A metric lies between 0 and 1. Received: {values.min()} to {values.max()}")
    mean, error, freedom = _clustered(values, groups)
    if not freedom:
        return Interval(mean, 0.0, 1.0) if len(values) else Interval(mean, mean, mean)
    size = mean * (1 - mean) / error**2 if error > 1e-12 else freedom + 1
    pull = _t_quantile(freedom) ** 2 / size
    centre = (mean + pull / 2) / (1 + pull)
    reach = float(np.sqrt(pull * mean * (1 - mean) + pull**2 / 4)) / (1 + pull)
    return Interval(mean, min(max(centre - reach, 0.0), mean), max(min(centre + reach, 1.0), mean))


def paired_test(first: ArrayLike, second: ArrayLike, groups: ArrayLike) -> Difference:
    """The mean of `first - second` over the same queries, its 95% interval, and a two-sided clustered t test of 0."""
    mean, error, freedom = _clustered(np.asarray(first, float) - np.asarray(second, float), groups)
    if not freedom:
        return Difference(mean, -1.0, 1.0, 1.0)
    p_value = 2 * float(special.stdtr(freedom, -abs(mean) / error)) if error else float(mean == 0)
    reach = _t_quantile(freedom) * error
    return Difference(mean, mean - reach, mean + reach, p_value)


def compared(ranks: pd.Series, others: pd.Series, groups: ArrayLike) -> dict[str, Any]:
    """Two models' MRR@20 on the same queries, `mean` and `against`, and their `difference` with its interval."""
    first, second = (per_query(rank)["mrr@20"].to_numpy() for rank in (ranks, others))
    test = paired_test(first, second, groups)._asdict()
    return test | {"queries": len(first), "mean": first.mean(), "against": second.mean(), "difference": test["mean"]}


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjustment for making several tests at once."""
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
