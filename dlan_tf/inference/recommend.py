"""Recommendations from a model in this process."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from dlan_tf.data.check_ins import CheckIns
from dlan_tf.data.columns import CATEGORY, USER
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.reading.history import read_history
from dlan_tf.errors import InputError
from dlan_tf.inference.arguments import HELP
from dlan_tf.inference.by_user import ArgumentsByUser
from dlan_tf.inference.explain import explained
from dlan_tf.inference.places import describe_places
from dlan_tf.inference.ranker import Ranker
from dlan_tf.inference.requests import Requests, empty_frame, to_frame
from dlan_tf.models.recommender import Recommender
from dlan_tf.progress import SILENT, Progress

PART_USERS = 512


def recommend_in_parts(
    model: Recommender, requests: Requests, explain: bool = False, progress: Progress = SILENT
) -> Iterator[pd.DataFrame]:
    """`recommend` for a served model, in one or more parts."""
    with progress.bar("Recommending", len(requests), "user") as bar:
        for part, check_ins in requests.in_parts(PART_USERS):
            users = [request[USER] for request in part]
            frame = to_frame(users, *Ranker.of(model).answer(part)) if part else empty_frame()
            frame = describe_places(model.catalog, frame, check_ins)
            yield explained(model, part, frame, check_ins) if explain else frame
            bar.update(len(part))


def checked_requests(
    catalog: Catalog, history: CheckIns, users: Iterable[str] | None, zone: str | None, /, **arguments: Any
) -> Requests:
    """`zone` is that of an `at` which names none, and by default the catalog's main one."""
    requests = Requests(history, users, zone or catalog.main_zone, **arguments)
    check_categories(catalog, requests.arguments, history.texts.get(CATEGORY, ()))
    return requests


def check_categories(catalog: Catalog, arguments: ArgumentsByUser, sent: Iterable[str]) -> None:
    """A filter's category must be the catalog's, or one that is `sent` with the histories."""
    for field in ("categories", "excluded_categories"):
        unknown = {name for names in arguments.values(field) for name in names}.difference(catalog.categories)
        for name in sorted(unknown.difference(sent) if unknown else ()):
            public = catalog.categories[pd.unique(catalog.category[: catalog.public])]
            some = ", ".join(f'"{name}"' for name in public[public != ""][:5]) or "none at all"
            message = f'the model knows no category "{name}". Its categories include: {some}.'
            if field == "categories":
                raise InputError(message)
            warnings.warn(message, stacklevel=4)


def recommend(
    model: Recommender,
    history: Any,
    k: Any = None,
    at: Any = None,
    *,
    users: Iterable[str] | None = None,
    listings: Any = None,
    explain: bool = False,
    **arguments: Any,
) -> pd.DataFrame:
    """The likeliest next places of each user: `user_id`, `rank`, `poi_id`, `score`, and the place's own columns.

    `k`, `at` and each of the further arguments may be one value for all, or a mapping by user.

    Args:
        model: Any model of this package.
        history: Check-ins with `user_id`, `poi_id` and `timestamp`, in any form that `read_checkins` takes. Their
            coordinates and categories, if any, stand in for places that the model does not know.
        k: How many places; by default 10, or all the candidates.
        at: When the next visit happens: Unix seconds, `"now"`, a text or a datetime, which is in the model's main time
            zone unless it names one. `None` is "whenever that is".
        users: Whom to answer, with or without check-ins. By default, everyone in `history`.
        listings: Today's places, in place of the model's own. For many calls, use `model.served(listings)` once.
        explain: Adds why each place is there. A model that has no such terms refuses.

    Further arguments:
    """
    model = model.served(listings)
    catalog = model.catalog
    requests = checked_requests(catalog, read_history(history, catalog), users, None, k=k, at=at, **arguments)
    return pd.concat(recommend_in_parts(model, requests, explain), ignore_index=True)


recommend.__doc__ = f"{recommend.__doc__}{HELP}"
