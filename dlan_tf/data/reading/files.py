"""From a path, a folder or a pattern to the parts in it."""

import codecs
import difflib
import glob
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import chardet
import pyarrow as pa
import pyarrow.parquet

from dlan_tf.data.reading.delimited import read_delimited
from dlan_tf.data.reading.headers import Wanted
from dlan_tf.data.reading.json_records import read_json
from dlan_tf.data.reading.raw import Part, select
from dlan_tf.data.reading.tfds_source import CONFIGS
from dlan_tf.errors import InputError

_DATA_FILE = re.compile(r"(?!readme)(.*\.(csv|tsv|txt|parquet|pq|jsonl|ndjson|json)|part-[^.]*)(\.\w+)?", re.IGNORECASE)
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "cp932", "gb18030", "cp949"]
_BLOCK = 1 << 16


def find_files(source: str) -> list[Path]:
    """Parts come in the natural order of their names: part-2 before part-10."""
    path = Path(source).expanduser()
    if source and path.is_dir():
        found = [file for file in path.rglob("*") if _is_data(file.relative_to(path)) and file.is_file()]
        if not found:
            raise InputError(f"{source}: the folder holds no CSV, TSV, Parquet or JSON file. Name a file of check-ins.")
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
    source = str(path)
    try:
        data = _unpacked(path)
        if data.startswith(b"PAR1"):
            file = pyarrow.parquet.ParquetFile(pa.py_buffer(data))
            names = file.schema_arrow.names
            yield select(source, names, lambda index: file.read([names[index]])[0], wanted)
            return
    except (
        OSError,
        EOFError,
        lzma.LZMAError,
        zlib.error,
        zipfile.BadZipFile,
        RuntimeError,
        pa.ArrowException,
    ) as error:
        raise InputError(f"{source}: cannot be read ({error}). Check that it is whole and rightly named.") from None

    encoding = encoding or _encoding_of(data)
    data = _as_utf8(data, encoding, source) if encoding else b"\0"
    if b"\0" in data[:16] or not encoding:
        raise InputError(f"{source}: not a text or Parquet file. Save it as CSV; if it is compressed, add the suffix.")
    if not data or data.isspace():
        raise InputError(f"{source}: the file is empty. Give a file of check-ins.")
    is_json = re.match(rb"\s*(\{|\[\s*[{\]])", data) or {".jsonl", ".ndjson"} & set(path.suffixes)
    for part in read_json(data, source, wanted) if is_json else [read_delimited(data, source, wanted)]:
        part.encoding = encoding.lower()
        yield part


def _unpacked(path: Path) -> bytes:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if _is_data(Path(name))]
            if len(members) != 1:
                raise InputError(f"{path}: holds {len(members)} data files, not one. Unpack it, and name what to read.")
            return archive.read(members[0])
    data = path.read_bytes()
    if suffix == ".xz":
        return lzma.decompress(data)
    return pa.input_stream(pa.py_buffer(data), _CODECS[suffix]).read() if suffix in _CODECS else data


def _encoding_of(data: bytes) -> str | None:
    # A log may be plain ASCII for a million lines before its first accent.
    start = next((at for at in range(0, len(data), _BLOCK) if not data[at : at + _BLOCK].isascii()), 0)
    return chardet.detect(data[start : start + 2 * _BLOCK], include_encodings=_ENCODINGS)["encoding"]


def _as_utf8(data: bytes, encoding: str, source: str) -> bytes:
    try:
        if not codecs.lookup(encoding).name.startswith("utf-8"):
            data = data.decode(encoding).encode()
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{source}: cannot be read as {encoding} ({error}). Pass the right --encoding.") from None
    return data.removeprefix(codecs.BOM_UTF8)
