"""The versions that a run or an export was made with."""

import platform


def versions() -> dict[str, str]:
    import keras
    import tensorflow as tf

    import dlan_tf

    modules = {"dlan-tf": dlan_tf, "tensorflow": tf, "keras": keras}
    return {"python": platform.python_version(), **{name: module.__version__ for name, module in modules.items()}}
