"""Raw inputs of the serving signatures."""

import numpy as np

from dlan_tf.inference.requests import Requests
from dlan_tf.inference.signatures import padded


def requests_of(log, size=3, **arguments):
    """Those of the log's first users, an hour after its end."""
    return list(Requests(log, None, "UTC", at=int(log["timestamp"].max().timestamp()) + 3600, **arguments))[:size]


def request_of(log, size=3, filtered=False, k=10):
    return padded(requests_of(log, size, k=k), "filtered" if filtered else "serving_default")


def changed(inputs, **values):
    return inputs | {name: np.array(value, inputs[name].dtype) for name, value in values.items()}
