"""From ids to their numbers in the catalog, inside a graph."""

import numpy as np
import tensorflow as tf

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.texts import as_bytes


class _FromVariable(tf.lookup.KeyValueTensorInitializer):
    """Constant keys would be part of the graph, of which a server keeps a dozen copies."""

    def __init__(self, keys: tf.Variable) -> None:
        super().__init__(tf.zeros([0], keys.dtype), tf.range(0))
        self.keys = keys

    def initialize(self, table: tf.lookup.StaticHashTable) -> tf.Operation:
        numbers = tf.range(tf.size(self.keys))
        return tf.raw_ops.LookupTableImportV2(table_handle=table.resource_handle, keys=self.keys, values=numbers)


class LookUp(tf.lookup.StaticHashTable):
    """From each of the `keys` to its position, and from any other to -1."""

    def __init__(self, keys: np.ndarray, dtype: tf.DType, for_export: bool) -> None:
        with tf.device("CPU"):
            self.keys = tf.Variable(keys, trainable=False, dtype=dtype)
        # Only a table with no name is ever freed, and only one with a name works in TF Serving.
        super().__init__(_FromVariable(self.keys), -1, experimental_is_anonymous=not for_export)


def look_ups(catalog: Catalog, for_export: bool) -> dict[str, LookUp]:
    ids = {"place": catalog.place_ids, "user": catalog.user_ids, "category": catalog.categories}
    # A table needs a key, and a city with no log has no user. The first number then means an unknown one.
    tables = {
        kind: LookUp(as_bytes(texts) if len(texts) else np.array([b""], object), tf.string, for_export)
        for kind, texts in ids.items()
    }
    if catalog.shared < len(catalog) and catalog.knows_visitors:
        tables["private_visit"] = LookUp(np.append(-1, catalog.private_visits), tf.int64, for_export)
    return tables
