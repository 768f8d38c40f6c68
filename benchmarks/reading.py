"""Time and memory of `read_checkins`, against `pandas.read_csv` plus `to_datetime` on the same file.

Each reading runs in a process of its own. Time is CPU time, without imports.

example: python -m benchmarks.reading --rows 2000000 --layouts csv official
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.harness import in_own_process, parser_for, peak_gb
from dlan_tf.data.reading.reader import read_checkins
from dlan_tf.data.synthetic import synthetic_city
from dlan_tf.data.synthetic_map import ZONE

OFFICIAL = ["user_id", "poi_id", "category_id", "category", "latitude", "longitude", "offset", "timestamp"]
TIME_FORMATS = {"csv": "%Y-%m-%dT%H:%M:%SZ", "local": "%Y-%m-%d %H:%M:%S", "official": "%a %b %d %H:%M:%S +0000 %Y"}


def write(folder: Path, rows: int, layouts: list[str]) -> None:
    city = synthetic_city(rows // 100, rows // 10, rows).assign(category_id=0, offset=0)
    table = pa.Table.from_pandas(city)
    for layout in layouts:
        is_official = layout == "official"
        moments = table["timestamp"].cast(pa.timestamp("s", ZONE if layout == "local" else "UTC"))
        written = table.set_column(2, "timestamp", pc.strftime(moments, TIME_FORMATS[layout]))
        options = pyarrow.csv.WriteOptions(
            include_header=not is_official, delimiter="\t" if is_official else ",", quoting_style="none"
        )
        pyarrow.csv.write_csv(written.select(OFFICIAL if is_official else range(7)), folder / layout, options)


def with_pandas(path: Path) -> pd.DataFrame:
    if path.name == "official":
        frame, time_format = pd.read_csv(path, sep="\t", names=OFFICIAL), "%a %b %d %H:%M:%S %z %Y"
    else:
        frame, time_format = pd.read_csv(path), None
    return frame.assign(timestamp=pd.to_datetime(frame["timestamp"], format=time_format))


def measure(read: Callable[[Path], pd.DataFrame], path: Path) -> tuple[int, float, float]:
    start = time.process_time()
    rows = len(read(path))
    return rows, time.process_time() - start, peak_gb()


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--layouts", nargs="+", choices=TIME_FORMATS, default=list(TIME_FORMATS))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        in_own_process(write, Path(folder), args.rows, args.layouts)
        for layout in args.layouts:
            rows, seconds, gigabytes = in_own_process(measure, read_checkins, Path(folder, layout))
            _, floor_seconds, floor_gigabytes = in_own_process(measure, with_pandas, Path(folder, layout))
            print(
                f"{layout}: {rows:,} rows in {seconds:.1f} s and {gigabytes:.2f} GB; "
                f"pandas {floor_seconds:.1f} s and {floor_gigabytes:.2f} GB; time ratio {seconds / floor_seconds:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
