"""Raw inputs of the serving signatures."""

import numpy as np

from dlan_tf.inference.requests import Filters, batches


def request_of(log, size=3, filtered=False, k=10):
    """Queries of the log's first users, an hour after its end."""
    inputs = next(batches(log, k, int(log["timestamp"].max().timestamp()) + 3600, Filters(), batch_size=size))
    return inputs | Filters().inputs(size) if filtered else inputs


def changed(inputs, **values):
    return inputs | {name: np.array(value, inputs[name].dtype) for name, value in values.items()}
