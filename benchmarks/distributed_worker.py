"""One process of `benchmarks.distributed`. It times the loop of `dlan train`, less the first epoch, which compiles."""

import functools
import json
import pickle
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import tensorflow as tf

import dlan_tf
from dlan_tf.data.preparing.prepared import Prepared
from dlan_tf.data.preparing.training_windows import TrainingWindows
from dlan_tf.models.registry import settings_of
from dlan_tf.progress import Progress
from dlan_tf.training import fit
from dlan_tf.training.devices import Devices, choose_devices
from dlan_tf.training.job import Job

WORKER_STEPS, CPU_STEPS, GPU_STEPS = 40, 15, 300
EPOCHS = 4


class Stopwatch(Progress):
    """A fit makes one note an epoch."""

    def __init__(self) -> None:
        super().__init__(shown=False)
        self.laps: list[tuple[float, float]] = []

    def note(self, text: str = "") -> None:
        self.laps.append((time.perf_counter(), time.process_time()))

    def rates(self, check_ins: int) -> dict[str, int]:
        wall, cpu = np.median(np.diff(self.laps, axis=0), axis=0)
        return {"per_second": round(check_ins / wall), "per_cpu_second": round(check_ins / cpu)}


def throughput(data: Prepared, name: str, devices: Devices, batch: int, steps: int, xla: bool) -> dict[str, int]:
    """On as many of the training rows as make about `steps` steps, in windows shaped as for the whole log."""
    watch = Stopwatch()
    job, train = Job(devices, progress=watch), data.split.train
    queries = TrainingWindows.of(data.encoded, train, settings_of(name), seed=0).queries
    model = job.build(
        functools.partial(dlan_tf.create_model, name, data.catalog, batch_queries=batch, window_queries=queries)
    )
    # Whole users, at random: the catalog's order says who is most active.
    user = data.encoded.user
    chosen = train & (np.random.default_rng(0).random(user.max() + 1)[user] < steps * batch / train.sum())
    with mock.patch.object(fit, "XLA_STEPS", 0 if xla else np.inf):
        fit.fit(model, data.encoded, chosen, job, EPOCHS)
    return watch.rates(int(chosen.sum()))


def workers(data: Prepared, name: str) -> dict[str, Any]:
    devices, settings = choose_devices(precision="float32"), settings_of(name)
    batch = settings.batch_queries * devices.replicas
    report = {kind: throughput(data, name, devices, batch, WORKER_STEPS, kind == "xla") for kind in ("xla", "no_xla")}
    windows, watch = TrainingWindows.of(data.encoded, data.split.train, settings, seed=0), Stopwatch()
    for step in range(2 * windows.steps + 1):
        if step % windows.steps == 0:
            watch.note()
        devices.shares(windows.batch, step)
    return report | {"input": watch.rates(windows.rows)}


def random_log(places: int) -> pd.DataFrame:
    """Each place is visited once in each quarter of the log, so that training sees them all."""
    generator, rows = np.random.default_rng(0), 4 * places
    place = np.concatenate([generator.permutation(places) for _ in range(4)])
    return pd.DataFrame(
        {
            "user_id": generator.integers(rows // 400, size=rows),
            "poi_id": place,
            "timestamp": 1_700_000_000 + 5 * np.arange(rows),
            "latitude": generator.uniform(39, 41, places)[place],
            "longitude": generator.uniform(-80, -76, places)[place],
        }
    )


def sizes(data: Prepared, name: str, batches: str, places: str) -> dict[str, Any]:
    steps = GPU_STEPS if tf.config.get_visible_devices("GPU") else CPU_STEPS
    mixed = choose_devices("one-device").precision.replace("float32", "mixed_float16")
    report = {}
    for log in (data, dlan_tf.prepare(random_log(int(places)))):
        rates = {
            precision: {
                batch: throughput(log, name, Devices(precision=precision), int(batch), steps, xla=True)
                for batch in batches.split(",")
            }
            for precision in ("float32", mixed)
        }
        plain, fast = (max(rate["per_second"] for rate in by_batch.values()) for by_batch in rates.values())
        report[f"{len(log.catalog)} places"] = rates | {
            "mixed_over_float32": round(fast / plain, 2),
            "best_epoch_seconds": round(int(log.split.train.sum()) / max(plain, fast), 2),
        }
    return report


if __name__ == "__main__":
    part, prepared, *arguments = sys.argv[1:]
    print(json.dumps({"workers": workers, "sizes": sizes}[part](pickle.loads(Path(prepared).read_bytes()), *arguments)))
