"""The tags of an XML file, in batches.

lxml checks every byte, with no callback per element. In a well-formed document with no DTD, "<" can only open
markup, so small kernels find the tags and copy out the few attributes that matter. That is several times
faster than having lxml hand over all of them.
"""

import io
import re
from collections.abc import Iterator
from html import unescape
from pathlib import Path

import numpy as np
import pyarrow as pa
from lxml import etree

from fedvec.arrays import Bools, Ints
from fedvec.io.files import count_lines, file_error, text_chunks
from fedvec.kernel import in_place_kernel, kernel

BLOCK_BYTES = 1 << 20
MAX_MARKUP_CHARS = 1 << 20
MAX_DEPTH = 100
NO_DOCTYPE = "has a DOCTYPE; DTDs and entities are refused, and SUMO writes none"

_ASIDES = re.compile(rb"<(?:!--.*?(?:-->|\Z)|!\[CDATA\[.*?(?:\]\]>|\Z)|\?.*?(?:\?>|\Z))", re.DOTALL)
"""Comments, CDATA sections and processing instructions, in which "<" opens nothing."""
_OPEN, _CLOSE, _SLASH, _EQUALS, _QUOTE, _APOSTROPHE, _SPACE = b"<>/=\"' "


class Tags:
    """The start and end tags in a stretch of a document, numbered from 0."""

    def __init__(self, text: Ints, line: int) -> None:
        """From bytes with no asides, whose first line has that number."""
        self._text, self._line = text, line
        self._starts, self._ends = _find_tags(self._text)
        self.closing: Bools = self._text.take(self._starts + 1, mode="clip") == _SLASH
        self.opening: Bools = ~self.closing & (self._text[self._ends - 1] != _SLASH)
        """A tag that ends in "/>" is neither."""

    def __len__(self) -> int:
        return len(self._starts)

    def place(self, tag: int) -> str:
        return f"line {self._line + count_lines(self._text[: self._starts[tag]])}"

    def name(self, tag: int) -> str:
        inside = bytes(self._text[self._starts[tag] + 1 : self._ends[tag]]).decode(errors="replace")
        return re.split(r"[\s/]", inside)[0]

    def named(self, name: str) -> Bools:
        """Which tags have that name. An end tag's starts with "/"."""
        return _are_named(self._text, self._starts, _codes(name.encode()))

    def attribute(self, which: Ints, name: str) -> pa.Array:
        """Its value in each of these tags, or "" where it is missing."""
        offsets, data = _values(self._text, self._starts[which], self._ends[which], _codes(name.encode()))
        values = pa.StringArray.from_buffers(len(which), pa.py_buffer(offsets), pa.py_buffer(data))
        if (data == ord("&")).any():
            return pa.array(map(unescape, values.to_pylist()), pa.string())
        return values


def read_tags(path: Path, stream: io.BufferedReader) -> Iterator[Tags]:
    depth = 0
    for block, line in _checked_blocks(path, stream):
        tags = Tags(block, line)
        depths = depth + np.cumsum(tags.opening.astype(int) - tags.closing)
        if (too_deep := depths + ~tags.opening > MAX_DEPTH).any():  # libxml2 has no limit when fed in pieces
            cause = f"elements are nested past the depth limit of {MAX_DEPTH}"
            raise file_error(path, cause, tags.place(int(too_deep.argmax())))
        if len(tags):
            depth = depths[-1]
            yield tags


def _codes(text: bytes) -> Ints:
    return np.frombuffer(text, np.uint8)


@kernel
def _find_tags(text: Ints) -> tuple[Ints, Ints]:
    """Where each tag's "<" and ">" are. Values and text may hold a ">" too."""
    starts, ends = np.empty(len(text), np.int32), np.empty(len(text), np.int32)
    count, at = 0, _next(text, 0, _OPEN)
    while at < len(text):
        starts[count] = at
        while at < len(text):
            byte = text[np.uintp(at)]
            if byte == _CLOSE:
                break
            if _is_quote(byte):
                at = _next(text, at + 1, byte)
            at += 1
        ends[count] = min(at, len(text) - 1)
        count, at = count + 1, _next(text, at, _OPEN)
    return starts[:count], ends[:count]


