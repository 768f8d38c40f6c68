"""What the benchmarks share: a process's cost, and synthetic logs on disk."""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

CITY_ROWS = 10_000_000
_BYTES = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_gb: float
    output: str
    status: int

    def figures(self) -> dict[str, float]:
        return {name: round(getattr(self, name), 2) for name in self._fields[:3]}


def parser_for(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def cost_of(*command: object, check: bool = True) -> Cost:
    began = time.perf_counter()
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status and check:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    seconds = usage.ru_utime + usage.ru_stime, time.perf_counter() - began
    return Cost(*seconds, usage.ru_maxrss * _BYTES / 1e9, output, os.waitstatus_to_exitcode(status))


def dlan(*arguments: object, check: bool = True) -> Cost:
    return cost_of(sys.executable, "-m", "dlan_tf", *arguments, check=check)


def peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _BYTES / 1e9


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write_city(path: Path, rows: int, seed: int = 1, rows_a_place: int = 10) -> None:
    """A CSV file with a user for every hundred rows. Past `CITY_ROWS`, the city repeats further east, under new ids."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    from dlan_tf.data.synthetic import synthetic_city

    own = min(rows, CITY_ROWS)
    city = pa.Table.from_pandas(synthetic_city(own // 100, own // rows_a_place, own, seed))
    with pyarrow.csv.CSVWriter(path, city.schema, write_options=pyarrow.csv.WriteOptions(quoting_style="none")) as file:
        file.write_table(city)
        for copy in range(1, rows // own):
            changed = {name: pc.utf8_replace_slice(city[name], 1, 1, f"{copy}-") for name in ("user_id", "poi_id")}
            changed["longitude"] = pc.round(pc.add(city["longitude"], 0.3 * copy), 6)
            file.write_table(pa.table({name: changed.get(name, city[name]) for name in city.column_names}))
