"""What the serving benchmarks share: their queries, and servers in processes of their own."""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import dlan_tf
from benchmarks.harness import parser_for
from dlan_tf.inference.requests import Requests, as_texts
from dlan_tf.inference.signatures import padded

HISTORY_LENGTH = 256
USERS = 64


def serving_parser(description: str | None) -> argparse.ArgumentParser:
    parser = parser_for(description)
    parser.add_argument("base", type=Path, help="a folder written by `dlan export`")
    parser.add_argument("checkins", help="a check-in file, or a TFDS name, to take histories from")
    return parser


def long_histories(source: str) -> pd.DataFrame:
    """The newest 256 check-ins of up to 64 users who have that many."""
    checkins = dlan_tf.read_checkins(source, require_coordinates=False).sort_values("timestamp", kind="stable")
    checkins = checkins.drop_duplicates(["user_id", "poi_id", "timestamp"])
    counts = checkins["user_id"].value_counts()
    users = counts.index[counts >= HISTORY_LENGTH].sort_values()[:USERS]
    if users.empty:
        sys.exit(f"{source}: no user has {HISTORY_LENGTH} check-ins.")
    return checkins[checkins["user_id"].isin(users)].groupby("user_id").tail(HISTORY_LENGTH)


def queries(histories: pd.DataFrame) -> tuple[list[dict[str, np.ndarray]], dict[str, np.ndarray]]:
    """64 queries for the top 10, an hour after each history ends: one by one, and as a batch."""
    everyone = padded(list(Requests(histories, None, "UTC")), "serving_default")
    everyone["history_poi_ids"] = as_texts(everyone["history_poi_ids"])
    everyone["query_time"] = everyone["history_timestamps"][:, -1] + 3600
    rows = np.arange(USERS) % len(everyone["user_id"])
    singles = [{name: array[[row]] for name, array in everyone.items()} for row in rows]
    return singles, {name: array[rows] for name, array in everyone.items()}


@dataclass(frozen=True)
class Running:
    process: psutil.Process
    grpc_address: str
    rest_address: str

    def megabytes(self) -> float:
        return round(self.process.memory_info().rss / 2**20, 1)


@contextmanager
def running(*arguments: str | Path) -> Iterator[Running]:
    """Runs Python with these arguments, until the block ends. It must print its addresses when it is ready."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            addresses = re.findall(r"127\.0\.0\.1:\d+", process.stdout.readline())
            if not addresses:
                sys.exit("The server did not start.")
            yield Running(psutil.Process(process.pid), addresses[0], addresses[-1])
        finally:
            process.terminate()


def serve_arguments(base: Path) -> list[str | Path]:
    return ["-m", "dlan_tf", "serve", base, "--port", "0", "--rest-port", "0"]
