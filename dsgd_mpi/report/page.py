"""A report: one HTML file that needs nothing else, and its figures as SVG and PNG beside it."""

import base64
import io
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from .. import __version__
from ..runs.files import replacing, writing
from .style import plain_ticks


@dataclass(frozen=True)
class Section:
    heading: str
    text: str = ""
    figure: Figure | None = None
    name: str = ""
    """Of the figure's files."""
    header: list[str] = field(default_factory=list)
    rows: list[list[Any]] = field(default_factory=list)


def write_page(folder: Path, title: str, lead: str, sections: list[Section]) -> Path:
    pictures = {}
    with writing(folder), matplotlib.rc_context({"svg.hashsalt": "dsgd-mpi", "figure.constrained_layout.use": False}):
        (folder / "figures").mkdir(exist_ok=True)
        for section in sections:
            if section.figure:
                plain_ticks(section.figure)
                ConstrainedLayoutEngine().execute(section.figure)  # once, and not again for each file
                section.figure.set_layout_engine(None)
                section.figure.savefig(folder / "figures" / f"{section.name}.png", dpi=150)
                svg = io.BytesIO()
                section.figure.savefig(svg, format="svg", metadata={"Date": None})
                (folder / "figures" / f"{section.name}.svg").write_bytes(svg.getvalue())
                pictures[section.name] = base64.b64encode(svg.getvalue()).decode()
        pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
        page = pages.get_template("page.html").render(
            title=title, lead=lead, sections=sections, pictures=pictures, version=__version__, shown=shown
        )
        with replacing(folder / "report.html") as file:
            file.write(page.encode(errors="replace"))
    return folder / "report.html"


def record_tables(record: dict[str, Any]) -> list[Section]:
    """The fields of a run.json, as tables."""
    result = {name: value for name, value in record.items() if not isinstance(value, dict) and name != "message"}
    parts = {"Result": result} | {name.title(): record.get(name) or {} for name in ("bound", "options", "versions")}
    rows = {heading: [[*item] for item in part.items() if item[1] not in (None, [])] for heading, part in parts.items()}
    return [Section(heading, rows=rows[heading]) for heading in parts if rows[heading]]


def shown(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:.4g}".replace("e+0", "e").replace("e+", "e")
    return f"{value:,}" if type(value) is int else str(value)
