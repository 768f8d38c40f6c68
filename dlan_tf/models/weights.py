"""Weights by name, and the one loader that files, checkpoints and fine-tuning share.

A name is the path of layer names, as in `revisit.readout.bias`; a moment of the optimizer is
`optimizer:revisit.readout.bias:velocity`. Beside a kernel over features, `NAME:columns` holds the features' names.
"""

import collections
import re
from collections.abc import Iterable, Mapping
from typing import Any

import keras
import numpy as np
import pandas as pd

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.texts import positions_in
from dlan_tf.errors import InputError
from dlan_tf.internals import sublayers
from dlan_tf.layers.base import Layer, Role
from dlan_tf.layers.catalog_tensors import CatalogTensors

Named = dict[str, tuple[keras.Variable, Role]]
Stored = dict[str, np.ndarray]

OPTIMIZER, COLUMNS = "optimizer:", ":columns"
MISMATCH = "the stored weights do not fit the model"
_IDS = {"place": "place_ids", "user": "user_ids", "category": "categories"}


def stable_names(names: Iterable[str]) -> list[str]:
    """Keras numbers unnamed layers through the process: `dense_7` and `dense_9` become `dense` and `dense_1`."""
    parts = [(re.sub(r"_\d+$", "", name), len(name), name, index) for index, name in enumerate(names)]
    earlier = [sum(other[0] == part[0] and other < part for other in parts) for part in parts]
    return [f"{part[0]}_{count}" if count else part[0] for part, count in zip(parts, earlier, strict=True)]


def named_weights(layer: keras.Layer, prefix: str = "", seeds: bool = False) -> Named:
    """All but the catalog's tensors. `seeds` adds the state of dropout."""
    if isinstance(layer, CatalogTensors):
        return {}
    children, named = sublayers(layer), {}
    theirs = {id(variable) for child in children for variable in child.variables}
    own = [variable for variable in (layer.variables if seeds else layer.weights) if id(variable) not in theirs]
    for name, variable in zip(stable_names(variable.name for variable in own), own, strict=True):
        named[prefix + name] = variable, layer.role(name) if isinstance(layer, Layer) else Role()
    for name, child in zip(stable_names(child.name for child in children), children, strict=True):
        named |= named_weights(child, f"{prefix}{name}.", seeds)
    return named


def named_moments(optimizer: keras.Optimizer, weights: Named) -> Named:
    """The variables of an optimizer that was built on these weights, in this order. Keras names each by its weight."""
    owners, seen, named = collections.defaultdict(list), collections.Counter[str](), {}
    for name, (weight, _) in weights.items():
        if weight.trainable:
            owners[weight.path.replace("/", "_") + "_"].append(name)
    for variable in optimizer.variables:
        count = seen[variable.name]
        seen[variable.name] += 1
        if start := max(filter(variable.name.startswith, owners), key=len, default=""):
            owner = owners[start][count]
            role = weights[owner][1]._replace(hidden=False) if variable.shape == weights[owner][0].shape else Role()
            named[f"{OPTIMIZER}{owner}:{variable.name.removeprefix(start)}"] = variable, role
        else:
            named[f"{OPTIMIZER}{variable.name}:{count}"] = variable, Role()
    return named


def as_array(columns: Iterable[str]) -> np.ndarray:
    return np.frombuffer(",".join(columns).encode(), np.uint8)


def store(named: Named) -> Stored:
    columns = {name + COLUMNS: as_array(role.columns) for name, (_, role) in named.items() if role.columns}
    return {name: variable.numpy() for name, (variable, _) in named.items()} | columns


def restore(
    named: Named, stored: Mapping[str, Any], ids: Mapping[str, tuple[pd.Index, pd.Index]] | None = None
) -> None:
    """Assigns each weight its stored values, or nothing at all if they do not fit.

    A missing weight or column is zero, so that a later feature or branch leaves a stored model's answers as they were.
    `ids` gives the old and the new ids of each kind of row. Rows follow them, and a newcomer
    starts from the vector for the unknown.
    """
    faults = [f"it has no {name}" for name in sorted(stored) if name.removesuffix(COLUMNS) not in named]
    found = []
    for name, (variable, role) in named.items():
        if name not in stored:
            found.append(variable.numpy() if role.hidden else np.zeros(variable.shape, variable.dtype))
            continue
        values = np.asarray(stored[name])
        if role.columns:
            columns = pd.Index(np.asarray(stored[name + COLUMNS]).tobytes().decode().split(","))
            faults += [f"its {name} has no column {column}" for column in columns.difference(role.columns)]
            values = _with_zeros(values, role.axis).take(columns.get_indexer(role.columns), role.axis)
        if ids and role.rows and role.rows in ids:
            (old, new), spare = ids[role.rows], int(role.has_unknown)
            rows = positions_in(old[: len(values) - spare], new[: variable.shape[0] - spare])
            values = (values if spare else _with_zeros(values, 0))[np.append(rows, [-1] * spare).astype(int)]
        if values.shape != tuple(variable.shape):
            faults.append(f"its {name} has the shape {tuple(variable.shape)} and not {values.shape}")
        found.append(values)
    if faults:
        more = f"; and {len(faults) - 3} more" * (len(faults) > 3)
        raise InputError(f"{MISMATCH}: {'; '.join(faults[:3])}{more}. Keep the settings that it was trained with.")
    for (variable, _), values in zip(named.values(), found, strict=True):
        variable.assign(values)


def _with_zeros(values: np.ndarray, axis: int) -> np.ndarray:
    """One more entry along an axis, which the index -1 of a missing name selects."""
    return np.concatenate([values, np.zeros_like(values.take([0], axis))], axis)


def all_newcomers(catalog: Catalog) -> dict[str, tuple[pd.Index, pd.Index]]:
    """`ids` for `restore`, by which no user or place keeps a row."""
    return {"place": (catalog.place_ids[:0], catalog.place_ids), "user": (catalog.user_ids[:0], catalog.user_ids)}


def transfer(source: Any, target: Any, same_city: bool = True) -> None:
    """Moves what a model has learned into another one, whose catalog or precision may differ.

    In another city an equal id is another user or place, so only the categories keep their rows.
    """
    ids = {kind: (getattr(source.catalog, name), getattr(target.catalog, name)) for kind, name in _IDS.items()}
    ids |= {} if same_city else all_newcomers(target.catalog)
    restore(named_weights(target), store(named_weights(source)), None if source.catalog is target.catalog else ids)
