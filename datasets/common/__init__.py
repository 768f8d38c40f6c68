"""What the builders share."""

# Importing TFDS imports every builder, so it must come before any module here is half loaded.
import tensorflow_datasets  # noqa: F401
