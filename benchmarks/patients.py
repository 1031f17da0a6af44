"""The chest CTs that the medical benchmarks share."""

import csv
from collections.abc import Iterator
from pathlib import Path

import ctsdk

MOST = 6  # as many as the `test` split has


def chests(data: Path, split: str) -> Iterator[ctsdk.Volume]:
    with (data / "chest" / "patients.csv").open() as table:
        files = [row["file"] for row in csv.DictReader(table) if row["split"] == split]
    yield from (ctsdk.load(data / "chest" / file, "volume") for file in files[:: len(files) // MOST][:MOST])
