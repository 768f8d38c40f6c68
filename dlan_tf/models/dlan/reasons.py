"""The reason for a discovery: the group of features that lifts a place most above the others of its shortlist."""

from typing import NamedTuple

from keras import ops

from dlan_tf.layers.base import MASKED, Tensor, as_float
from dlan_tf.layers.context import Context
from dlan_tf.layers.geometry import squared_chords
from dlan_tf.models.dlan.discovery import Discovery, DiscoveryQuery
from dlan_tf.models.dlan.new_places import new_places

NEAR_KM = 1.0
POPULAR_VISITORS = 3


class Reason(NamedTuple):
    text: str
    features: tuple[str, ...] = ()


_NEARNESS = ("closeness", "distance", "near_likely_places", "near_own_places", "building", "neighbourhood")
_POPULARITY = ("popularity", "recent_visitors", "timeliness", "category_hours")
# The last one is for a place of which no other is true.
REASONS = {
    "near_own_place": Reason("Near {place}", _NEARNESS),
    "favoured_category": Reason("You often choose: {category}", ("category_habit", "same_category")),
    "others_went_next": Reason("Others went here before or after {place}", ("links",)),
    "popular_now": Reason("Popular at this hour", _POPULARITY),
    "popular": Reason("Popular", _POPULARITY),
    "near_point": Reason("Close to where you are"),
    "new": Reason("New to you"),
}


def reasons(discovery: Discovery, context: Context, query: DiscoveryQuery, places: Tensor) -> tuple[Tensor, Tensor]:
    """For `(B, K)` places: the number of the reason in `REASONS`, and the check-in of the window that it refers to.

    A group's lift is what the place's logit loses when those features take the shortlist's mean values. Only a reason
    whose words are true of the place can win.
    """
    tensors, constants, point = discovery.tensors, discovery.constants, context.point
    assert point is not None  # a request with no position has an accuracy of 0
    # The rest of the shortlist depends on the filters, and on the batch.
    size = min(constants.shortlist, context.pool.least_width if context.pool else discovery.width)
    shortlist = new_places(discovery, context, query, knows_points=True).shortlist[:, :size]
    own, usual = (discovery.features(query, x, point=point) for x in (places, shortlist))

    def logit(replaced: tuple[str, ...] = ()) -> Tensor:
        mixed = (
            {
                name: 0 * x + ops.mean(means[name], 2, keepdims=True) if name in replaced else x
                for name, x in part.items()
            }
            for part, means in zip(own, usual, strict=True)
        )
        return ops.add(*discovery.logits(query, places, *mixed))[:, 0]

    # Being close to the point is true of nearly a whole list, so with its lift of zero it is the last that is said.
    whole, fine = logit(), {name: values[:, 0] for name, values in own[1].items()}
    lifts = {kind: whole - logit(reason.features) if reason.features else 0 * whole for kind, reason in REASONS.items()}

    km2 = squared_chords(tensors.locate(places), context.position)
    is_near = as_float(km2 <= NEAR_KM**2) * as_float(context.located)[:, None]
    weights = query.revisit_weights + query.first_visits / (ops.sum(query.first_visits, 2, keepdims=True) + 1e-6)
    pulls = is_near * weights / (km2 + constants.block_km2)
    is_popular = tensors.take("visitors", places) >= POPULAR_VISITORS
    is_timely = fine["timeliness"] + fine["category_hours"] > 0
    same = as_float(ops.equal(tensors.take("category", places)[:, :, None], query.categories[:, None]))
    has_name = tensors.take("category", places) >= int("" in tensors.catalog.categories)
    to_point = squared_chords(point.position, tensors.locate(places))[:, 0]
    is_true = {
        "near_own_place": ops.max(pulls, axis=2) > 0,
        "favoured_category": (fine["category_habit"] > 0) & (ops.sum(same * query.first_visits, 2) >= 2) & has_name,
        "others_went_next": fine["links"] > 0,
        "popular_now": is_popular & is_timely,
        "popular": is_popular & ~is_timely,
        "near_point": to_point < ops.square(2 * point.accuracy_km),
    }
    ranked = [ops.where(is_true[kind], lifts[kind], MASKED) for kind in is_true] + [lifts["new"] + MASKED / 2]
    reason = ops.argmax(ops.stack(ranked, axis=2), axis=2)
    is_link = ops.equal(reason, list(REASONS).index("others_went_next"))
    return reason, ops.where(is_link, context.length - 1, ops.argmax(pulls, axis=2))
