import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedvec.errors import InputError
from fedvec.io import files, table_csv
from fedvec.io.columns import Columns
from fedvec.io.table import table_rows

COLUMNS = Columns({"name": ("name",), "x": ("x",)})


def read(path):
    found = []
    for rows in table_rows(path, COLUMNS):
        rows = rows.keep(rows.filled("name"))
        found += zip(rows.text("name").to_pylist(), rows.numbers("x"), strict=True)
    return found


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    separator=st.sampled_from([",", ";", "\t", "|", ", ", " ; ", "  "]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from([[], ["Each name and x here", ""], ["sep=;"], ['# 5" tall']]),
    header=st.sampled_from([("name", "x", "z"), ("NAME", "X(m)", "z")]),
    filler=st.sampled_from([[], [""], ["  "], ["# note"]]),
    flags=st.tuples(*[st.booleans()] * 5),
)
def test_any_way_of_saving_gives_the_same_rows(save, separator, end, title, header, filler, flags):
    bom, quoted, comma, trailing, last_end = flags
    table = [header, ("é", "-1.5", "1"), ("b", "2e3", "2"), ("c", "1234.25", "3")]
    quoted = (quoted or (comma and "," in separator)) and separator != " ; "
    lines = []
    for row in table:
        cells = [cell.replace(".", ",") if comma else cell for cell in row]
        cells = [f'"{cell}"' if quoted else cell for cell in cells]
        lines += [separator.join(cells + [""] * trailing), *filler]
    text = "\ufeff" * bom + end.join(title + lines) + end * last_end
    assert read(save(text)) == [("é", -1.5), ("b", 2000), ("c", 1234.25)]


def test_a_quoted_line_break_and_an_old_code_page_in_another_column(save):
    assert read(save('name,note,x\na,"Straße,\nNord",1\nb,,2\n'.encode("cp1252"))) == [("a", 1), ("b", 2)]


def test_a_comma_before_three_digits_is_a_decimal_mark_between_semicolons(save):
    assert read(save("name;x\na;1,250\n")) == [("a", 1.25)]


def test_lines_are_counted_across_blocks(save):
    good = "a,1,some other text\n" * 60_000
    with pytest.raises(InputError, match="line 120004: x is 'far'"):
        read(save(f"title\nname,x,z\n{good}\n{good}b,far,\n"))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([b"a", b"\r", b"\n", b"\xef\xbb\xbf", b"\xc3", b"\xa9"])), st.integers(1, 5))
def test_chunks_hold_what_python_decodes(save, pieces, size):
    path = save(b"".join([*pieces, b"z"]))
    with files.open_bytes(path) as stream:
        text = "".join(chunk.decode() for chunk in files.text_chunks(path, stream, size))
    assert text == path.read_text("utf-8-sig", "backslashreplace")


def test_a_line_is_measured_in_characters(save):
    name = "車" * (table_csv.MAX_LINE_CHARS - 10)
    assert read(save(f"name,x\n{name},1\nb,2\n")) == [(name, 1), ("b", 2)]


REFUSED = {
    "empty": (b"", "empty"),
    "blank": (b"\xef\xbb\xbf\r\n \r\n", "empty"),
    "empty gzip": (gzip.compress(b""), "empty"),
    "bad checksum": (gzip.compress(b"name,x\n")[:-8] + bytes(8), "gzip data is damaged"),
    "binary": (b"PK\x03\x04\x00\x00", "neither UTF-8 text nor Parquet"),
    "UTF-16": ("name,x\n".encode("utf-16"), "save it as UTF-8"),
    "no column": ("title\nname,y\n", "line 2: no column named x in 'name y'"),
    "column twice": ("name,x,X\n", "two columns"),
    "short row": ("name,x,z\na,1,2\nb,1", "line 3: has 2 fields"),
    "long row": ("name,x\na,1,5\n", "line 2: has 3 fields"),
    "short value": ("name,x\na,1.25\nb,2.50\nc,3.00\nd,4.7", "line 5: .*cut off"),
    "open quote": ('name,x,z\na,1,"b\nc,2,d\n', "line 2: .*quoted"),
    "thousands": ('name,x\na,5\nb,"1,250"\n', "line 3: .*decimals or thousands"),
    "two marks": ("name;x\na;1.5\nb;2,5\n", "line 3: x is '2,5'"),
    "totals": ("name,x\na,1\nb,2\nTotal,3\n", "line 4: .*totals"),
    "long line": ("name,x\na,1\n" + "b" * 3_000_000, "line 3: is longer than the limit"),
    "endless line": ("name,x\na,1\n" + "b" * 9_000_000 + ",1\n", "line 3: is longer than the limit"),
    "wide": ("name,x" + ",z" * 2000, "limit of 1,000 columns"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(save, case):
    content, cause = REFUSED[case]
    with pytest.raises(InputError, match=rf"input\.dat.*{cause}"):
        read(save(content))


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(InputError, match="directory"):
        read(tmp_path)
    with pytest.raises(InputError, match=r"absent\.csv: no such file"):
        read(tmp_path / "absent.csv")


def test_a_gzip_bomb_is_refused(save, monkeypatch):
    monkeypatch.setattr(files, "EXPANSION_FREE_BYTES", 1000)
    with pytest.raises(InputError, match="300 times its size"):
        read(save(gzip.compress(b"name,x\n" + b"a,1\n" * 500_000)))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"name": ["a"], "y": [1.0]}, "no column named x"),
        ({"name": ["a"], "x": [[1.0]]}, "not numbers or text"),
        ({"name": ["a"], "x": pa.array([1], pa.duration("ms"))}, "not numbers or text"),
        ({"name": ["a", "b"], "x": [1.0, None]}, "row 2: x is missing"),
    ],
)
def test_parquet_refusals(tmp_path, columns, cause):
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "t.parquet")


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()], ids=str)
def test_parquet_text_encodings(tmp_path, encoding, kind):
    def read_back(*names):
        table = pa.table({"name": pa.array(names, kind), "x": [1, 2]})
        pq.write_table(table, tmp_path / "t", use_dictionary=False, column_encoding={"name": encoding})
        return read(tmp_path / "t")

    assert read_back("a", "b" * 1000) == [("a", 1), ("b" * 1000, 2)]
    with pytest.raises(InputError, match="column name is over the limit of 1,000 bytes"):
        read_back("a", "b" * 1001)
