"""A gRPC client that shares no code with the server."""

import json
import shutil
import subprocess
import tempfile

import pytest
from google.protobuf import descriptor_pb2
from tensorflow_serving.apis import get_model_status_pb2, prediction_service_pb2

needs_grpcurl = pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")


def grpcurl(server, method, body):
    files = {}

    def add(file):
        for dependency in file.dependencies:
            add(dependency)
        files.setdefault(file.name, descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb))

    add(prediction_service_pb2.DESCRIPTOR)
    add(status := get_model_status_pb2.DESCRIPTOR)
    # The stubs' own description of this service does not import under protobuf 4 or later.
    kinds = {"input_type": "GetModelStatusRequest", "output_type": "GetModelStatusResponse"}
    files[status.name].service.add(name="ModelService").method.add(name="GetModelStatus", **kinds)
    with tempfile.NamedTemporaryFile(buffering=0) as protoset:
        protoset.write(descriptor_pb2.FileDescriptorSet(file=files.values()).SerializeToString())
        command = ["grpcurl", "-plaintext", "-protoset", protoset.name, "-d", body, server.address]
        return json.loads(subprocess.check_output([*command, f"tensorflow.serving.{method}"], timeout=60))
