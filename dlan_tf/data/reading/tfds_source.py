"""Check-ins out of TFDS, whose examples are one user each."""

import contextlib
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from dlan_tf.data.columns import USER
from dlan_tf.data.reading.headers import Wanted
from dlan_tf.data.reading.raw import Part
from dlan_tf.data.reading.selecting import select
from dlan_tf.errors import InputError, check_choice

CONFIGS = {"foursquare_nyc": ["raw", "filtered"], "foursquare_tky": ["raw", "filtered"], "synthetic_city": []}
# Each check-in's position in the original file. TFDS shuffles users, and same-second check-ins must keep their order.
ROW = "row"
_NAME = re.compile(rf"({'|'.join(CONFIGS)})(?:/(\w+))?(?::([\d.*]+))?")


def is_tfds_name(source: str) -> bool:
    return bool(_NAME.fullmatch(source))


def load(source: str) -> Any:
    """Prepares the data set if need be. Only our own names get this far, since TFDS looks for others online."""
    name, config, version = _NAME.findall(source)[0]
    if config:
        check_choice("data set", f"{name}/{config}", [name, *(f"{name}/{known}" for known in CONFIGS[name])])
    import tensorflow_datasets as tfds

    current = tfds.builder_cls(name).VERSION
    if version and not current.match(version):
        raise InputError(f"{source}: no such version. Use {current}, or leave the version out.")
    with contextlib.redirect_stdout(sys.stderr):
        # TFDS itself reads the variable only once, when it is imported.
        return tfds.load(source.partition(":")[0], split="train", data_dir=os.environ.get("TFDS_DATA_DIR"))


def is_dataset(source: Any) -> bool:
    """Whether this came from `tfds.load`, with a split or without."""
    return hasattr(source.get("train") if isinstance(source, Mapping) else source, "as_numpy_iterator")


def from_dataset(dataset: Any, wanted: Wanted, source: str = "the tf.data.Dataset") -> Part:
    dataset = dataset["train"] if isinstance(dataset, Mapping) else dataset
    spec = dataset.element_spec
    ranks = {key: value.shape.rank for key, value in spec.items()} if isinstance(spec, Mapping) else {}
    if ranks.pop(USER, None) != 0 or set(ranks.values()) != {1}:
        raise InputError(f"{source}: each example must be one user, as tfds.load gives it. Do not batch it.")
    examples = list(dataset.as_numpy_iterator())
    if not examples:
        raise InputError(f"{source}: has no examples. Give a split that has some.")
    columns = {key: np.concatenate([example[key] for example in examples]) for key in ranks}
    lengths = [len(example[next(iter(ranks))]) for example in examples]
    columns[USER] = np.array([example[USER] for example in examples], object).repeat(lengths)
    order = np.argsort(columns.pop(ROW), kind="stable") if ROW in columns else slice(None)
    keys = list(columns)

    def column_at(index: int) -> pa.Array:
        column = pa.array(columns[keys[index]][order])
        return column.cast(pa.large_string()) if pa.types.is_binary(column.type) else column

    return select(source, keys, column_at, wanted)
