"""Importing this makes the data sets known to `tfds.load`."""

import importlib

from dlan_tf.data.reading.tfds_source import CONFIGS

for name in CONFIGS:
    importlib.import_module(f"dlan_tf.datasets.{name}.{name}_dataset_builder")
