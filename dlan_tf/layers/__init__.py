"""Keras layers, in `keras.ops` alone. They know nothing of files or string ids."""
