"""Compressed files, of which a few kilobytes can unpack to more than any machine's memory."""

import bz2
import lzma
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa

from dlan_tf.errors import InputError

# Real logs shrink about 12 times under xz. The weakest codec here, LZ4, shrinks a run of one byte about 250 times.
MAX_RATIO = 200
ALWAYS_UNPACKED = 10_000_000
_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
# zipfile unpacks all of the LZMA that it has read, whatever the size asked for.
_CHUNK = 8192
BLOCK_BYTES = 1 << 24


def check_unpacked_size(size: int, packed_size: int, source: str) -> None:
    if size > max(ALWAYS_UNPACKED, MAX_RATIO * packed_size):
        raise InputError(
            f"{source}: unpacks to over {MAX_RATIO} times its size, as no real table does. "
            "If you trust it, save it as plain CSV."
        )


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in (*_ARROW_CODECS, ".xz", ".zip")


def unpack(path: Path, is_data: Callable[[Path], bool]) -> Iterator[bytes]:
    """A file's content, a block at a time. Of a zip, that is the one member for which `is_data` holds."""
    with path.open("rb") as packed:
        if not is_packed(path):
            yield from iter(lambda: packed.read(BLOCK_BYTES), b"")
            return
        if (suffix := path.suffix.lower()) == ".zip":
            stream = _open_member(zipfile.ZipFile(packed), is_data, path)
        else:
            stream = lzma.LZMAFile(packed) if suffix == ".xz" else pa.input_stream(packed, _ARROW_CODECS[suffix])  # noqa: SIM115
        block, size, start = bytearray(), 0, packed.tell()
        with stream:
            while chunk := stream.read(_CHUNK):
                block += chunk
                size += len(chunk)
                # Against what has been read so far, so that a large bomb is refused as soon as a small one.
                check_unpacked_size(size, packed.tell() - start, str(path))
                if len(block) >= BLOCK_BYTES:
                    yield bytes(block)
                    block.clear()
        yield bytes(block)


def _open_member(archive: zipfile.ZipFile, is_data: Callable[[Path], bool], path: Path) -> IO[bytes]:
    members = [member for member in archive.infolist() if is_data(Path(member.filename))]
    if len(members) != 1:
        raise InputError(f"{path}: holds {len(members)} data files, not one. Unpack it, and name what to read.")
    member = members[0]
    if member.compress_type != zipfile.ZIP_BZIP2:
        return archive.open(member)
    # zipfile would unpack gigabytes of bzip2 in one step, so it only hands over the bytes. bzip2 has its own checksum.
    member.compress_type, member.file_size = zipfile.ZIP_STORED, member.compress_size
    del member.CRC
    return bz2.BZ2File(archive.open(member))
