"""The vehicles in SUMO's floating-car XML, in batches.

lxml checks every byte, with no callback per element. Once a block is known to be well formed and to have no
DTD, "<" can only open markup, so one pattern picks the few attributes that matter. That is faster than having
lxml hand over all of them.
"""

import io
import re
from collections.abc import Iterator
from html import unescape
from itertools import islice
from pathlib import Path

import pyarrow as pa
from lxml import etree

from fedvec.io.files import as_text, file_error
from fedvec.io.rows import Rows

BLOCK_CHARS = 1 << 20
MAX_MARKUP_CHARS = 1 << 20

_ATTRIBUTES = r"""(?:\s+[^\s=/>]+\s*=\s*(?:"[^"]*"|'[^']*'))*"""
_ATTRIBUTE = re.compile(r"""\s([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")
_ASIDE = r"!--.*?(?:-->|\Z)|!\[CDATA\[.*?(?:\]\]>|\Z)|\?.*?(?:\?>|\Z)"
_ASIDES = re.compile(rf"<(?:{_ASIDE})", re.DOTALL)
_TAGS = re.compile(
    r'<(?:vehicle id="([^"&]*)" x="([^"&]*)" y="([^"&]*)"'  # as SUMO writes it
    rf"|((?:vehicle|/?timestep)(?=[\s/>]){_ATTRIBUTES}\s*/?)|({_ASIDE}))",
    re.DOTALL | re.ASCII,
)


def is_xml(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


def xml_rows(path: Path, stream: io.BufferedReader) -> Iterator[Rows]:
    """Batches with the columns time, id, x and y."""
    time = None
    root = None
    for block, line in _checked_blocks(path, as_text(path, stream)):
        if root is None:
            root = re.search(r"<([^\s/>]+)", _ASIDES.sub("", block))
            if root and root[1] != "fcd-export":
                cause = f"holds <{root[1][:40]}>, not the <fcd-export> that `sumo --fcd-output FILE` writes"
                raise file_error(path, cause)
        rows, time = _vehicles(path, block, line, time)
        yield rows


def _vehicles(path: Path, block: str, line: int, time: str | None) -> tuple[Rows, str | None]:
    """The block's vehicles, and the time of the step that is still open at its end."""
    cells: list[str | None] = []
    for name, x, y, tag, aside in _TAGS.findall(block):
        if aside:
            continue
        if not tag:
            cells += time, name, x, y
        elif tag.startswith("vehicle"):
            attributes = _attributes(tag)
            cells += time, attributes.get("id"), attributes.get("x"), attributes.get("y")
        else:
            time = None if "/" in (tag[0], tag[-1]) else _attributes(tag).get("time")

    def place(row: int) -> str:
        vehicles = (match for match in _TAGS.finditer(block) if match[0].startswith("<vehicle"))
        lines_before = block.count("\n", 0, next(islice(vehicles, row, None)).start())
        return f"line {line + lines_before}"

    columns = {name: pa.array(cells[i::4], pa.string()) for i, name in enumerate(("time", "id", "x", "y"))}
    return Rows(path, columns, place), time


def _attributes(tag: str) -> dict[str, str]:
    return {name: unescape(quoted[1:-1]) for name, quoted in _ATTRIBUTE.findall(tag)}


class _NoDoctype:
    """An lxml parser target that builds nothing and stops before any entity is declared."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def doctype(self, *_: str | None) -> None:
        raise file_error(self._path, "has a DOCTYPE; DTDs and entities are refused, and SUMO writes none")

    def close(self) -> None:
        """lxml calls this at the end, and after an error."""


def _checked_blocks(path: Path, text: io.TextIOWrapper) -> Iterator[tuple[str, int]]:
    """Well-formed stretches of the document that split no markup, each with the number of its first line."""
    parser = etree.XMLParser(target=_NoDoctype(path), resolve_entities=False, no_network=True)
    pending, line = "", 1
    try:
        while chunk := text.read(BLOCK_CHARS):
            parser.feed(chunk)
            pending += chunk
            end = _last_markup(pending)
            block, pending = pending[:end], pending[end:]
            yield block, line
            line += block.count("\n")
            if len(pending) > MAX_MARKUP_CHARS:
                cause = f"a tag, comment or text is longer than the limit of {MAX_MARKUP_CHARS:,} characters"
                raise file_error(path, cause, f"line {line}")
    except etree.XMLSyntaxError as error:
        raise file_error(path, f"is not well-formed XML ({error.msg})", f"line {error.lineno}") from None
    try:
        parser.close()
    except etree.XMLSyntaxError as error:
        cause = "the XML is cut off; was SUMO still writing, or stopped early?"
        raise file_error(path, cause, f"line {error.lineno}") from None
    yield pending, line


def _last_markup(text: str) -> int:
    """Where the last tag, comment or the like starts: the next chunk may hold the rest of it."""
    last = max(text.rfind("<"), 0)
    if "!" in text or "?" in text:
        for aside in _ASIDES.finditer(text):
            if aside.end() > last:
                return aside.start()
    return last
