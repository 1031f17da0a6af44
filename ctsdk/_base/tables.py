"""Tables as people save them: any common separator, decimal commas, titles, blank rows, any letter case."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ctsdk._base.errors import CtsdkError, reading
from ctsdk._base.paths import PathLike, suffix

MAX_BYTES = 64 * 2**20
SEPARATORS = "\t;,| "
NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+([^{mark}\d]\d*)?") for mark in ".,"}
SPELLINGS: dict[str | None, tuple[str, ...]] = {"degrees": ("deg", "degree", "°", "º", "˚", "\ufffd")}
UNIT = re.compile(r"(?<=[\d.]) *([°º˚\ufffd]|deg|degrees?|rad|radians?|mm|cm)(?![^\s,;|\"])", re.IGNORECASE)
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?$)")  # not a spreadsheet's #DIV/0! or #N/A
SUMMARIES = ("total", "sum", "mean", "average")  # labels of the row that a spreadsheet adds below
# Numbers in brackets, as NumPy, PyTorch and Python print them: perhaps after comments, and within `array(..., dtype=)`.
PRINTED = re.compile(r"(?:\s*+#.*\n)*+[^\[\d]*+(\[[-+\d\s.,eEnaif\[\]]*\])(?:,[^\[\]]*|\))?\s*")

Row = tuple[int, list[str]]  # the line number and the cells


@dataclass(frozen=True)
class Table:
    """`header` is in lower case, with `_` between words and without units in brackets. It may be empty."""

    path: Path
    header: list[str]
    units: list[str]
    rows: list[Row]

    def column(self, name: str) -> list[str]:
        """The cells under a heading; empty strings if there is no such heading."""
        if self.header.count(name) > 1:
            raise CtsdkError(f"{self.path} has two columns named {name}. Remove one.")
        index = self.header.index(name) if name in self.header else math.inf
        return [cells[int(index)] if index < len(cells) else "" for _, cells in self.rows]

    def numbers(self, columns: Sequence[list[str]]) -> np.ndarray:
        """Columns of cells as (rows, columns) numbers, NaN where a cell is empty."""
        cells = [[_compact(cell) for cell in column] for column in columns]
        group = self._grouping_mark([cell for column in cells for cell in column])
        values = np.full((len(self.rows), len(columns)), np.nan)
        for index, column in enumerate(cells):
            for row, cell in enumerate(column):
                plain = cell.replace(group, "") if GROUPED[group].fullmatch(cell) else cell
                try:
                    if cell and (group in plain or not NUMERIC.fullmatch(plain)):
                        raise ValueError
                    values[row, index] = float(plain.replace(",", ".") or "nan")
                except ValueError:
                    raise CtsdkError(
                        f"{self.path}, line {self.rows[row][0]}: '{columns[index][row][:40]}' is not a number "
                        "written like the others. Correct it or remove the line."
                    ) from None
        return values

    def _grouping_mark(self, cells: list[str]) -> str:
        """Whichever of point and comma is not the table's decimal mark."""
        for cell in filter(NUMERIC.fullmatch, cells):
            last = max(".,", key=cell.rfind)
            if last in cell and (cell.count(last) > 1 or not GROUPED[last].fullmatch(cell)):
                return last if cell.count(last) > 1 else ".,".replace(last, "")
        if doubtful := next((cell for cell in cells if "," in cell and NUMERIC.fullmatch(cell)), None):
            raise CtsdkError(
                f"{self.path}: the comma in '{doubtful}' may mark decimals or thousands. "
                "Save the numbers with decimal points and without separators for thousands."
            )
        return ","


def _compact(cell: str) -> str:
    """Without the spaces and apostrophes that group thousands, and with a plain minus."""
    return re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}(\D|$))", "", cell).replace("\u2212", "-")


def _heading(cell: str) -> tuple[str, str]:
    name, unit = re.split(r"[(\[]|$", cell.lower(), maxsplit=1)
    return "_".join(re.findall(r"[^\W_]+", name)), unit.strip(" )]")


def _is_numbers(cells: list[str]) -> bool:
    return sum(bool(NUMERIC.fullmatch(UNIT.sub("", _compact(cell)))) for cell in cells) > sum(map(bool, cells)) / 2


