"""A result as HTML: a page that works offline, or tables for a notebook."""

import json
from functools import cache
from os import PathLike

from jinja2 import Environment, PackageLoader

from evenhand._core.json_form import to_json
from evenhand._core.text import printable
from evenhand._files.destinations import replacing
from evenhand._report.sheets import AnySummary, headline, sheets, title, warnings
from evenhand.v1.results_pb2 import AuditSummary, FitSummary


@cache
def _templates() -> Environment:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True)
    templates.filters["printable"] = printable
    return templates


def write_page(summary: FitSummary | AuditSummary, path: str | PathLike[str]) -> None:
    """Write one self-contained HTML page."""
    from plotly.offline import get_plotlyjs

    from evenhand._report.charts import charts

    drawn = list(charts(summary))
    settings = json.loads(to_json(summary.settings))
    page = (
        _templates()
        .get_template("page.html")
        .render(
            title=title(summary),
            headline=headline(summary),
            warnings=warnings(summary),
            sheets=sheets(summary),
            charts=drawn,
            figures=[json.loads(chart.figure.to_json()) for chart in drawn],
            settings={name: _setting(value) for name, value in settings.items()},
            plotly=get_plotlyjs(),
        )
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


def _setting(value: object) -> str:
    if isinstance(value, dict):
        parts = (
            value["names"]
            if isinstance(value.get("names"), list)
            else map(" = ".join, sorted(value.items()))
        )
        return ", ".join(parts) or "none"
    return {"True": "yes", "False": "no"}.get(repr(value), str(value))


def notebook_html(summary: AnySummary) -> str:
    template = _templates().get_template("notebook.html")
    return template.render(
        headline=headline(summary), warnings=warnings(summary), sheets=sheets(summary)
    )
