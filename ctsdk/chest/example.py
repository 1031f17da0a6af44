"""The bundled radiographs: those of a patient on whom no bundled model was trained."""

from pathlib import Path


def example_radiographs() -> tuple[Path, Path]:
    """The PA and lateral that `drr` makes of LIDC-IDRI-0008 (The Cancer Imaging Archive, CC BY 3.0)."""
    folder = Path(__file__).with_name("examples")
    return folder / "pa.png", folder / "lateral.png"
