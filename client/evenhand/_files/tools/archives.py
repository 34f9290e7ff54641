"""Unpacks the entries of a zip file, within limits on their size.

`zipfile` is used only to list them. Before Python 3.14 it lacks Zstandard, which Inspect uses, and
from 3.14 it stops after the first of the several frames that Inspect may write.
"""

import io
import struct
import sys
import zlib
from collections.abc import Sequence
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipInfo

from evenhand._core.errors import InputError
from evenhand._core.text import quoted

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LARGEST_UNPACKED = 4 << 30
# An entry is parsed whole, which takes several times its size in memory.
LARGEST_ENTRY = 512 << 20
ZIP_ZSTANDARD = 93
# An entry's header: fixed fields, then the lengths of the file name and of the extra field.
_LOCAL_HEADER = struct.Struct("<26xHH")


def check_sizes(name: str, entries: Sequence[ZipInfo]) -> None:
    """Raises if the entries' declared sizes exceed a limit. `unpack` enforces those sizes."""
    sizes = [entry.file_size for entry in entries]
    if sum(sizes) > LARGEST_UNPACKED or max(sizes) > LARGEST_ENTRY:
        raise InputError(
            f"{name} unpacks to over {LARGEST_UNPACKED >> 30} GiB, or {LARGEST_ENTRY >> 20} MiB in "
            "one entry; save its scores as a table of prompt_id, model and score",
            "LIMIT_EXCEEDED",
        )


def unpack(name: str, data: bytes, entry: ZipInfo) -> bytes:
    """The content of one entry of the zip file in `data`, checked against its size and checksum."""
    where = f"{name}, entry {quoted(entry.filename)}"
    damaged = InputError(f"{where} is damaged; copy the file again")
    try:
        lengths = _LOCAL_HEADER.unpack_from(data, entry.header_offset)
        start = entry.header_offset + _LOCAL_HEADER.size + sum(lengths)
        packed = data[start : start + entry.compress_size]
        # Reading one extra byte is enough to show that the declared size is false.
        content = _decompress(where, packed, entry.compress_type, entry.file_size + 1)
    except (struct.error, zlib.error, zstd.ZstdError, EOFError, OverflowError):
        raise damaged from None
    if len(content) > entry.file_size:
        raise InputError(
            f"{where} unpacks past the size that it states; copy the file again", "LIMIT_EXCEEDED"
        )
    if zlib.crc32(content) != entry.CRC:
        raise damaged
    return content


def _decompress(where: str, packed: bytes, method: int, most: int) -> bytes:
    if method == ZIP_STORED:
        return packed[:most]
    if method == ZIP_DEFLATED:
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, most)
    if method == ZIP_ZSTANDARD:
        with zstd.ZstdFile(io.BytesIO(packed)) as stream:
            return stream.read(most)
    raise InputError(f"{where} has an unknown compression; use the file as the tool saved it")
