"""Kills `dlan train --from` and `dlan export` at random moments, and runs the same command again. Prints JSON.

After each kill, what was there before must be unchanged. The second attempt must then leave the very weights of an
unbroken run, or only whole versions. The exit status is 1 if any does not.

example: python -m benchmarks.kills --kills 20
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import dlan_tf
from benchmarks.harness import dlan, parser_for
from dlan_tf.export.versions import versions_in
from dlan_tf.runs.training.fine_tune import fingerprint


def contents(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def kill_and_repeat(command: list, out: Path, kept: Path, kills: int, is_whole: Callable[[], bool]) -> int:
    """How many of the kills lost something. `command` makes `out`, and must leave `kept` alone."""
    seconds, before, failures = dlan(*command).wall_seconds, contents(kept), 0
    assert is_whole()
    # Nothing is written while the libraries load.
    for moment in np.random.default_rng(0).uniform(0.3, 1.0, kills) * seconds:
        shutil.rmtree(out)
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run([sys.executable, "-m", "dlan_tf", *map(str, command)], capture_output=True, timeout=moment)
        had_finished = out.exists()
        status = 0 if had_finished else dlan(*command, check=False).status
        is_sound = not status and contents(kept) == before and is_whole()
        failures += not is_sound
        print(json.dumps({command[0]: round(moment, 1), "had_finished": had_finished, "sound": is_sound}), flush=True)
    return failures


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills, log = parser.parse_args().kills, dlan_tf.synthetic_city(users=40, places=200, check_ins=3000)
    with tempfile.TemporaryDirectory() as name:
        folder, weights = Path(name), set()
        old, new, base = folder / "old", folder / "new", folder / "models"
        log.to_csv(folder / "log.csv", index=False)
        run = dlan_tf.train(log[log["timestamp"] < log["timestamp"].max() - pd.Timedelta(days=7)], old)
        first = dlan_tf.export_saved_model(run.model, base)

        def has_the_same_weights() -> bool:
            weights.add(fingerprint(dlan_tf.load_model(new)))
            return len(weights) == 1

        def has_two_whole_versions() -> bool:
            with dlan_tf.Server(base, port=0, rest_port=None) as server, dlan_tf.Client(server.address) as client:
                return len(versions_in(base)) == 2 and len(client.recommend(log[-1:], version=2)) == 10

        train = ["train", folder / "log.csv", "--from", old, "--out", new, "--checkpoint-every", 0]
        failures = kill_and_repeat(train, new, old, kills, has_the_same_weights)
        failures += kill_and_repeat(["export", new, base], base / "2", first, kills, has_two_whole_versions)
    print(json.dumps({"kills": 2 * kills, "failures": failures}))
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
