"""From discovery's two stages to the probability of each new place, for windows of one query."""

from typing import NamedTuple

from keras import ops

from dlan_tf.layers.base import MASKED, Tensor, as_float
from dlan_tf.layers.context import Context
from dlan_tf.layers.pool import FOR_A_FILTER, FOR_THE_POINT, FOR_THE_USER, Pool, RetrievedPool
from dlan_tf.layers.rows import flat_index, pick, sum_into
from dlan_tf.models import evidence
from dlan_tf.models.dlan.discovery import Discovery, DiscoveryQuery


class NewPlaces(NamedTuple):
    """Given that the next place is public and new to the user."""

    weights: Tensor  # (B, width) each place's probability, times the likelihood of the point
    is_new: Tensor  # (B, width)
    total: Tensor  # (B, 1) their sum over the whole catalog, as it is with no filter
    shortlist: Tensor  # (B, n) places


def new_places(discovery: Discovery, context: Context, query: DiscoveryQuery, knows_points: bool) -> NewPlaces:
    """Filters add places to the shortlist, and change the score of no other.

    Without a point, the fine stage shares out again the probability of the unfiltered shortlist. With one, a model
    that `knows_points` has also learned how much there is to share.
    """
    pool, constants, point = (
        context.pool or Pool(discovery.tensors, discovery.width),
        discovery.constants,
        context.point,
    )
    visited, width = pool.columns_of(context.key), pool.width
    is_new = pool.only(sum_into(as_float(visited >= 0), ops.maximum(visited, 0), width) < 0.5, FOR_A_FILTER, False)
    scanned = discovery.scan(context, query, pool)
    power = 1.0 if point is None else discovery.power(point, knows_points)
    weights, rest = _coarse_weights(discovery, context, pool, ops.where(is_new, scanned, MASKED), power)
    weights = ops.where(is_new, weights, 0.0)
    unfiltered = pool.only(weights, FOR_THE_POINT, 0.0)

    size = min(constants.shortlist, pool.least_width)
    if point is not None and knows_points:
        sizes = ops.where(point.accuracy_km >= constants.area_km, min(constants.area_shortlist, pool.least_width), size)
        size = ops.max(sizes)
    shares, columns = ops.top_k(unfiltered, size)
    if point is not None and knows_points:
        shares *= as_float(ops.arange(size, dtype="int32") < sizes)
    if context.allowed is not None and discovery.tensors.public:
        shares, columns = _with_allowed(context, pool, weights, shares, columns, constants.refill)

    # The scan measured from a few of the user's places, and these logits from all of them.
    shortlist = pool.places_at(columns)
    coarse, fine = discovery.logits(query, shortlist, *discovery.features(query, shortlist, point=point))
    corrections = (coarse + fine)[:, 0] - pick(scanned, columns)
    refined = shares * ops.exp(ops.clip(power * corrections, -40.0, 40.0))
    scale = ops.sum(shares[:, :size], 1, keepdims=True) / (ops.sum(refined[:, :size], 1, keepdims=True) + 1e-37)
    if point is not None and knows_points:
        scale = ops.where(point.accuracy_km > 0, 1.0, scale)
    # Entries that only fill a row's shortlist go to a spare column.
    flat = flat_index(ops.where(shares > 0, columns, width), width + 1)
    spare = ops.reshape(ops.pad(weights, [(0, 0), (0, 1)]), [-1])
    spare = ops.scatter_update(spare, ops.reshape(flat, [-1, 1]), ops.reshape(refined * scale, [-1]))
    total = ops.sum(unfiltered, 1, keepdims=True) + ops.sum((refined * scale - shares)[:, :size], 1, keepdims=True)
    return NewPlaces(ops.reshape(spare, [-1, width + 1])[:, :-1], is_new, total + rest, shortlist)


def _coarse_weights(
    discovery: Discovery, context: Context, pool: Pool, logits: Tensor, power: Tensor
) -> tuple[Tensor, Tensor]:
    """The pool's probabilities times the likelihood of the point, and the sum of that over the rest of the catalog."""
    if isinstance(pool, RetrievedPool):
        counted = ops.concatenate([pool.only(logits, FOR_THE_USER, MASKED), pool.log_rest[0]], axis=1)
        log_total = ops.logsumexp(counted, axis=1, keepdims=True)
        prior, rest = (
            ops.exp(ops.minimum(x, 40.0)) for x in (logits - log_total, pool.log_rest[1] - power * log_total)
        )
    else:
        # Keras warns of a softmax over one entry.
        prior, rest = ops.softmax(logits) if pool.width > 1 else ops.ones_like(logits), 0.0
    prior, point = prior + 1e-36, context.point
    if point is None:
        return prior, rest

    def given_point() -> Tensor:
        likelihood = evidence.likelihood(point, pool.tensors.locate(pool.places), discovery.constants)
        return ops.exp(power * ops.log(prior * likelihood + 1e-36))

    return ops.cond(ops.any(point.accuracy_km > 0), given_point, lambda: prior), rest


def _with_allowed(
    context: Context, pool: Pool, weights: Tensor, shares: Tensor, columns: Tensor, refill: int
) -> tuple[Tensor, Tensor]:
    """Adds the best allowed places, until the shortlist has as many of them as are wanted."""
    is_in = as_float(shares > 0)
    has = ops.cast(ops.sum(is_in * as_float(pick(context.allowed, columns)), axis=1), "int32")
    others = ops.where(context.allowed, weights, 0.0) * (1.0 - sum_into(is_in, columns, pool.width))
    if context.wanted is None:  # a fixed shape, for XLA
        missing, most = refill - has, min(refill, pool.least_width)
    else:
        missing = ops.maximum(context.wanted, refill) - has
        most = ops.clip(ops.max(missing), 0, pool.width)
    more_shares, more = ops.top_k(others, most)
    more_shares *= as_float(ops.arange(most, dtype="int32") < ops.expand_dims(missing, 1))
    return ops.concatenate([shares, more_shares], axis=1), ops.concatenate([columns, more], axis=1)
