"""Generating chests for a table of cases."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

from ctsdk._base.errors import CtsdkError, note_input, warn
from ctsdk._base.paths import PathLike, suffix
from ctsdk._base.progress import track
from ctsdk._base.tables import Table, read_table, write_table
from ctsdk.chest.checking import LEAST_FIT
from ctsdk.chest.framing import frame
from ctsdk.chest.generating import check_samples, start_generating
from ctsdk.chest.measurements import ABSOLUTE, RELATIVE
from ctsdk.chest.result import NOTICE, GeneratedChest, spread_path
from ctsdk.chest.stated import RadiographSettings, read_stated
from ctsdk.interfaces.generator import Generator
from ctsdk.interfaces.registry import Settings
from ctsdk.io.files import extensions, save
from ctsdk.io.guard import claim, guarded
from ctsdk.io.outputs import default_output, staged
from ctsdk.io.stores.store import create_store

COLUMNS = ("case", "pa", "lateral", "pixel_size")
# Headings that users write for the same thing. Ignoring one would silently drop a view or the scale.
ALIASES = {
    "pa": ("frontal", "ap", "pa_path", "pa_file"),
    "lateral": ("lat", "lateral_path", "lateral_file"),
    "pixel_size": ("pixel_size_mm", "pixel_spacing", "spacing"),
}
NO_VALUE = ("", "-", "na", "n/a", "nan", "none", "null")


class GeneratedCases(TypedDict):
    """What `generate_cases` did."""

    notice: str
    table: str
    """The CSV file of the measurements."""
    generated: int
    check: int
    """Of those generated, how many have the status "check"."""
    failed: int
    rows: list[dict[str, Any]]
    """For each case its `status`, and its measurements, fit and warnings or its `error`."""


@dataclass(frozen=True)
class _Row:
    line: int
    case: str
    files: dict[str, Path]  # by view
    pixel_size: float | None
    problem: str


def _read_cases(path: Path, pixel_size: float | None) -> list[_Row]:
    read = read_table(path, [*COLUMNS, *(alias for aliases in ALIASES.values() for alias in aliases)])
    names = {alias: name for name, aliases in ALIASES.items() if name not in read.header for alias in aliases}
    table = Table(path, [names.get(name, name) for name in read.header], read.units, read.rows)
    if "pa" not in table.header or not table.rows:
        raise CtsdkError(f"{path} needs a header with the column pa, and a row for each case under it.")
    if "pixel_size" in table.header and (unit := table.units[table.header.index("pixel_size")]) not in ("", "mm"):
        raise CtsdkError(f"{path} gives pixel sizes in '{unit}'. Convert them to mm.")
    if unused := [name for name in table.header if name and name not in COLUMNS]:
        warn(f"{path}: only the columns {', '.join(COLUMNS)} are read, not {', '.join(unused)}.")
    rows = []
    for (line, _), case, pa, lateral, cell in zip(table.rows, *map(table.column, COLUMNS), strict=True):
        given = {"pa": pa, "lateral": lateral}
        files = {v: path.parent / f.replace("\\", "/") for v, f in given.items() if f.lower() not in NO_VALUE}
        size, problem = pixel_size, "" if "pa" in files else "The column pa is empty. Name a radiograph."
        if cell.lower() not in NO_VALUE:
            try:  # no pixel is 1,000 mm wide, so a comma can only mark decimals
                size = float(cell.lower().removesuffix("mm").replace(",", "."))
            except ValueError:
                problem = "The pixel_size is not a number. Give it in mm, or leave it empty."
        rows.append(_Row(line, case, files, size, problem))
    return rows


def _cells(result: GeneratedChest) -> dict[str, Any]:
    ranges = {
        f"{k}_{end}": v for k, span in result.ranges.items() for end, v in zip(("low", "high"), span, strict=True)
    }
    summary = result.summary()
    views = zip(("frontal", "lateral"), summary["fit"].values(), strict=False)
    fit = {f"{view}_{name}": value for view, figures in views for name, value in figures.items()}
    texts = {name: joint.join(summary[name]) for name, joint in (("views", "+"), ("changes", "; "), ("warnings", " "))}
    return {
        "status": result.status,
        "pixel_size_mm": summary["pixel_size"],
        **result.measurements,
        **ranges,
        **fit,
        **texts,
    }


def _without_paths(message: str, files: dict[str, Path]) -> str:
    """Paths often hold names. A library's own words, in brackets, may quote them in any form."""
    for view, path in sorted(files.items(), key=lambda item: -len(str(item[1]))):
        message = message.replace(str(path), f"<{view}>")
    start, end = message.find(" ("), message.rfind(")")
    return message[:start] + message[end + 1 :] if 0 <= start < end else message


