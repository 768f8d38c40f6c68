import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from dlan_tf.data.reading.reader import read_checkins
from dlan_tf.data.synthetic import synthetic_city
from dlan_tf.errors import InputError

BLOCK = b"u,p,2024-05-17T18:30:00Z,40.7,-74.0\n" * 250_000
RECORD = {"user_id": "u", "poi_id": "p", "timestamp": 1715970600, "latitude": 40.7, "longitude": -74.0}
CAPPED = """
import contextlib, io, json, resource, sys
import psutil
from dlan_tf.cli.main import main

def run(path):
    with contextlib.redirect_stderr(io.StringIO()) as error, contextlib.redirect_stdout(io.StringIO()):
        return main(["data", path]), error.getvalue()

run("honest.parquet"), run("honest.csv.zst")
cap = psutil.Process().memory_info().vms + 500_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
print(json.dumps({path: run(path) for path in sys.argv[1:]}))
"""


def zipped(packed, method, size):
    """A zip whose one member is packed already."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("log.csv", packed)
        archive.filelist[0].compress_type, archive.filelist[0].file_size = method, size
    return buffer.getvalue()


def parquet(rows, user, groups=1, **options):
    table = pa.table({name: pa.repeat(value, rows) for name, value in RECORD.items()}).set_column(0, "user_id", user)
    with pyarrow.parquet.ParquetWriter(buffer := io.BytesIO(), table.schema, compression="zstd", **options) as writer:
        for _ in range(groups):
            writer.write_table(table)
    return buffer.getvalue()


def bombs():
    """Most would unpack to over 3 GB."""
    zeros, deflate = bytes(len(BLOCK)), zlib.compressobj(wbits=-15)
    long_id = pa.DictionaryArray.from_arrays(np.zeros(4000, np.int32), ["u" * 1_000_000])
    deltas = {"use_dictionary": False, "column_encoding": {"user_id": "DELTA_BYTE_ARRAY"}}
    with zipfile.ZipFile(lzma_zip := io.BytesIO(), "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("log.csv", zeros * 2)
    return {
        "log.csv.gz": gzip.compress(BLOCK) * 400,
        "log.csv.bz2": bz2.compress(zeros) * 400,
        "log.csv.xz": lzma.compress(BLOCK, preset=0) * 400,
        "log.csv.zst": pa.compress(BLOCK, "zstd", asbytes=True) * 400,
        "log.csv.lz4": pa.compress(BLOCK, "lz4", asbytes=True) * 400,
        "deflate.zip": zipped((deflate.compress(BLOCK) + deflate.flush(zlib.Z_FULL_FLUSH)) * 400, 8, 400 * len(BLOCK)),
        "bzip2_with_a_false_size.zip": zipped(bz2.compress(zeros) * 400, zipfile.ZIP_BZIP2, 1000),
        "lzma.zip": lzma_zip.getvalue(),
        "dictionary.parquet": parquet(4000, long_id, store_schema=False),
        "rows.parquet": parquet(1_000_000, pa.repeat("u", 1_000_000), groups=5),
        "deltas.parquet": parquet(100, pa.repeat("u" * 100_000, 100), groups=5, **deltas),
    }


def long_rows():
    text, lists = json.dumps(RECORD | {"note": "x" * 20_000_000}), json.dumps(RECORD)[:-1] + ', "note": ['
    lists += "[]," * 7_000_000 + "[]]}"
    return {
        "text.jsonl": text,
        "lists.jsonl": lists,
        "text.json": f"[{text}]",
        "lists.json": f"[{json.dumps(RECORD)}, {lists}]",
        "long.csv": ",".join(RECORD) + "\n" + "x" * 20_000_000,
    }


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_bombs_and_long_rows_get_one_line_under_a_cap_on_memory(tmp_path):
    city = synthetic_city(8, 40, 120)
    city.to_parquet(tmp_path / "honest.parquet")
    (tmp_path / "honest.csv.zst").write_bytes(pa.compress(city.to_csv().encode(), "zstd"))
    packed, long = bombs(), {name: text.encode() for name, text in long_rows().items()}
    for name, content in (packed | long).items():
        (tmp_path / name).write_bytes(content)
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(2**31)
    causes = dict.fromkeys(packed, "over 200 times its size") | dict.fromkeys(long, "over 1,000,000 characters")
    causes["huge.csv"] = "not a text or Parquet file"
    script = f"import sys; sys.path[:0] = {sys.path!r}\n{CAPPED}"
    output = subprocess.check_output([sys.executable, "-c", script, *causes, "honest.parquet"], cwd=tmp_path)
    results = json.loads(output)
    assert results.pop("honest.parquet") == [0, ""]
    for name, (status, error) in results.items():
        assert (status, error.count("\n"), name in error, causes[name] in error) == (2, 1, True, True), error


@pytest.mark.parametrize("layout", ["[{}]", "{}\n"])
def test_a_record_may_have_a_million_characters_and_no_more(tmp_path, layout):
    def read(length):
        padding = length - len(json.dumps(RECORD | {"note": ""}))
        (tmp_path / "log.json").write_text(layout.format(json.dumps(RECORD | {"note": "x" * padding})))
        return read_checkins(tmp_path / "log.json")

    assert len(read(1_000_000)) == 1
    with pytest.raises(InputError, match="over 1,000,000 characters"):
        read(1_000_001)


@pytest.mark.parametrize("name", ["log.csv.zst", "log.json.zst", "log.parquet"])
def test_an_honest_large_log_reads(tmp_path, name):
    city = synthetic_city(500, 2000, 60_000)
    city["name"] += " of the same long name" * 8
    if "parquet" in name:
        city.to_parquet(tmp_path / name, compression="zstd")
    else:
        text = city.to_csv() if "csv" in name else city.to_json(orient="records", date_format="iso")
        assert len(text) > 10_000_000
        (tmp_path / name).write_bytes(pa.compress(text.encode(), "zstd"))
    assert read_checkins(tmp_path / name).equals(city)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_every_kind_of_zip_reads(tmp_path, method):
    city = synthetic_city(8, 40, 120)
    with zipfile.ZipFile(tmp_path / "log.zip", "w", method) as archive:
        archive.writestr("README.txt", "Invented.")
        archive.writestr("log.csv", city.to_csv())
    assert read_checkins(tmp_path / "log.zip").equals(city)
