import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import dlan_tf
from dlan_tf.export.classify import EXAMPLES, serialized_examples
from dlan_tf.export.loaded import DEFAULT_SIGNATURE, WARMUP_FILE, LoadedVersion
from dlan_tf.export.tensors import to_arrays
from tests.export import libtensorflow

pytestmark = pytest.mark.skipif(not libtensorflow.LIBRARY, reason="DLAN_LIBTENSORFLOW names no libtensorflow")


def warmup_requests(folder):
    for record in tf.compat.v1.io.tf_record_iterator(str(folder / WARMUP_FILE)):
        log = PredictionLog.FromString(record)
        request = getattr(log, log.WhichOneof("log_type")).request
        classify = log.HasField("classify_log")
        inputs = {EXAMPLES: serialized_examples(request.input)} if classify else to_arrays(request.inputs)
        yield request.model_spec.signature_name or DEFAULT_SIGNATURE, inputs


def test_every_signature_gives_the_same_answers_in_the_cpp_runtime(small_run, tmp_path):
    folder = dlan_tf.export_saved_model(small_run.model, tmp_path)
    requests = list(warmup_requests(folder))
    with LoadedVersion(folder) as loaded:
        assert {name for name, _ in requests} == set(loaded.signatures)
        expected = [loaded.predict(*request) for request in requests]
        answers = libtensorflow.predict(folder, [(loaded.signatures[name], inputs) for name, inputs in requests])
    for (signature, _), answer, outputs in zip(requests, answers, expected, strict=True):
        assert answer.keys() == outputs.keys()
        assert answer["scores"].max() > 0
        for name, array in outputs.items():
            if array.dtype.kind == "f":
                np.testing.assert_allclose(answer[name], array, rtol=1e-4, atol=1e-7, err_msg=signature, strict=True)
            else:
                np.testing.assert_array_equal(answer[name], array, err_msg=signature, strict=True)
