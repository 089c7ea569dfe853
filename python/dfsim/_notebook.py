"""Answers in the forms that a notebook shows."""

import html
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dfsim import results

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Report[T]:
    """A command's answer, with its page. A notebook shows the page."""

    answer: T = field(repr=False)
    page: str = field(repr=False)

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles and the notebook's stay apart.
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 800px; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.page)}"></iframe>'


def report[T](command: Callable[..., T], *arguments: Any, **keywords: Any) -> Report[T]:
    """Calls a command for its page, as in `dfsim.report(dfsim.plan, scenario)`."""
    with tempfile.TemporaryDirectory(prefix="dfsim-") as scratch:
        folder = Path(keywords.pop("out", None) or scratch)
        answer = command(*arguments, out=folder, **keywords)
        return Report(answer, (folder / "report.html").read_text(encoding="utf-8"))


def data_frame(sweep: results.Sweep) -> DataFrame:
    """A row for each point, and a column for each swept path and figure, such as `cost_usd.total`. Needs pandas."""
    if "points" not in sweep:
        raise TypeError("data_frame takes the answer of dfsim.sweep")
    import pandas as pd

    def row(point: results.Point) -> dict[str, Any]:
        figures = {name: value for name, value in point.get("result", {}).items() if not isinstance(value, list)}
        return {**point["set"], **figures, "error": point.get("error")}

    return pd.json_normalize([row(point) for point in sweep["points"]])
