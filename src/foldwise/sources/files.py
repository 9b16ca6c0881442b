"""Read possibly compressed files as bytes, within a size limit."""

import bz2
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import Any

from isal import igzip, isal_zlib  # decompresses twice as fast as gzip

from foldwise.core.errors import FoldwiseError, format_install_hint, format_names, suggest_name

MAX_BYTES = 4 * 10**9  # decompressed; a series matrix of 1,350 x 54,675 has under 10**9
MAX_CELLS = 5 * 10**8
MAX_UNCHECKED_BYTES = 2**27  # a larger file is streamed to check its size before it is loaded
CHUNK_BYTES = 2**20
MAX_COMPRESSION_LAYERS = 2  # a server may compress an already compressed file
ZIP_ENCRYPTED_FLAG = 1
DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": lambda file: igzip.IGzipFile(fileobj=file, mode="rb"),
    rb"BZh\d1AY&SY": bz2.BZ2File,
    rb"\xfd7zXZ": lzma.LZMAFile,
}
CORRUPT_FILE_ERRORS: Any = (
    EOFError,
    isal_zlib.error,
    igzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    NotImplementedError,
)


class TooLargeError(FoldwiseError):
    """A file exceeds `MAX_BYTES` or `MAX_CELLS`."""


@contextmanager
def open_decompressed(path: Path) -> Iterator[BufferedIOBase]:
    """Open `path` for reading. Compression is detected from the content, not from the extension."""
    with translate_read_errors(path), path.open("rb") as file:
        yield decompress_stream(_open_single_zip_member(path, file))


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert I/O and decompression errors on `path` to a `FoldwiseError` with a remedy."""
    try:
        yield
    except CORRUPT_FILE_ERRORS:
        raise FoldwiseError(f"{path} is cut off or damaged. Download or copy it again.") from None
    except FileNotFoundError:
        hint = suggest_name(path.name, (other.name for other in path.parent.glob("*") if other.is_file()))
        raise FoldwiseError(
            f"There is no file {path}. {hint}\nRelative paths start at the working directory."
        ) from None
    except OSError as error:
        raise FoldwiseError(
            f"{path} cannot be read: {error.strerror or error}. Name a readable file."
        ) from None


def decompress_stream(file: Any) -> Any:
    """Wrap `file` in the decompressors that its magic bytes identify."""
    for _ in range(MAX_COMPRESSION_LAYERS):
        for magic, decompressor in DECOMPRESSORS.items():
            if re.match(magic, file.peek(10)):
                file = decompressor(file)
                break
    return file


def _open_single_zip_member(path: Path, file: BufferedReader) -> Any:
    """Open the single data file of a zip archive. Any other `file` is returned rewound."""
    if file.peek(4).startswith(b"PK\x03\x04") and zipfile.is_zipfile(file):
        archive = zipfile.ZipFile(file)
        members = [
            member
            for member in archive.infolist()
            if not re.search(r"/$|(^|/)(\.|__MACOSX)", member.filename)
        ]
        names = [member.filename for member in members]
        if {"[Content_Types].xml", "mimetype"}.isdisjoint(names):  # a workbook is also a zip archive
            if len(members) != 1 or members[0].flag_bits & ZIP_ENCRYPTED_FLAG:
                raise FoldwiseError(
                    f"{path} is an archive of {format_names(names)}. Unpack it, and name the data's file."
                )
            return archive.open(members[0])
    file.seek(0)
    return file


@contextmanager
def require_readers_extra(path: Path) -> Iterator[None]:
    """Convert an `ImportError` to an error that says how to install the `readers` extra."""
    try:
        yield
    except ImportError as error:
        raise FoldwiseError(f"Reading {path} needs {error.name}.\n{format_install_hint('readers')}") from None


def check_size(path: Path, *, byte_count: int = 0, cell_count: int = 0) -> None:
    """Raise `TooLargeError` if `byte_count` or `cell_count` exceeds its limit."""
    if byte_count > MAX_BYTES or cell_count > MAX_CELLS:
        raise TooLargeError(
            f"{path} is past the limit of {MAX_BYTES / 1e9:g} GB unpacked or {MAX_CELLS:,} cells.\n"
            "Keep only the samples and features that the study needs."
        )


def iter_chunks(path: Path) -> Iterator[bytes]:
    """Yield the decompressed content in chunks, and raise `TooLargeError` beyond `MAX_BYTES`."""
    with open_decompressed(path) as file:
        check_size(path, byte_count=path.stat().st_size)
        while chunk := file.read(CHUNK_BYTES):
            check_size(path, byte_count=file.tell())
            yield chunk


def read_head(path: Path, size: int = CHUNK_BYTES) -> bytes:
    """Return the first `size` decompressed bytes."""
    with open_decompressed(path) as file:
        return file.read(size)


def read_bytes(path: Path) -> bytes:
    """Return all decompressed bytes. The size of a large file is checked before it is loaded."""
    content = read_head(path, MAX_UNCHECKED_BYTES)
    if len(content) < MAX_UNCHECKED_BYTES:
        return content
    del content
    return read_head(path, sum(map(len, iter_chunks(path))))


def as_utf8(content: bytes) -> bytes:
    """Recode text from the encoding that its byte-order mark names, else UTF-8, else Windows-1252."""
    if content.isascii():  # avoids two copies of a large file
        return content
    from bs4.dammit import UnicodeDammit

    return (UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or "").encode()
