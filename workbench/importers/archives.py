"""Reads the JSON files in a ZIP archive, one at a time, and never more than a transcript may hold."""

import copy
import zipfile
import zlib
from pathlib import Path

import zstandard

from workbench.errors import InputError
from workbench.importers.records import MAX_FILE_BYTES, require_readable_size
from workbench.session.values import parse_json

_ZIP_ZSTANDARD = 93  # `zipfile` reads it only from Python 3.14 on
_DAMAGE = (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, EOFError, RuntimeError, OverflowError, OSError)


def open_archive(path: Path) -> zipfile.ZipFile:
    """Open an archive, unless it is damaged or would unpack to too much."""
    require_readable_size(path)
    try:
        archive = zipfile.ZipFile(path)
    except (*_DAMAGE, ValueError) as error:
        raise InputError(f"{path} is a damaged ZIP archive: {error}.") from None
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_FILE_BYTES:
        archive.close()
        raise InputError(
            f"{path} unpacks to {size // 10**6} MB. Transcripts of up to {MAX_FILE_BYTES // 10**6} MB can be read."
        )
    return archive


def read_member(archive: zipfile.ZipFile, name: str) -> object:
    """Parse one file of an archive, or raise a ValueError. No more is unpacked than the size that it states."""
    member = archive.getinfo(name)
    try:
        if member.compress_type == _ZIP_ZSTANDARD:
            return parse_json(_unpack_zstandard(archive, member))
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is packed with neither Deflate nor Zstandard")
        with archive.open(member) as file:
            return parse_json(file.read(member.file_size))
    except _DAMAGE as error:
        raise ValueError(str(error)) from None


def _unpack_zstandard(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    # Described as stored, and without a checksum, the member is read as the packed bytes.
    packed = copy.copy(member)
    packed.compress_type = zipfile.ZIP_STORED
    packed.file_size = member.compress_size
    del packed.CRC
    with archive.open(packed) as file:
        data = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True).read(member.file_size)
    if zlib.crc32(data) != member.CRC:
        raise ValueError("its checksum is wrong")
    return data
