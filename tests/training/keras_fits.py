"""Fits models through Keras's API under a strategy. As a program: `keras_fits.py mirrored|workers OUT`."""

import pickle
import sys
from pathlib import Path
from unittest import mock

import keras
import tensorflow as tf

import dlan_tf
from dlan_tf.data.preparing import training_windows
from dlan_tf.data.preparing.training_windows import TrainingWindows
from dlan_tf.models.all_reduce import summed
from tests.training import tiny

# Adam cannot tell a sum from a mean, and each replica's clipped share does not add up to the clipped whole.
CASES = {
    "dlan": ("dlan", "float32", dict),
    "dlan-paper": ("dlan-paper", "float32", lambda: {"jit_compile": True}),
    "clipped sgd": ("dlan-base", "float32", lambda: {"optimizer": keras.optimizers.SGD(0.5, global_clipnorm=0.2)}),
    "float16": ("dlan-base", "mixed_float16", lambda: {"steps_per_execution": 3}),
}
FAR_ROW = 2**24 + 1


def fits(strategy):
    data, results = dlan_tf.prepare(tiny.city()), {}
    for case, (name, dtype, arguments) in CASES.items():
        keras.utils.set_random_seed(0)
        with strategy.scope():
            model = dlan_tf.create_model(name, data.catalog, dtype=dtype, dropout=0, **tiny.SETTINGS)
        model.compile(**{"jit_compile": False} | arguments())
        validation = data.validation if case == "dlan-paper" else None
        with (
            mock.patch.object(TrainingWindows, "batch", autospec=True, side_effect=TrainingWindows.batch) as batch,
            mock.patch.multiple(training_windows, SHORT_LENGTHS=[8] * (case == "clipped sgd"), GRAPH_BATCHES=0.01),
        ):
            history = model.fit(data.train, validation_data=validation, epochs=2, steps_per_epoch=3, verbose=0).history
        results[case] = {
            "history": history,
            "weights": {weight.path: weight.numpy() for weight in model.weights},
            "lengths": set(batch.call_args.args[0]._epoch.lengths[:6]),
            "shares": {call.args[2].start for call in batch.call_args_list if len(call.args) > 2},
        }
    return results


def far_rows(strategy):
    """The pooled gradient of a table with more rows than float32 can count."""

    def step():
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        gradient = tf.IndexedSlices(
            tf.ones((1, 1, 2)) + tf.cast(replica, tf.float32), tf.reshape(FAR_ROW + replica, [1])
        )
        (pooled,) = summed([gradient], [2**25])
        return pooled.indices, pooled.values

    pooled = strategy.experimental_local_results(tf.function(lambda: strategy.run(step))())[0]
    return [tensor.numpy().tolist() for tensor in pooled]


if __name__ == "__main__":
    if sys.argv[1] == "workers":
        chosen = tf.distribute.MultiWorkerMirroredStrategy()
    else:
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        chosen = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    out = Path(sys.argv[2])
    out.write_bytes(pickle.dumps(fits(chosen) | {"far rows": far_rows(chosen)}))
    if sys.argv[1] == "mirrored":
        settings = tiny.SETTINGS | {"dropout": 0, "epochs": 2}
        dlan_tf.train(tiny.city(), out.parent / "run", model="dlan-paper", settings=settings, strategy="mirrored")
