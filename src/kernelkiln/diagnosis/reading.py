"""Streams a log, however it is stored, as blocks of plain lines of bounded size."""

import codecs
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

from kernelkiln.common.data import shown
from kernelkiln.common.errors import InputError

CHUNK = 1 << 20
# Marks where a long line was cut, so that `^` and `$` do not match there.
CUT = "\N{HORIZONTAL ELLIPSIS}".encode()
_OVERLAP = 4096
_GZIP = b"\x1f\x8b"
_OTHER_PACKINGS = (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ\0", b"BZh91AY", b"PK\x03\x04")
_ESCAPES = re.compile(
    rb"\x1b(?:\[[0-9;:?]{0,60}[A-Za-z]|\(B|\]8;[^\x07\x1b\n]{0,400}(?:\x07|\x1b\\))"
)


def blocks(log: Path) -> Iterator[bytes]:
    """Every newline of the log is in exactly one block, so lines can be counted."""
    try:
        for block in _whole_lines(_narrowed(_unpacked(_chunks(log), log))):
            # A log that was copied from a web page has no-break spaces.
            yield _ESCAPES.sub(b"", block).replace("\N{NO-BREAK SPACE}".encode(), b" ")
    except OSError as error:
        raise InputError(
            f"{shown(log)}: {error.strerror or error}.",
            "Name a log file that you can read, or `-` for standard input.",
        ) from None
    except zlib.error:
        raise InputError(
            f"{shown(log)}: a damaged gzip file.",
            "Copy it again, or pipe in what `zcat` can still read.",
        ) from None


def _chunks(log: Path) -> Iterator[bytes]:
    if log == Path("-") and sys.stdin is None:
        raise OSError("standard input is closed")
    with nullcontext(sys.stdin.buffer) if log == Path("-") else log.open("rb") as stream:
        while chunk := stream.read(CHUNK):
            yield chunk


def _unpacked(chunks: Iterator[bytes], log: Path) -> Iterator[bytes]:
    first = next(chunks, b"")
    if first.startswith(_OTHER_PACKINGS):
        raise InputError(
            f"{shown(log)}: compressed, but not with gzip.",
            "Unpack it, or pipe its text to `kiln explain -`.",
        )
    chunks = chain([first], chunks)
    return _gunzipped(chunks) if first.startswith(_GZIP) else chunks


def _gunzipped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Unlike the gzip module, this keeps the text of a file that a killed job left unfinished."""
    member = zlib.decompressobj(wbits=31)
    for packed in chunks:
        while packed:
            if member.eof:
                if not (packed := packed.lstrip(b"\0")):
                    break
                member = zlib.decompressobj(wbits=31)
            if text := member.decompress(packed, CHUNK):
                yield text
            packed = member.unused_data if member.eof else member.unconsumed_tail
    yield member.flush()


def _narrowed(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    if not first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
    decoded = codecs.iterdecode(chain([first], chunks), "utf-16", errors="replace")
    return (text.encode() for text in decoded)


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        # A node that dies leaves runs of NUL bytes in a file on a shared file system.
        text = rest + (chunk.translate(None, b"\0") if b"\0" in chunk else chunk)
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        if len(text) - end > 2 * _OVERLAP:
            yield text + CUT
            rest = CUT + text[-_OVERLAP:]
        else:
            yield text[:end]
            rest = text[end:]
    yield rest
