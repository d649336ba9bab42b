"""The vehicles in SUMO's floating-car XML, in batches.

lxml checks every byte, with no callback per element. Once a block is known to be well formed and to have no
DTD, "<" can only open markup, so one pattern picks the few attributes that matter. That is faster than having
lxml hand over all of them.
"""

import io
import re
from collections.abc import Iterator
from html import unescape
from itertools import compress, count, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from lxml import etree

from fedvec.io.files import as_text, file_error
from fedvec.io.rows import Rows
from fedvec.io.tally import Tally

BLOCK_CHARS = 1 << 20
MAX_MARKUP_CHARS = 1 << 20
MAX_DEPTH = 100

_ATTRIBUTES = r"""(?:\s+[^\s=/>]+\s*=\s*(?:"[^"]*"|'[^']*'))*"""
_ATTRIBUTE = re.compile(r"""\s([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")
_ASIDE = r"!--.*?(?:-->|\Z)|!\[CDATA\[.*?(?:\]\]>|\Z)|\?.*?(?:\?>|\Z)"
_ASIDES = re.compile(rf"<(?:{_ASIDE})", re.DOTALL)
_TAGS = re.compile(
    r'<(?:vehicle id="([^"]*)" x="([^"]*)" y="([^"]*)"[^<]*'  # as SUMO writes it
    rf"|((?:vehicle|/?timestep)(?=[\s/>]){_ATTRIBUTES}\s*/?|{_ASIDE}))",
    re.DOTALL | re.ASCII,
)
_MEMBERS = re.compile(rf"<(timestep|vehicle|person|container)(?=[\s/>])({_ATTRIBUTES})")


def is_xml(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


def xml_rows(path: Path, stream: io.BufferedReader, tally: Tally | None = None) -> Iterator[Rows]:
    """Batches with the columns time, id, x and y."""
    time = None
    root = None
    last_tag = ""
    with as_text(path, stream) as text:
        for block, line in _checked_blocks(path, text):
            if root is None:
                root = re.search(r"<([^\s/>]+)", _ASIDES.sub("", block))
                if root and root[1] != "fcd-export":
                    cause = (
                        f"holds <{root[1][:40]}>, not the <fcd-export> that `sumo --fcd-output FILE` writes"
                    )
                    raise file_error(path, cause)
            rows, time = _vehicles(path, block, line, time)
            if tally:
                last_tag = _count_others(block, last_tag, tally)
            yield rows
    if tally:
        tally.counts["empty_steps"] += last_tag == "timestep"


def _count_others(block: str, last_tag: str, tally: Tally) -> str:
    """Note the persons, containers and empty steps. Gives the block's last tag, for the next one."""
    for tag, attributes in _MEMBERS.findall(_ASIDES.sub("", block)):
        if tag == "timestep":
            tally.counts["empty_steps"] += last_tag == tag
        elif tag != "vehicle":
            tally.add_others(tag, [_attributes(attributes).get("id", "")])
        last_tag = tag
    return last_tag


def _vehicles(path: Path, block: str, line: int, time: str | None) -> tuple[Rows, str | None]:
    """The block's vehicles, and the time of the step that is still open at its end."""
    parts = _TAGS.split(block)
    names, x, y, others = (parts[group :: _TAGS.groups + 1] for group in (1, 2, 3, 4))
    if "&" in block:
        names, x, y = ([value and unescape(value) for value in values] for values in (names, x, y))
    times = [time]
    is_vehicle = np.ones(len(names), np.bool_)
    changes_time = np.zeros(len(names), np.bool_)
    for i in compress(count(), others):
        tag = others[i]
        attributes = _attributes(tag) if tag.startswith("vehicle") else {}
        names[i], x[i], y[i] = (attributes.get(name, "") for name in ("id", "x", "y"))
        if tag.startswith("vehicle"):
            continue
        is_vehicle[i] = False
        if tag.startswith(("timestep", "/timestep")):
            changes_time[i] = True
            times.append(None if "/" in (tag[0], tag[-1]) else _attributes(tag).get("time"))

    def place(row: int) -> str:
        lines_before = block.count("\n", 0, next(islice(_TAGS.finditer(block), row, None)).start())
        return f"line {line + lines_before}"

    cells = {name: _column(values) for name, values in (("id", names), ("x", x), ("y", y))}
    cells["time"] = pa.array(times, pa.string()).take(changes_time.cumsum())
    return Rows(path, cells, place).keep(is_vehicle), times[-1]


def _column(values: list[str]) -> pa.Array:
    """Faster than converting each string. XML cannot hold a NUL."""
    return pc.split_pattern(pa.array(["\0".join(values)]), "\0").values[: len(values)]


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
    parser = etree.XMLParser(
        target=_NoDoctype(path), encoding="utf-8", resolve_entities=False, no_network=True
    )
    pending, line, depth = "", 1, 0
    try:
        while chunk := text.read(BLOCK_CHARS):
            parser.feed(chunk.encode())
            pending += chunk
            end = _last_markup(pending)
            block, pending = pending[:end], pending[end:]
            depth = _depth_after(path, block, depth)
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


def _depth_after(path: Path, block: str, depth: int) -> int:
    """How many elements are open. libxml2 bounds that itself only when it is not fed in pieces."""
    tags = _ASIDES.sub("", block) if "!" in block or "?" in block else block
    data = np.frombuffer(f" {tags} ".encode(), np.uint8)
    at = np.flatnonzero((data == ord("<")) | (data == ord("/")))
    change = np.select(
        [data[at] == ord("<"), data[at - 1] == ord("<"), data[at + 1] == ord(">")], [1, -2, -1]
    )
    if depth + change.cumsum().max(initial=0) > MAX_DEPTH + 1:  # an end tag's "<" counts until its "/"
        raise file_error(path, f"elements are nested past the depth limit of {MAX_DEPTH}")
    return max(depth + int(change.sum()), 0)


def _last_markup(text: str) -> int:
    """Where the last tag, comment or the like starts: the next chunk may hold the rest of it."""
    last = max(text.rfind("<"), 0)
    if "!" in text or "?" in text:
        for aside in _ASIDES.finditer(text):
            if aside.end() > last:
                return aside.start()
    return last
