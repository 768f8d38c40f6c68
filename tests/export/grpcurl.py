"""A gRPC client that shares no code with the server."""

import json
import shutil
import subprocess
import tempfile

import pytest
from google.protobuf import descriptor_pb2
from grpc_health.v1 import health_pb2
from tensorflow_serving.apis import classification_pb2, get_model_status_pb2, predict_pb2

needs_grpcurl = pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
MESSAGES = {
    "Predict": (predict_pb2, "Predict"),
    "Classify": (classification_pb2, "Classification"),
    "GetModelStatus": (get_model_status_pb2, "GetModelStatus"),
}


def grpcurl(server, method, body):
    files = {}

    def add(file):
        for dependency in file.dependencies:
            add(dependency)
        files.setdefault(file.name, descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb))

    service, name = method.split("/")
    if service == "Health":
        add(messages := health_pb2.DESCRIPTOR)
    else:
        # The stubs' own descriptions of the two services do not import under protobuf 4 or later.
        module, stem = MESSAGES[name]
        add(messages := module.DESCRIPTOR)
        kinds = {"input_type": f"{stem}Request", "output_type": f"{stem}Response"}
        files[messages.name].service.add(name=service).method.add(name=name, **kinds)
    with tempfile.NamedTemporaryFile(buffering=0) as protoset:
        protoset.write(descriptor_pb2.FileDescriptorSet(file=files.values()).SerializeToString())
        command = ["grpcurl", "-plaintext", "-protoset", protoset.name, "-d", body, server.address]
        return json.loads(subprocess.check_output([*command, f"{messages.package}.{method}"], timeout=60))
