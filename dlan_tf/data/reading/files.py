"""From a path, a folder or a pattern to the parts in it."""

import difflib
import glob
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from dlan_tf.data import disk
from dlan_tf.data.reading.decoding import Text
from dlan_tf.data.reading.delimited import read_delimited
from dlan_tf.data.reading.headers import Wanted
from dlan_tf.data.reading.json_records import read_json
from dlan_tf.data.reading.parquet import read_parquet
from dlan_tf.data.reading.raw import Part
from dlan_tf.data.reading.tfds_source import CONFIGS
from dlan_tf.data.reading.unpacking import is_packed, unpack
from dlan_tf.errors import InputError

_SUFFIXES = "csv|tsv|txt|dyna|inter|(geo)?parquet|pq|(nd)?(geo)?json(l|s|seq)?"
_DATA_FILE = re.compile(rf"(?!readme)(.*\.({_SUFFIXES})|part-[^.]*)(\.\w+)?", re.IGNORECASE)
_DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, RuntimeError, pa.ArrowException)


def find_files(source: str) -> list[Path]:
    """Parts come in the natural order of their names: part-2 before part-10."""
    path = Path(source).expanduser()
    if source and path.is_dir():
        found = [file for file in path.rglob("*") if _is_data(file.relative_to(path)) and file.is_file()]
        if not found:
            raise InputError(f"{source}: the folder holds no CSV, TSV, Parquet or JSON file. Name the file to read.")
    elif source and path.exists():
        return [path]
    else:
        found = [file for file in map(Path, glob.glob(str(path), recursive=True)) if file.is_file()]  # noqa: PTH207
        found = [file for file in found if not file.name.startswith("_")] or found
        if not found:
            close = difflib.get_close_matches(source, [*map(str, path.parent.glob("*")), *CONFIGS], n=1, cutoff=0.8)
            advice = f'Did you mean "{close[0]}"?' if close else f"Give a path, or one of: {', '.join(CONFIGS)}."
            raise InputError(f'"{source}": no such file, folder or data set. {advice}')
    found = [file for file in found if file.stat().st_size] or found
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), str(file)))


def _is_data(path: Path) -> bool:
    """Spark, macOS and Jupyter leave files of their own, under names that start with `_` or a dot."""
    return bool(_DATA_FILE.fullmatch(path.name)) and not any(name.startswith((".", "_")) for name in path.parts)


def read_file(path: Path, wanted: Wanted, encoding: str | None) -> Iterator[Part]:
    """The content tells the format; the name tells only the compression."""
    try:
        yield from _read_parts(path, wanted, encoding)
    except _DAMAGE as error:
        raise InputError(f"{path}: cannot be read ({error}). Check that it is whole and rightly named.") from None


def _on_disk(first: bytes, others: Iterator[bytes]) -> pa.Buffer:
    """Parquet is read from its end, which a pipe or a compressed file does not allow."""
    return pa.py_buffer(disk.column(np.frombuffer(block, np.uint8) for block in itertools.chain([first], others)))


def _read_parts(path: Path, wanted: Wanted, encoding: str | None) -> Iterator[Part]:
    source, blocks = str(path), unpack(path, _is_data)
    if (first := next(blocks, b"")).startswith(b"PAR1"):
        can_seek = path.is_file() and not is_packed(path)
        with pa.OSFile(source) if can_seek else pa.BufferReader(_on_disk(first, blocks)) as file:
            yield from read_parquet(file, path.stat().st_size or file.size(), source, wanted)
        return
    texts = iter(text := Text(first, blocks, encoding, source))
    if not (head := next(texts, "")) or head.isspace():
        raise InputError(f"{source}: the file is empty. Give a file with rows in it.")
    is_json = re.match(r"\s*(\{|\[\s*[{\]])", head) or {".jsonl", ".ndjson"} & set(path.suffixes)
    for part in (read_json if is_json else read_delimited)(itertools.chain([head], texts), source, wanted):
        part.is_text = True
        if "utf" not in text.encoding.lower():
            part.notes.append(f"text was read as {text.encoding.lower()}; if names look wrong, pass --encoding")
        yield part