@guarded()
def generate_cases(
    table: PathLike,
    output: PathLike | None = None,
    *,
    pixel_size: float | None = None,
    generator: str | Generator | None = None,
    model: PathLike | None = None,
    samples: int = 1,
    options: Settings = None,
    seed: int = 0,
    device: str | None = None,
    force: bool = False,
    **settings: Unpack[RadiographSettings],
) -> GeneratedCases:
    """Generate a chest CT for each row of a table. A bad case gets a row that says why, and stops no other.

    Args:
        table: A CSV file with the column pa, and perhaps lateral, pixel_size and case. Paths start from its folder.
        output: A folder for the volumes and measurements.csv, or a .csv file for the measurements alone. Default: a
            folder named after the table.
        pixel_size: The PA's pixel size in mm at the patient, for rows that give none.
        generator: A generator's name, or the object. Default: that of `model`, or else "gpt".
        model: The folder of a trained model.
        samples: How many volumes to draw for each case, from 1 to 32.
        options: Options of the plugins, keyed "PLUGIN.KEY".
        seed: The seed of all random draws.
        device: "cpu", "cuda" or "mps". Default: the fastest that works.
        force: Whether to replace an output that exists.
        **settings: Polarity, direction and scale of all rows, as in `ctsdk.chest.RadiographSettings`.

    Returns:
        Where the measurements were written, how many cases succeeded and failed, and the rows.

    >>> from pathlib import Path
    >>> pa, _ = ctsdk.chest.example_radiographs()
    >>> _ = Path("cases.csv").write_text("\\n".join(["case,pa", f"first,{pa}"]))
    >>> class Water(ctsdk.Generator):
    ...     name = "water"
    ...     def generate(self, pa, lateral, samples=1, seed=0):
    ...         return np.zeros((samples, 128, 128, 128), np.float32)
    >>> done = ctsdk.generate_cases("cases.csv", "sizes.csv", generator=Water())
    >>> done["generated"], done["failed"]
    (1, 0)
    """
    check_samples(samples)
    read_stated(settings, pixel_size)
    output = Path(output or default_output(table, "ct").with_suffix(""))
    if suffix(output) in (*extensions("volume"), ".xlsx", ".tsv"):
        raise CtsdkError(f"{output}: the output for a table of cases is a folder, or a .csv file.")
    cases, alone = _read_cases(Path(table), pixel_size), suffix(output) == ".csv"
    for case in cases:
        for file in case.files.values():
            note_input(file)
    claim(output, force)
    run = start_generating(generator, model, options, device, samples, seed)
    rows: list[dict[str, Any]] = []
    with staged(output, force) as draft:
        if not alone:  # records what made the folder, and marks it as one that `force=True` may replace
            create_store(draft, "cases", run.keywords["made_by"], notice=NOTICE)
        for number, case in enumerate(track(cases, "Generating"), 1):
            rows.append(row := {"row": number, "case": case.case})
            try:
                if case.problem:
                    raise CtsdkError(case.problem)
                result = run(frame(case.files["pa"], case.files.get("lateral"), case.pixel_size, **settings))
            except CtsdkError as error:
                warn(f"{table}, line {case.line}: {error}")
                row.update(status="failed", error=_without_paths(str(error), case.files))
                continue
            row.update(_cells(result))
            if not alone:
                row["volume"] = name = f"row-{number:04}.nii.gz"
                save(result.volume, draft / name)
                if result.spread:
                    save(result.spread, draft / spread_path(name))
        measured = [name + end for name in ABSOLUTE + RELATIVE for end in ("", "_low", "_high")]
        checks = ["views", *(f"{view}_{name}" for view in ("frontal", "lateral") for name in LEAST_FIT), "changes"]
        header = ["row", "case", "status", *["volume"] * (not alone), "pixel_size_mm", *measured, *checks]
        header += ["warnings", "error", "notice"]
        cells = ([{**row, "notice": NOTICE}.get(name) for name in header] for row in rows)
        write_table(draft if alone else draft / "measurements.csv", header, cells)
    check, failed = (sum(row["status"] == status for row in rows) for status in ("check", "failed"))
    written = output if alone else output / "measurements.csv"
    return {
        "notice": NOTICE,
        "table": str(written),
        "generated": len(rows) - failed,
        "check": check,
        "failed": failed,
        "rows": rows,
    }
