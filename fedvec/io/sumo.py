"""Runs a SUMO scenario for its floating-car data. SUMO writes beside its inputs, so it gets copies."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lxml import etree

from fedvec.io.files import file_error
from fedvec.io.xml_tags import NO_DOCTYPE

MAX_CONFIG_BYTES = 1 << 20

_ROOT = re.compile(rb"\s*<(sumoC|c)onfiguration[\s>/]")
_PROLOGUE = re.compile(rb"\A\xef\xbb\xbf|<\?.*?\?>|<!--.*?(-->|\Z)", re.DOTALL)
_INCLUDE = re.compile(rb"""<include\s+href\s*=\s*["']([^"']+)""")
_WRITES = re.compile(r"(.*[-.])?(output|log|dump)(-prefix|-suffix|\.format)?|save-.*|remote-port")
"""Options that would write outside the copy, rename our output or wait for a TraCI client."""


def is_scenario(path: Path, head: bytes) -> bool:
    return path.suffix.lower() == ".sumocfg" or bool(_ROOT.match(_PROLOGUE.sub(b"", head)))


@contextmanager
def simulated(path: Path) -> Iterator[Path]:
    """An FCD file of the scenario's whole run, which lasts as long as the block."""
    config, program = _read_config(path), _find_sumo(path)
    with tempfile.TemporaryDirectory(prefix="fedvec-sumo-") as folder:
        copy, fcd = _copy_scenario(path, config, Path(folder, "scenario")), Path(folder, "fcd.xml.gz")
        options = ["--fcd-output", str(fcd), "--no-step-log", "true", "--xml-validation", "never"]
        done = subprocess.run(
            [program, "-c", str(copy), *options],
            cwd=copy.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        if done.returncode or not fcd.exists():
            lines = done.stderr.replace(str(Path(folder, "scenario")), "").splitlines() or ["no message"]
            said = next((line for line in lines if line.startswith("Error")), lines[-1])
            raise file_error(path, f"SUMO ended with status {done.returncode} and no trace: {said[:300]}")
        yield fcd


def _find_sumo(path: Path) -> str:
    home = [os.path.join(os.environ["SUMO_HOME"], "bin")] if "SUMO_HOME" in os.environ else []
    folders = [*os.get_exec_path(), sysconfig.get_path("scripts"), *home]
    if program := shutil.which("sumo", path=os.pathsep.join(folders)):
        return os.path.abspath(program)
    cause = (
        "a scenario needs SUMO: pip install 'fedvec[sumo]', or give the file that `sumo --fcd-output` writes"
    )
    raise file_error(path, cause)


def _read_config(path: Path) -> etree._Element:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise file_error(path, f"is over the limit of {MAX_CONFIG_BYTES:,} bytes for a SUMO configuration")
    try:
        root = etree.fromstring(path.read_bytes(), etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError as error:
        raise file_error(path, f"is not well-formed XML ({error.msg})", f"line {error.lineno}") from None
    if root.getroottree().docinfo.doctype:
        raise file_error(path, NO_DOCTYPE)
    return root


def _copy_scenario(path: Path, config: etree._Element, root: Path) -> Path:
    """Copy the files that the configuration names, and write one that names the copies."""
    for option in list(config.iter(etree.Element)):
        if (key := next((key for key in ("value", "v") if key in option.attrib), None)) is None:
            continue
        files = [path.parent / name.strip() for name in option.get(key).split(",")]
        if _WRITES.fullmatch(option.tag):
            option.getparent().remove(option)
        elif any(map(os.path.isfile, files)):
            option.set(key, ",".join(str(_copy_input(file, root)) for file in files))
    copy = _copy_input(path, root)
    copy.write_bytes(etree.tostring(config, encoding="utf-8", xml_declaration=True))
    return copy


def _copy_input(file: Path, root: Path) -> Path:
    """To the same path below `root`, with the files that it includes and the folders that it may write to."""
    file = Path(os.path.abspath(file))
    copy = root / file.relative_to(file.anchor)
    if os.path.isfile(file) and not copy.exists():
        for folder in file.parent, *filter(os.path.isdir, file.parent.iterdir()):
            (root / folder.relative_to(file.anchor)).mkdir(parents=True, exist_ok=True)
        with shutil.copyfile(file, copy).open("rb") as lines:
            included = [name for line in lines for name in _INCLUDE.findall(line)]
        for name in included:
            _copy_input(file.parent / os.fsdecode(name), root)
    return copy
