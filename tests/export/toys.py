"""Tiny SavedModels whose answers can be worked out by hand."""

import shutil

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from dlan_tf.export.loaded import WARMUP_FILE
from dlan_tf.export.tensors import predict_request
from dlan_tf.inference.signatures import padded

QUERY = {
    "user_id": tf.TensorSpec([None], tf.string),
    "history_poi_ids": tf.TensorSpec([None, None], tf.string),
    "history_timestamps": tf.TensorSpec([None, None], tf.int64),
    "history_length": tf.TensorSpec([None], tf.int32),
    "query_time": tf.TensorSpec([None], tf.int64),
    "k": tf.TensorSpec([None], tf.int32),
}
FILTERS = {
    "latitude": tf.TensorSpec([None], tf.float32),
    "longitude": tf.TensorSpec([None], tf.float32),
    "radius_km": tf.TensorSpec([None], tf.float32),
    "category": tf.TensorSpec([None], tf.string),
    "exclude_visited": tf.TensorSpec([None], tf.bool),
    "excluded_poi_ids": tf.TensorSpec([None, None], tf.string),
    "excluded_length": tf.TensorSpec([None], tf.int32),
}


def filters(**request):
    """The inputs that `filtered` adds, for two queries."""
    return {name: values for name, values in padded([request] * 2).items() if name in FILTERS}


def save_recommender(folder, scale=1.0):
    """Has the two signatures of format 1. Recommends the history, newest first, with scores of `scale / rank`.

    `filtered` puts the category before each id, and adds the radius to each score.
    """
    module = tf.Module()
    module.scale = tf.Variable(scale)

    def answer(inputs, prefix, bonus):
        with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(inputs["k"] <= 100), ["k: at most 100"])]):
            ranks = tf.range(1, tf.reduce_max(inputs["k"]) + 1)[None]
        columns = inputs["history_length"][:, None] - ranks
        real = (columns >= 0) & (ranks <= inputs["k"][:, None])
        places = prefix + tf.gather(inputs["history_poi_ids"], tf.maximum(columns, 0), batch_dims=1)
        scores = module.scale / tf.cast(ranks, tf.float32) + bonus
        return {"poi_ids": tf.where(real, places, ""), "scores": tf.where(real, scores, 0.0)}

    plain = tf.function(lambda **inputs: answer(inputs, "", 0.0), autograph=False)
    filtered = tf.function(
        lambda **inputs: answer(inputs, inputs["category"][:, None], inputs["radius_km"][:, None]), autograph=False
    )
    signatures = {
        "serving_default": plain.get_concrete_function(**QUERY),
        "filtered": filtered.get_concrete_function(**QUERY, **FILTERS),
    }
    tf.saved_model.save(module, str(folder), signatures)
    return folder


def save_assorted(folder):
    """Has nothing to do with places: one input, a table read from an asset, bytes, a scalar and a default."""
    words = folder.parent / "words.txt"
    folder.parent.mkdir(parents=True, exist_ok=True)
    words.write_text("zero\none\n")
    module = tf.Module()
    index = tf.lookup.TextFileIndex
    module.table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(str(words), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER), -1
    )
    floats, texts = tf.TensorSpec([None], tf.float32), tf.TensorSpec([None], tf.string)

    functions = {
        "serving_default": (lambda x: {"y": x / 2 + 2}, floats),
        "look_up": (lambda x: {"number": module.table.lookup(x), "same_bytes": x}, texts),
        "total": (lambda x: {"y": tf.reduce_sum(x)}, floats),
    }
    signatures = {
        name: tf.function(function, autograph=False).get_concrete_function(spec)
        for name, (function, spec) in functions.items()
    }
    shift = tf.function(lambda x, by=tf.constant([3.0]): {"y": x + by}, input_signature=[floats, floats])  # noqa: B008
    tf.saved_model.save(module, str(folder), {**signatures, "shift": shift})
    words.unlink()
    return folder


