"""Runs a SavedModel through libtensorflow's C API: a C++ runtime with no Python behind it, like TF Serving's.

It runs as a script, since two TensorFlows cannot share a process.
"""

import ctypes
import ctypes.util
import math
import os
import pickle
import subprocess
import sys
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

LIBRARY = os.environ.get("DLAN_LIBTENSORFLOW") or ctypes.util.find_library("tensorflow")
# By their numbers in TF_DataType.
TYPES = {1: np.float32, 2: np.float64, 3: np.int32, 7: object, 9: np.int64, 10: np.bool_}
CODES = {np.dtype(dtype): code for code, dtype in TYPES.items()}
STRING_BYTES = 24


class Output(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


# The result and the arguments of each function.
PROTOTYPES = {
    "TF_NewStatus": [c_void_p],
    "TF_GetCode": [c_int, c_void_p],
    "TF_Message": [c_char_p, c_void_p],
    "TF_NewGraph": [c_void_p],
    "TF_NewSessionOptions": [c_void_p],
    "TF_LoadSessionFromSavedModel": [c_void_p, c_void_p, c_void_p, c_char_p, POINTER(c_char_p), c_int, *[c_void_p] * 3],
    "TF_GraphOperationByName": [c_void_p, c_void_p, c_char_p],
    "TF_SessionRun": [
        None,
        c_void_p,
        c_void_p,
        *[POINTER(Output), POINTER(c_void_p), c_int] * 2,
        c_void_p,
        c_int,
        c_void_p,
        c_void_p,
    ],
    "TF_AllocateTensor": [c_void_p, c_int, POINTER(c_int64), c_int, c_size_t],
    "TF_TensorType": [c_int, c_void_p],
    "TF_NumDims": [c_int, c_void_p],
    "TF_Dim": [c_int64, c_void_p, c_int],
    "TF_TensorData": [c_void_p, c_void_p],
    "TF_TensorByteSize": [c_size_t, c_void_p],
    "TF_StringCopy": [None, c_void_p, c_char_p, c_size_t],
    "TF_StringGetDataPointer": [c_void_p, c_void_p],
    "TF_StringGetSize": [c_size_t, c_void_p],
}


class Session:
    """Frees nothing: its process ends after a few requests."""

    def __init__(self, folder):
        self.c = ctypes.CDLL(LIBRARY)
        for name, (result, *arguments) in PROTOTYPES.items():
            function = getattr(self.c, name)
            function.restype, function.argtypes = result, arguments
        self.graph = self.c.TF_NewGraph()
        where = os.fsencode(folder), (c_char_p * 1)(b"serve"), 1
        options = self.c.TF_NewSessionOptions()
        self.session = self.checked(self.c.TF_LoadSessionFromSavedModel, options, None, *where, self.graph, None)

    def run(self, feeds, fetches):
        """Takes arrays by the names of their tensors, and the names of the tensors to fetch by any key."""
        given = (c_void_p * len(feeds))(*map(self.to_tensor, feeds.values()))
        fetched = (c_void_p * len(fetches))()
        inputs, outputs = (self.find(feeds), given, len(feeds)), (self.find(fetches.values()), fetched, len(fetches))
        self.checked(self.c.TF_SessionRun, self.session, None, *inputs, *outputs, None, 0, None)
        return dict(zip(fetches, map(self.to_array, fetched), strict=True))

    def checked(self, function, *arguments):
        status = self.c.TF_NewStatus()
        result = function(*arguments, status)
        if self.c.TF_GetCode(status):
            sys.exit(f"{function.__name__} failed with code {self.c.TF_GetCode(status)}: {self.c.TF_Message(status)}")
        return result

    def find(self, names):
        parts = [name.encode().split(b":") for name in names]
        found = [Output(self.c.TF_GraphOperationByName(self.graph, name), int(index)) for name, index in parts]
        return (Output * len(found))(*found)

    def to_tensor(self, array):
        # Zeros are empty strings.
        content = bytes(STRING_BYTES * array.size) if array.dtype == object else array.tobytes()
        shape = (c_int64 * array.ndim)(*array.shape)
        tensor = self.c.TF_AllocateTensor(CODES[array.dtype], shape, array.ndim, len(content))
        data = self.c.TF_TensorData(tensor)
        ctypes.memmove(data, content, len(content))
        if array.dtype == object:
            for index, text in enumerate(array.flat):
                self.c.TF_StringCopy(data + STRING_BYTES * index, text, len(text))
        return tensor

    def to_array(self, tensor):
        dtype, data = TYPES[self.c.TF_TensorType(tensor)], self.c.TF_TensorData(tensor)
        shape = [self.c.TF_Dim(tensor, axis) for axis in range(self.c.TF_NumDims(tensor))]
        if dtype is not object:
            return np.frombuffer(ctypes.string_at(data, self.c.TF_TensorByteSize(tensor)), dtype).reshape(shape)
        strings = [data + STRING_BYTES * index for index in range(math.prod(shape))]
        texts = [ctypes.string_at(self.c.TF_StringGetDataPointer(at), self.c.TF_StringGetSize(at)) for at in strings]
        return np.array(texts, object).reshape(shape)


def predict(folder, requests):
    """The outputs of each `(SignatureDef, inputs)`, from another process. Strings are `bytes`."""
    runs = [
        (
            {signature.inputs[name].name: array for name, array in inputs.items()},
            {name: info.name for name, info in signature.outputs.items()},
        )
        for signature, inputs in requests
    ]
    command = [sys.executable, __file__, folder]
    # Otherwise NumPy loads the system's libstdc++ first, which may be older than the one beside the library.
    environment = os.environ | ({"LD_LIBRARY_PATH": str(Path(LIBRARY).parent)} if os.sep in LIBRARY else {})
    done = subprocess.run(command, input=pickle.dumps(runs), env=environment, capture_output=True, timeout=300)
    if done.returncode:
        raise RuntimeError(done.stderr.decode(errors="replace"))
    return pickle.loads(done.stdout)


if __name__ == "__main__":
    session = Session(sys.argv[1])
    pickle.dump([session.run(*run) for run in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
