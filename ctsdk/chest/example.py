"""The bundled radiographs: those of a patient on whom no bundled model was trained."""

from pathlib import Path


def example_radiographs() -> tuple[Path, Path]:
    """The bundled radiographs, which `drr` made of LIDC-IDRI-0008 (The Cancer Imaging Archive, CC BY 3.0).

    Returns:
        The files of the PA and the lateral.

    >>> [path.name for path in ctsdk.chest.example_radiographs()]
    ['pa.png', 'lateral.png']
    """
    folder = Path(__file__).with_name("examples")
    return folder / "pa.png", folder / "lateral.png"
