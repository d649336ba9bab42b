from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedvec.errors import InputError
from fedvec.io import fcd_xml, xml_tags
from fedvec.io.files import open_bytes
from fedvec.io.traces import read_trace

GHOST = '<vehicle id="ghost" x="1" y="1"/></timestep>'
PIECES = [
    '<vehicle id="a" x="1.5" y="2" lane="l"/>',
    '<vehicle id="a&amp;amp;b&#233;" x="&#51;" y="4"></vehicle>',
    "<vehicle\n y = '5' type='x=\"9\" />' x='6'\tid='é>&lt;' />",
    '<vehicle id="車" x="7" y="8"><param key="x" value="0"/></vehicle>',
    '<vehicles id="no" x="0" y="0"/>',
    '<person id="p" x="0" y="0" vehicle="a"/>',
    f"<!-- {GHOST} <? -->",
    f"<![CDATA[ {GHOST} <!-- ]]>",
    f"<?note {GHOST} ?>",
    "\n  ",
]


def cells(path):
    with open_bytes(path) as stream:
        return [
            row
            for rows in fcd_xml.xml_rows(path, stream)
            for row in zip(*(rows.cells[name].to_pylist() for name in ("time", "id", "x", "y")), strict=True)
        ]


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=5), max_size=3), st.integers(1, 200))
def test_agrees_with_a_full_parser_wherever_blocks_end(save, steps, block_bytes):
    body = "".join(f"<timestep time='{i}'>{''.join(step)}</timestep >" for i, step in enumerate(steps))
    text = f'<?xml version="1.0"?>\n<!-- <configuration/> -->\n<fcd-export>{body}</fcd-export>\n<!-- end -->'
    expected = [
        (step.get("time"), *map(vehicle.get, ("id", "x", "y")))
        for step in ElementTree.fromstring(text)
        for vehicle in step.findall("vehicle")
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(xml_tags, "BLOCK_BYTES", block_bytes)
        assert cells(save(text)) == expected


def test_lines_are_counted_across_blocks(save):
    good = '<vehicle id="a" x="1" y="2"/>\r\n<!-- -->\r\n' * 40_000
    text = (
        f'\ufeff<fcd-export>\r\n<timestep time="0">\r\n{good}<vehicle id="a" y="2"/></timestep></fcd-export>'
    )
    with pytest.raises(InputError, match="line 80003: x is missing"):
        read_trace(save(text))


@pytest.mark.parametrize("level", ["<a>", '<a b="/>">', "<a>/>", "<a><b/><!-- </a> -->"])
def test_nesting_is_counted_exactly(save, level):
    def nested(depth):
        inner = f"{level * (depth - 2)}<a/>{'</a>' * (depth - 2)}"
        return save(f"<fcd-export>{inner}</fcd-export>")

    assert cells(nested(100)) == []
    with pytest.raises(InputError, match="line 1: elements are nested past"):
        cells(nested(101))


BOMB = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(10))
REFUSED = {
    "bomb": (f'<!DOCTYPE fcd-export [<!ENTITY e0 "ha">{BOMB}]><fcd-export a="&e10;"/>', "DOCTYPE"),
    "external": (
        '<!DOCTYPE fcd-export [<!ENTITY e SYSTEM "absent.txt">]><fcd-export>&e;</fcd-export>',
        "DOCTYPE",
    ),
    "undeclared": ("<fcd-export>&e;</fcd-export>", "not well-formed"),
    "network": ("<net><edge/></net>", "holds <net>"),
    "mismatched": ("<fcd-export>\n<timestep time='0'>\n</fcd-export>", "line 3: is not well-formed"),
    "two documents": ("<fcd-export/>\n<fcd-export/>", "line 2: is not well-formed"),
    "no step": (
        "<fcd-export><timestep time='0'/>\n<vehicle id='a' x='1' y='1'/></fcd-export>",
        "2: time is missing",
    ),
    "deep": ("<fcd-export>" + "<a>" * 5000 + "</a>" * 5000 + "</fcd-export>", "depth"),
    "long": ("<fcd-export><!--" + "x" * 3_000_000, "longer than the limit"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(save, case):
    text, cause = REFUSED[case]
    with pytest.raises(InputError, match=cause):
        read_trace(save(text))
