import keras
import numpy as np
import tensorflow as tf

from dlan_tf.models.optimizer import LazyAdamW


def test_dense_steps_are_those_of_keras_adamw():
    values = np.random.default_rng(0).normal(size=(4, 3, 2)).astype(np.float32)
    results = []
    for optimizer in (LazyAdamW(0.1, 0.05), keras.optimizers.AdamW(0.1, weight_decay=0.05)):
        variable = keras.Variable(values[0])
        for gradient in values[1:]:
            optimizer.apply([tf.constant(gradient)], [variable])
        results.append(variable.numpy())
    np.testing.assert_allclose(*results, atol=1e-5)


def test_a_sparse_step_changes_the_used_rows_alone_and_sums_repeated_ones():
    lazy, dense = keras.Variable(np.ones((3, 1), np.float32)), keras.Variable(np.ones((1, 1), np.float32))
    on_rows, on_all = LazyAdamW(0.1, 0.5), LazyAdamW(0.1, 0.5)
    for first, second in ((1.0, 2.0), (-4.0, 3.0)):
        on_rows.apply([tf.IndexedSlices(tf.constant([[first], [second]]), tf.constant([1, 1]), (3, 1))], [lazy])
        on_all.apply([tf.constant([[first + second]])], [dense])
    np.testing.assert_allclose(lazy.numpy()[:, 0], [1, dense.numpy()[0, 0], 1], atol=1e-6)
    assert dense.numpy()[0, 0] < 0.9
