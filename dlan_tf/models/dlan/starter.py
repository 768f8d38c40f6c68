"""The starter: the default model's weights, learned on other cities. It has no row for any user or place."""

import json
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.privacy import words
from dlan_tf.models import weights
from dlan_tf.models.dlan.default import DefaultDLAN

FILE = Path(__file__).with_suffix(".npz")


def plain_name(category: str) -> str:
    """`Coffee Shop` and `coffee_shop` are one category, and so are `Café` and `cafe`."""
    return words("".join(x for x in unicodedata.normalize("NFKD", category) if not unicodedata.combining(x)))


def _with_floats(arrays: weights.Stored, dtype: type) -> dict[str, Any]:
    return {name: values.astype(dtype) if values.dtype.kind == "f" else values for name, values in arrays.items()}


class Starter(NamedTuple):
    """Its file has the weights as float16, which halves it.

    Attributes:
        categories: The plain names of the rows for categories. The name "" stands for none, and for any other.
        settings: Those that differ from the default model's.
    """

    stored: weights.Stored
    categories: pd.Index
    settings: dict[str, Any]

    @classmethod
    def load(cls, file: Path = FILE) -> Self:
        stored = _with_floats(dict(np.load(file)), np.float32)
        about = json.loads(stored.pop("about").item())
        return cls(stored, pd.Index(about["categories"]), about["settings"])

    def save(self, file: Path) -> None:
        about = {"categories": self.categories.tolist(), "settings": self.settings}
        arrays = self.stored | {"about": np.array(json.dumps(about).encode())}
        np.savez_compressed(file, **_with_floats(arrays, np.float16))

    def names_for(self, catalog: Catalog) -> pd.Index:
        names = catalog.categories.map(plain_name)
        return names.where(names.isin(self.categories), "")

    def assign_to(self, model: DefaultDLAN, names: pd.Index | None = None) -> None:
        ids = weights.all_newcomers(model.catalog)
        ids["category"] = self.categories, self.names_for(model.catalog) if names is None else names
        weights.restore(weights.named_weights(model), self.stored, ids)

    def model(self, catalog: Catalog, **settings: Any) -> DefaultDLAN:
        self.assign_to(model := DefaultDLAN(catalog, **self.settings | settings))
        return model


def starter(catalog: Catalog, **settings: Any) -> DefaultDLAN:
    """The default model for this catalog, with what other cities have taught it. It works with no `fit`."""
    return Starter.load().model(catalog, **settings)
