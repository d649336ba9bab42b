"""Tables as Markdown, LaTeX and CSV. In each, a user's name stays text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence

from fedvec.runs.tables import Table

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"±": r"$\pm$", "∞": r"$\infty$", "ε": r"$\varepsilon$", "δ": r"$\delta$", "≤": r"$\le$"}
)


def markdown(tables: Sequence[Table]) -> bytes:
    blocks = []
    for table in tables:
        head, *rows = (f"| {' | '.join(map(_markdown, row))} |" for row in [table.columns, *table.rows])
        grid = "\n".join([head, "|---|" + "--:|" * (len(table.columns) - 1), *rows])
        blocks += [f"### {_markdown(table.title)}", grid, *map(_markdown, table.notes)]
    return ("\n\n".join(blocks) + "\n").encode()


def latex(tables: Sequence[Table]) -> bytes:
    lines = [r"% Needs \usepackage{booktabs}"]
    for table in tables:
        head, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in [table.columns, *table.rows])
        lines += [
            r"\begin{table*}\centering\footnotesize",
            rf"\caption{{{_latex(' '.join([f'{table.title}.', *table.notes]))}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.columns) - 1)}}}",
            *(r"\toprule", head, r"\midrule", *rows, r"\bottomrule"),
            *(r"\end{tabular}", r"\end{table*}", ""),
        ]
    return "\n".join(lines).encode()


def spreadsheet(columns: Sequence[str], rows: Iterable[Sequence[str | float]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv, row) for row in [columns, *rows])
    return text.getvalue().encode()


def _markdown(text: str) -> str:
    """An underscore inside a word means nothing in Markdown, and stays readable."""
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _latex(text: str) -> str:
    return re.sub(r"(^|(?<=\())-(?=\d)", "$-$", text.translate(_LATEX))


def _csv(cell: str | float) -> str:
    if isinstance(cell, float):
        return "" if math.isnan(cell) else f"{cell:.12g}"
    text = str(cell)
    formula = text.startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-\d[\d.]*(e[-+]\d+)?", text)
    return f"'{text}" if formula else text