@kernel
def _are_named(text: Ints, starts: Ints, name: Ints) -> Bools:
    found = np.empty(len(starts), np.bool_)
    for tag, start in enumerate(starts):
        found[tag] = _is_word(text, start + 1, name)
    return found


@kernel
def _values(text: Ints, starts: Ints, ends: Ints, name: Ints) -> tuple[Ints, Ints]:
    """One attribute of each tag, as the offsets and the bytes of an Arrow array. The tags must differ."""
    offsets, data = np.zeros(len(starts) + 1, np.int32), np.empty(len(text), np.uint8)
    size = 0
    for tag in range(len(starts)):
        at, wanted = int(starts[tag]), False
        while at < ends[tag]:
            byte = text[np.uintp(at)]
            if byte <= _SPACE:
                wanted = wanted or _is_word(text, at + 1, name)
            elif _is_quote(byte):
                start, at = at + 1, _next(text, at + 1, byte)
                if wanted:
                    for place in range(start, at):
                        data[np.uintp(size)] = text[np.uintp(place)]
                        size += 1
                    break
            at += 1
        offsets[tag + 1] = size
    return offsets, data[:size]


@in_place_kernel
def _next(text: Ints, at: int, byte: int) -> int:
    """Where the byte is next, or a place past the end. An unsigned index needs no test of its sign."""
    while at < len(text) and text[np.uintp(at)] != byte:
        at += 1
    return at


@in_place_kernel
def _is_quote(byte: int) -> bool:
    return (byte == _QUOTE) | (byte == _APOSTROPHE)


@in_place_kernel
def _is_word(text: Ints, at: int, word: Ints) -> bool:
    if at + len(word) >= len(text):
        return False
    for offset in range(len(word)):
        if text[np.uintp(at + offset)] != word[offset]:
            return False
    after = text[at + len(word)]
    return after <= _SPACE or after in (_SLASH, _CLOSE, _EQUALS)


class _NoDoctype:
    """An lxml parser target that builds nothing and stops before any entity is declared."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def doctype(self, *_: str | None) -> None:
        raise file_error(self._path, NO_DOCTYPE)

    def close(self) -> None:
        """lxml calls this at the end, and after an error."""


def _checked_blocks(path: Path, stream: io.BufferedReader) -> Iterator[tuple[Ints, int]]:
    """Well-formed stretches of the document that split no markup, each with the number of its first line."""
    parser = etree.XMLParser(
        target=_NoDoctype(path), encoding="utf-8", resolve_entities=False, no_network=True
    )
    pending, line = b"", 1
    try:
        for chunk in text_chunks(path, stream, BLOCK_BYTES):
            parser.feed(chunk)
            block, pending = _cut(pending + chunk)
            yield block, line
            line += count_lines(block)
            if len(pending.decode()) > MAX_MARKUP_CHARS:
                cause = f"a tag, comment or text is longer than the limit of {MAX_MARKUP_CHARS:,} characters"
                raise file_error(path, cause, f"line {line}")
    except etree.XMLSyntaxError as error:
        raise file_error(path, f"is not well-formed XML ({error.msg})", f"line {error.lineno}") from None
    try:
        parser.close()
    except etree.XMLSyntaxError as error:
        cause = "the XML is cut off; was SUMO still writing, or stopped early?"
        raise file_error(path, cause, f"line {error.lineno}") from None
    yield _without_asides(pending), line


def _cut(text: bytes) -> tuple[Ints, bytes]:
    """In two where the last tag or aside starts: the next chunk may hold the rest of it."""
    last = max(text.rfind(b"<"), 0)
    if b"!" not in text and b"?" not in text:
        return _codes(text)[:last], text[last:]
    last = next((aside.start() for aside in _ASIDES.finditer(text) if aside.end() > last), last)
    return _without_asides(text[:last]), text[last:]


def _without_asides(text: bytes) -> Ints:
    """Their line breaks stay."""
    return _codes(_ASIDES.sub(lambda aside: b"\n" * aside[0].count(b"\n"), text))
