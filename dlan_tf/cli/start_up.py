"""What a command's own process does to start and end quickly. None of it would be right inside someone else's."""

import gc
import importlib
import os
import sys

# Keras imports these for its pictures, sounds and wrappers if it can, which takes two seconds.
_UNUSED_BY_KERAS = ("matplotlib.pyplot", "scipy.signal", "sklearn")
# For a CPU, XLA then compiles a step in a third of the time, and the step is as quick. It ignores an extra option
# that it does not know, but aborts on an unknown flag.
XLA_FLAGS = (
    "--xla_cpu_parallel_codegen_split_count=1 "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true,xla_cpu_disable_loop_unrolling=true"
)
_in_own_process = False


def claim_process() -> None:
    global _in_own_process
    _in_own_process = True
    # oneDNN's set-up for each op costs more than the small products of one query, and doubles a request's time.
    # It also brings a pooled allocator, without which every training step faults its memory in anew.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    os.environ.setdefault("XLA_FLAGS", XLA_FLAGS)
    if not os.environ.get("DLAN_VERBOSE"):
        _silence_native_logs()


def _silence_native_logs() -> None:
    """TensorFlow's C++ writes some lines whatever its log level, so Python's stderr gets its own descriptor."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def load_tensorflow() -> None:
    """Imports it with Keras, and keeps the garbage collector off their million objects, which never become garbage."""
    if not _in_own_process:
        return
    hidden = [name for name in _UNUSED_BY_KERAS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail
    gc.disable()
    try:
        importlib.import_module("keras")
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()
