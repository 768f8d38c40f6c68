"""Says why a GPU that is present goes unused."""

import os
import re
import shutil
import subprocess
import sys

_PROBE = "import tensorflow as tf; print(tf.test.is_built_with_cuda()); tf.config.list_physical_devices('GPU')"
_CAUSE = re.compile(
    r"^[IWEF]\d.*?\] (.*(?:dlopen|dynamic library|cuInit|cuda drivers|compute capability).*)", re.MULTILINE
)


def why_no_gpu() -> str:
    """One line, or nothing if the machine has no NVIDIA GPU. Call it only where TensorFlow sees none."""
    if not shutil.which("nvidia-smi"):
        return ""
    found = re.search(
        r"^GPU \d+: ([^(\n]+)", subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    )
    if not found:
        return ""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f'The {found[1].strip()} is not used, since CUDA_VISIBLE_DEVICES is "{visible}".'
    # TensorFlow gives its reason once, in its native log, and that is gone by now. So a new process is asked.
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0"}
    probe = subprocess.run([sys.executable, "-c", _PROBE], env=environment, capture_output=True, text=True)
    causes = _CAUSE.findall(probe.stderr) if "True" in probe.stdout else ["this build has no CUDA"]
    cause = causes[-1].split(". ")[0].rstrip(".") if causes else "it gives no reason"
    advice = 'Try `pip install ".[gpu]"`, or check the driver.'
    return f"The {found[1].strip()} is not used. TensorFlow says: {cause}. {advice}"
