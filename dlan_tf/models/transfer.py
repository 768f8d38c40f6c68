"""Moves what a model has learned into another one, whose catalog or precision may differ."""

import dataclasses

import numpy as np

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.errors import InputError
from dlan_tf.models.recommender import Recommender

_IDS = {"place": "place_ids", "user": "user_ids", "category": "categories"}


def transfer(source: Recommender, target: Recommender) -> None:
    """Rows follow their ids. A newcomer starts from the vector for the unknown, and rows without an id are dropped."""
    mismatch = InputError("these settings change the shape of the model, so it cannot carry on. Train it anew.")
    if len(source.weights) != len(target.weights):
        raise mismatch
    for old, new in zip(source.weights, target.weights, strict=True):
        follows = getattr(old, "follows", None)
        if follows == "catalog":
            continue
        values = old.numpy()
        if follows and source.catalog is not target.catalog:
            old_ids, new_ids = (getattr(model.catalog, _IDS[follows]) for model in (source, target))
            if len(values) <= len(old_ids):  # the friends' bank, which has no row for the unknown
                values = np.concatenate([values, np.zeros_like(values[:1])])
            rows = np.append(old_ids.get_indexer(new_ids), -1)[: new.shape[0]]
            values = values[np.minimum(rows, len(values) - 1)]
        if values.shape != tuple(new.shape):
            raise mismatch
        new.assign(values)


def plain_copy(model: Recommender, catalog: Catalog | None = None) -> Recommender:
    """The model in float32, on one device and with no optimizer."""
    catalog = model.catalog if catalog is None else catalog
    copy = type(model)(catalog, name=model.name, dtype="float32", **dataclasses.asdict(model.settings))
    transfer(model, copy)
    return copy
