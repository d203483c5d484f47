"""An evaluation's tables and plots, written as JSON and as one HTML page."""

import base64
import io
import os
import platform
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import matplotlib
import orjson
import torch
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from ..core.models import pick_device
from .metrics import Estimate
from .settings import Settings

Cell = Estimate | str | int | float | None
Row = dict[str, Cell]

LIBRARIES = ("wiremark", "torch", "transformers")
# With colour, the line's style tells the series apart.
LINES = ("o-", "s--", "^:", "D-.", "v-", "x--", "+:", "*-.")


@dataclass
class Plot:
    kind: Literal["lines", "steps", "boxes"]
    x: str
    y: str
    series: dict[str, Any]
    """For each name, its x and y values; for boxes, its values alone."""


@dataclass
class Table:
    title: str
    note: str
    formats: dict[str, str]
    """Each column's name, and the format of its numbers."""
    rows: list[Row]
    plots: list[Plot] = field(default_factory=list)

    def lines(self) -> list[list[str]]:
        """Without the intervals."""
        cells = ([(_value(row.get(name)), spec) for name, spec in self.formats.items()] for row in self.rows)
        return [["-" if value is None else format(value, spec) for value, spec in line] for line in cells]

    def series(self, name: str, x: str, y: str) -> dict[str, Any]:
        """For each value of the column `name`, the columns `x` and `y`."""
        found: dict[str, tuple[list[Any], list[Any]]] = {}
        for row in self.rows:
            for values, cell in zip(
                found.setdefault(str(row[name]), ([], [])), (row[x], row[y]), strict=True
            ):
                values.append(_value(cell))
        return found


def _value(cell: Cell) -> str | float | None:
    return cell.value if isinstance(cell, Estimate) else cell


def write(folder: Path, title: str, facts: dict[str, Any], settings: Settings, tables: list[Table]) -> None:
    device = pick_device(settings.device)
    processor = f"{platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"
    hardware = f"{torch.get_num_threads()} of {os.cpu_count()} CPU threads, {processor}"
    url = settings.rewriter_url  # It may hold a password.
    setup = {
        **facts,
        "hardware": hardware if device == "cpu" else torch.cuda.get_device_name(device),
        "versions": [f"{name} {version(name)}" for name in LIBRARIES],
        **settings.model_dump(exclude={"model", "chat_model"} if facts["profile"] else None),
        "rewriter_url": url and url.host,
    }
    content = {"title": title, "setup": setup, "tables": tables}
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    (folder / "results.json").write_bytes(orjson.dumps(content, option=options))
    templates = Environment(loader=PackageLoader(__package__, "data"), autoescape=True)
    page = templates.get_template("report.html").render(**content, draw=_draw, format=format)
    (folder / "report.html").write_text(page, "utf-8")


def _draw(plot: Plot) -> str:
    with matplotlib.rc_context({"text.parse_math": False, "svg.hashsalt": "", "font.size": 9}):
        figure = Figure((5.2, 3.4), layout="constrained")
        axes = figure.subplots()
        if plot.kind == "boxes":
            values, labels = list(plot.series.values()), list(plot.series)
            axes.boxplot(values, tick_labels=labels, orientation="horizontal", showfliers=False)
            axes.invert_yaxis()
        else:
            for index, (name, (x, y)) in enumerate(plot.series.items()):
                style = LINES[index % len(LINES)]
                axes.plot(x, y, style[1:] if plot.kind == "steps" else style, label=name, markersize=4)
            axes.legend(frameon=False)
        axes.set(xlabel=plot.x, ylabel=plot.y)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
