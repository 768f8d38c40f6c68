"""Reads models of format 1, whose weights and columns go by position. `format_1.json` says which is which."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np

from dlan_tf.models.weights import COLUMNS, Named, Stored, as_array, named_moments, stable_names

_TABLE = json.loads(Path(__file__).with_suffix(".json").read_text())


def _entry(kind: str) -> dict[str, Any]:
    return _TABLE["models"].get(kind.lower(), {})


def upgraded(kind: str, settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Today's stored name and settings, for a class's name and the settings of format 1."""
    kind = _TABLE["matchings"][settings["matching"]] if kind.lower() == "dlan" else kind
    entry = _entry(kind)
    kept = {name: value for name, value in settings.items() if name not in entry.get("unused_settings", ())}
    return kind, entry.get("later_settings", {}) | kept


def constants(kind: str) -> dict[str, Any]:
    return _entry(kind).get("constants", {})


def stored_weights(file: h5py.File, kind: str, weights: Named, optimizer: keras.Optimizer | None) -> Stored:
    """The file's weights as format 2 has them. A model of one's own is not in the table, and still has its order."""
    entry, found = _entry(kind), _by_position(file)
    layers = [name.rpartition(".")[0] for name in weights]
    positions = [f"{layer}/{layers[:index].count(layer)}" for index, layer in enumerate(layers)]
    names = entry.get("weights") or dict(zip(positions, weights, strict=True))
    stored = {names.get(position, position): found[position] for position in (*names, *found) if position in found}
    if optimizer is not None and "optimizer" in file:
        # The same optimizer, built on the same weights in their order of then, has its variables in the file's order.
        trained = {name: weights[name] for name in stored if name in weights and weights[name][0].trainable}
        twin, moments = type(optimizer).from_config(optimizer.get_config()), file["optimizer/vars"]
        twin.build([weight for weight, _ in trained.values()])
        if len(twin.variables) == len(moments):
            stored |= {name: np.asarray(moments[str(at)]) for at, name in enumerate(named_moments(twin, trained))}
    for weight, columns in entry.get("columns", {}).items():
        stored |= {name + COLUMNS: as_array(columns) for name in stored if weight in name.split(":")}
    return stored


def _by_position(group: h5py.Group, path: str = "") -> Stored:
    """Each weight as `layer.sublayer/position`. Keras names a layer's group by its attribute, but records its name."""
    found = {f"{path}/{position}": np.asarray(values) for position, values in group["vars"].items()}
    layers = _layer_groups(group)
    for name, layer in zip(stable_names(layer["vars"].attrs["name"] for layer in layers), layers, strict=True):
        found |= _by_position(layer, f"{path}.{name}".removeprefix("."))
    return found


def _layer_groups(group: h5py.Group) -> list[h5py.Group]:
    """A group with no variables of its own stands for a list of layers."""
    children = [
        group[key] for key in group if key not in ("vars", "optimizer", "_trackers", "metrics", "_loss_tracker")
    ]
    return [layer for child in children for layer in ([child] if "vars" in child else _layer_groups(child))]