def save_classifier(folder):
    """Reads examples. The default signature's classes are their `words`, with scores of `weight / rank + count`.

    `echo` gives each example back as base64. The names of the other signatures say what they give.
    """
    features = {
        "words": tf.io.VarLenFeature(tf.string),
        "weight": tf.io.FixedLenFeature([], tf.float32, 1.0),
        "count": tf.io.FixedLenFeature([], tf.int64, 0),
    }

    def answer(inputs):
        parsed = tf.io.parse_example(inputs, features)
        classes = tf.sparse.to_dense(parsed["words"])
        ranks = tf.range(1.0, tf.cast(tf.shape(classes)[1], tf.float32) + 1)
        scores = parsed["weight"][:, None] / ranks + tf.cast(parsed["count"], tf.float32)[:, None]
        return {"classes": classes, "scores": tf.where(classes == "", 0.0, scores)}

    functions = {
        "serving_default": answer,
        "echo": lambda inputs: {"classes": tf.io.encode_base64(inputs, pad=True)[:, None]},
        "scores_and_more": lambda inputs: {"scores": answer(inputs)["scores"], "more": inputs},
        "three_outputs": lambda inputs: answer(inputs) | {"more": inputs},
        "other_output": lambda inputs: {"more": inputs},
        "other_input": lambda x: {"classes": x[:, None]},
        "flat_classes": lambda inputs: {"classes": inputs},
        "one_row": lambda inputs: {"classes": inputs[:1, None]},
        "text_scores": lambda inputs: {"scores": inputs[:, None]},
        "one_class": lambda inputs: answer(inputs) | {"classes": inputs[:, None]},
    }
    signatures = {
        name: tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([None], tf.string))
        for name, function in functions.items()
    }
    tf.saved_model.save(tf.Module(), str(folder), signatures)
    return folder


def save_gated(folder):
    """Answers "done" for each row of `inputs`, to Predict and Classify.

    If the first row holds `@path@`, it first writes a megabyte there. A named pipe keeps it waiting until that is read.
    """

    def answer(inputs):
        parts = tf.strings.split(inputs[0], "@")
        tf.cond(tf.size(parts) > 2, lambda: tf.io.write_file(parts[1], "x" * 2**20), tf.no_op)
        return {"classes": tf.fill([tf.size(inputs), 1], "done")}

    function = tf.function(answer, autograph=False).get_concrete_function(tf.TensorSpec([None], tf.string))
    tf.saved_model.save(tf.Module(), str(folder), function)
    return folder


def query(k=2):
    """Two users. The toy answers `[["c", "b"], ["é", ""]]` with `[[1, 0.5], [1, 0]]`."""
    return {
        "user_id": np.array(["ann", "bo"], object),
        "history_poi_ids": np.array([["a", "b", "c"], ["é", "", ""]], object),
        "history_timestamps": np.array([[1, 2, 1_700_000_000], [4, 0, 0]], np.int64),
        "history_length": np.array([3, 1], np.int32),
        "query_time": np.zeros(2, np.int64),
        "k": np.full(2, k, np.int32),
    }


def write_warmup(folder, queries=(), classify_requests=()):
    logs = [{"predict_log": {"request": predict_request("", inputs)}} for inputs in queries]
    logs += [{"classify_log": {"request": request}} for request in classify_requests]
    (folder / WARMUP_FILE).parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for log in logs:
            writer.write(prediction_log_pb2.PredictionLog(**log).SerializeToString())


def publish(source, folder, damage=None):
    """Copies a version into place in one step, after `damage(copy)`."""
    aside = shutil.copytree(source, folder.with_name("aside"))
    if damage:
        damage(aside)
    return aside.rename(folder)


def spoil_weights(folder):
    (weights,) = (folder / "variables").glob("*.data-*")
    weights.write_bytes(bytes(byte ^ 0xFF for byte in weights.read_bytes()))
