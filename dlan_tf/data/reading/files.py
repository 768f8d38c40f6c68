"""From a path, a folder or a pattern to the parts in it."""

import difflib
import glob
import json
import lzma
import re
import zipfile
import zlib
from pathlib import Path

import chardetng_py
import pyarrow as pa
import pyarrow.parquet

from dlan_tf.data.reading.delimited import read_delimited
from dlan_tf.data.reading.headers import Wanted
from dlan_tf.data.reading.json_records import read_json
from dlan_tf.data.reading.parquet import read_parquet
from dlan_tf.data.reading.raw import Part
from dlan_tf.data.reading.tfds_source import CONFIGS
from dlan_tf.data.reading.unpacking import unpack
from dlan_tf.errors import InputError

_SUFFIXES = "csv|tsv|txt|dyna|inter|(geo)?parquet|pq|(nd)?(geo)?json(l|s|seq)?"
_DATA_FILE = re.compile(rf"(?!readme)(.*\.({_SUFFIXES})|part-[^.]*)(\.\w+)?", re.IGNORECASE)
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_DAMAGE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, RuntimeError, pa.ArrowException)
_GUESSED_FROM = 1 << 20
# By these names a browser means Windows's supersets, and Python does not.
_WINDOWS_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949"}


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


def read_file(path: Path, wanted: Wanted, encoding: str | None) -> list[Part]:
    """The content tells the format; the name tells only the compression."""
    try:
        return _read_parts(path, wanted, encoding)
    except MemoryError:
        raise InputError(f"{path}: does not fit in memory. Give less of it, or use a larger machine.") from None
    except _DAMAGE as error:
        raise InputError(f"{path}: cannot be read ({error}). Check that it is whole and rightly named.") from None


def _read_parts(path: Path, wanted: Wanted, encoding: str | None) -> list[Part]:
    source = str(path)
    data, packed_size = unpack(path, _is_data)
    if data.startswith(b"PAR1"):
        return [read_parquet(data, packed_size, source, wanted)]
    text, encoding = _decode(data, encoding, source)
    del data
    text = text.removeprefix("\N{BYTE ORDER MARK}").replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise InputError(f"{source}: the file is empty. Give a file with rows in it.")
    is_json = re.match(r"\s*(\{|\[\s*[{\]])", text) or {".jsonl", ".ndjson"} & set(path.suffixes)
    parts = list(read_json(text, source, wanted)) if is_json else [read_delimited(text, source, wanted)]
    for part in parts:
        part.is_text = True
        if "utf" not in encoding.lower():
            part.notes.append(f"text was read as {encoding.lower()}; if names look wrong, pass --encoding")
    return parts


def _decode(data: bytes, encoding: str | None, source: str) -> tuple[str, str]:
    """Returns the text and its encoding. Only what is not Unicode is guessed at, as Firefox does it."""
    codec = encoding or json.detect_encoding(data)
    try:
        if "\0" in data[:64].decode(codec, "ignore"):
            raise InputError(f"{source}: not a text or Parquet file. Save it as CSV, or add its compression's suffix.")
        return data.decode(codec), codec
    except (LookupError, UnicodeError) as error:
        if encoding:
            raise InputError(f"{source}: cannot be read as {codec} ({error}). Pass the right --encoding.") from None
    head = data[:_GUESSED_FROM].rpartition(b"\n")[0] or data[:_GUESSED_FROM]
    guess = chardetng_py.detect(head, allow_utf8=not head.isascii())
    return _decode(data, _WINDOWS_CODECS.get(guess, guess), source)