def _split(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [(line, cells) for line, cells in rows if any(cells)]


def _printed_rows(path: Path, array: re.Match[str], flat: bool) -> list[Row]:
    """A row for each innermost pair of brackets, however its lines are wrapped; with `flat`, a list is a column."""
    if "..." in array[1]:
        raise CtsdkError(f"{path} holds an array that was printed with '...' for most values. Use numpy.savetxt.")
    rows: list[Row] = []
    line, seen = 1, 0
    for row in re.compile(r"\[([^\[\]]*)\]").finditer(array.string, *array.span(1)):
        line, seen = line + array.string.count("\n", seen, row.start()), row.start()
        if cells := row[1].replace(",", " ").split():
            rows.append((line, cells))
    return [(rows[0][0], [cell]) for cell in rows[0][1]] if flat and len(rows) == 1 else rows


def _is_remark(cells: list[str], header: list[str], names: Sequence[str], numeric: bool) -> bool:
    """Whether a row is no data. Below a header `#` is text, as in the label #12, except among numbers."""
    if cells[0].startswith("```"):  # around a table that was pasted from Markdown
        return True
    if not header or (numeric and header[0] in names):
        return bool(COMMENT.match(cells[0]))
    if not numeric:
        return False
    # The first column holds labels.
    filled = any(name in names and _is_numbers([cell]) for name, cell in zip(header, cells, strict=False))
    return cells[0].lower().rstrip(":") in SUMMARIES or (not filled and bool(re.match(r"#( \D|$)", cells[0])))


def read_text(path: Path, what: str) -> str:
    with reading(path, what):
        if path.stat().st_size > MAX_BYTES:
            raise CtsdkError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for {what}.")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise CtsdkError(f"{path} is not UTF-8 text. Save it as UTF-8, which spreadsheets call 'CSV UTF-8'.")
    return text


def read_table(
    path: PathLike, names: Sequence[str], aliases: Mapping[str, str] | None = None, numeric: bool = False
) -> Table:
    """The header is the row with most of `names`, or of their `aliases`; what stands above it is a title.

    `numeric` says that the columns `names` hold only numbers.
    """
    path = Path(path)
    with reading(path, "a text table"):
        text = read_text(path, "a text table")
        if numeric and (array := PRINTED.fullmatch(text)):
            return Table(path, [], [], _printed_rows(path, array, flat=len(names) == 1))
        text = UNIT.sub(r"\1", text) if numeric else text  # or the `deg` of `5 deg` would pass for a heading
        keys = {name.replace("_", ""): name for name in names} | dict(aliases or {})

        def named(cells: list[str]) -> int:
            return len({_heading(cell)[0].replace("_", "") for cell in cells} & keys.keys())

        def fit(separator: str) -> tuple[int, int, int]:
            rows = [cells for _, cells in _split(text[:65536], separator)[:100]]
            numbers = sum(len(cells) > 1 and _is_numbers(cells) for cells in rows)
            headings = max(map(named, rows), default=0)
            return (headings if headings > 1 else 0), numbers, headings  # one name may be a word of a title

        rows = _split(text, max(SEPARATORS, key=fit))
        if len(names) == 1 and any(len(cells) == named(cells) == 1 for _, cells in rows[:100]):
            rows = _split(text, "\t")  # under a lone heading, commas can only mark decimals
    top = max(range(len(rows[:100])), key=lambda i: named(rows[i][1]), default=None)
    headings: list[tuple[str, str]] = []
    if top is not None and named(rows[top][1]):
        headings, repeat = [_heading(cell) for cell in rows[top][1]], rows[top][1]
        rows = [row for row in rows[top + 1 :] if row[1] != repeat]
    header = [keys.get(name.replace("_", ""), name) for name, _ in headings]
    rows = [(line, cells) for line, cells in rows if not _is_remark(cells, header, names, numeric)]
    for line, cells in rows:
        if any("\ufffd" in cell for cell, name in zip(cells, header, strict=False) if name in names):
            raise CtsdkError(f"{path}, line {line}, is not UTF-8 text. Save it as 'CSV UTF-8'.")
        if header and any(cells[len(header) :]):
            raise CtsdkError(f"{path}, line {line}, has more cells than the header. Quote cells with separators.")
    return Table(path, header, [unit for _, unit in headings], rows)


def read_numbers(path: PathLike, names: Sequence[str], unit: str | None = None) -> np.ndarray:
    """The columns `names`, found by a header or else taken in order. A heading or cell may state only `unit`."""
    return numbers_in(read_table(path, names, numeric=True), names, unit)


def numbers_in(table: Table, names: Sequence[str], unit: str | None = None) -> np.ndarray:
    path, stated = table.path, set()
    if set(names) <= set(table.header):
        columns = [table.column(name) for name in names]
        stated = {table.units[table.header.index(name)] for name in names}
    elif any(name in table.header and table.header.index(name) != i for i, name in enumerate(names)):
        missing = ", ".join(name for name in names if name not in table.header)
        raise CtsdkError(f"{path} has no column {missing}. Its header must name {', '.join(names)}.")
    else:
        table, columns = _in_order(table, names)
    if unit:
        stated |= {typed[1].lower() for column in columns for cell in column if (typed := UNIT.search(cell))}
        if others := stated - {"", unit, *SPELLINGS.get(unit, ())}:
            raise CtsdkError(f"{path} gives values in '{min(others)}'. Convert them to {unit}.")
        columns = [[UNIT.sub("", cell) for cell in column] for column in columns]
    values = table.numbers(columns)
    if not len(values):
        raise CtsdkError(f"{path} holds no rows of numbers. Each row needs {', '.join(names)}.")
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise CtsdkError(f"{path}, line {table.rows[row][0]}: {names[column]} is empty or too large. Fill it in.")
    return values


def _in_order(table: Table, names: Sequence[str]) -> tuple[Table, list[list[str]]]:
    start = next((i for i, (_, cells) in enumerate(table.rows) if _is_numbers(cells)), len(table.rows))
    if not (rows := table.rows[start:]) and table.rows:
        line, cells = table.rows[-1]
        raise CtsdkError(
            f"{table.path} holds no rows of plain numbers: line {line} is '{' '.join(cells)[:60]}'. "
            f"Each row needs {', '.join(names)}, and nothing else."
        )
    # A row of text is a title, but one that starts like data and has its width is a damaged row of data.
    if start and len(above := table.rows[start - 1][1]) == len(names) and _is_numbers(above[:1]):
        rows = table.rows[start - 1 :]
    used = sorted({index for _, cells in rows for index, cell in enumerate(cells) if cell})
    if rows and len(used) != len(names):
        line, cells = next((row for row in rows if sum(map(bool, row[1])) != len(names)), rows[0])
        raise CtsdkError(
            f"{table.path}, line {line}, has {sum(map(bool, cells))} cells. Give exactly {len(names)} in each row, "
            f"or a header that names {', '.join(names)}."
        )
    columns = [[cells[index] if index < len(cells) else "" for _, cells in rows] for index in used]
    return Table(table.path, [], [], rows), columns


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if suffix(path) == ".tsv" else ",", lineterminator="\n")
        writer.writerows([inert(cell) for cell in row] for row in (header, *rows))
