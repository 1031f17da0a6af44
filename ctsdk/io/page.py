"""One self-contained HTML page. Templates extend `page.html`, and all text in them is escaped."""

import base64
import gzip
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def embedded(figure: Figure) -> str:
    """A figure as the `src` of an image."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def packed(data: bytes) -> str:
    """Compressed, as text that is safe anywhere in a page. viewing/unpack.js undoes it."""
    return base64.b64encode(gzip.compress(data, 4, mtime=0)).decode()


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a template such as "planning/report.html". Write to a path from `staged`."""
    pages = Environment(loader=PackageLoader("ctsdk", "."), autoescape=True, undefined=StrictUndefined)
    pages.filters["embedded"] = embedded
    path.write_text(pages.get_template(template).render(values), encoding="utf-8")
