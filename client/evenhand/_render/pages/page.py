"""Draws an HTML page, for a file or the service. It works offline, and without its script."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand._core.text import printable
from evenhand._render.pages.drawing import Axis, wrapped
from evenhand._render.tables.spreadsheet import as_csv
from evenhand._render.tables.table import TextTable


class WarningGroup(NamedTuple):
    """The messages of all warnings that share a code."""

    code: str
    messages: Sequence[str]


@dataclass(frozen=True)
class Page:
    """`finding` is a list of sentences, the main one first. `tone` is a gate's decision.

    Each of `blocks` is drawn by the macro in blocks.html or site.html that is named after its
    class. Only a page of the service has a `notice`, a menu of `links` in which it may be `here`,
    and a `version` by which it notices that it is out of date.
    """

    title: str
    about: str
    finding: Sequence[str] = ()
    blocks: Sequence[object] = ()
    cautions: Sequence[WarningGroup] = ()
    tone: str = ""
    notice: str = ""
    links: Mapping[str, str] = field(default_factory=dict)
    here: str = ""
    version: str = ""


def _printable_lines(text: str) -> str:
    """Escapes control characters as `printable` does, but keeps line breaks and expands tabs."""
    lines = text.replace("\r\n", "\n").expandtabs(4).split("\n")
    return "\n".join(map(printable, lines))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    templates.filters |= {"printable": printable, "in_lines": _printable_lines, "wrapped": wrapped}
    templates.globals |= {"kind_of": lambda block: type(block).__name__.lower(), "Axis": Axis}
    templates.globals["as_csv"] = as_csv
    return templates


@cache
def _assets(is_served: bool) -> dict[str, str]:
    """The page's one script and one style sheet, each joined from its files."""
    names = {"script": ["page.js"], "css": ["page.css"]}
    if is_served:
        names["script"] += ["live.js"]
        names["css"] += ["site.css"]
    folder = files(__package__) / "templates"
    return {
        kind: "\n".join((folder / name).read_text("utf-8") for name in parts)
        for kind, parts in names.items()
    }


@cache
def policy(is_served: bool) -> str:
    """The Content-Security-Policy: only the page's own script, style and service are allowed."""

    def allowing(kind: str) -> str:
        digest = hashlib.sha256(_assets(is_served)[kind].encode()).digest()
        return f"'sha256-{base64.b64encode(digest).decode()}'"

    rules = ["default-src 'none'", "base-uri 'none'", "form-action 'none'", "img-src data:"]
    rules += [f"script-src {allowing('script')}", f"style-src {allowing('css')}"]
    rules += ["require-trusted-types-for 'script'", *(["connect-src 'self'"] if is_served else [])]
    return "; ".join(rules)


def as_html(page: Page) -> str:
    is_served = bool(page.links)
    template = _templates().get_template("page.html")
    return template.render(page=page, policy=policy(is_served), **_assets(is_served))


def notebook_html(
    sentences: Sequence[str], warnings: Sequence[tuple[str, str]], tables: Sequence[TextTable]
) -> str:
    """A fragment with no script or style of its own. `warnings` are codes and messages."""
    template = _templates().get_template("notebook.html")
    return template.render(sentences=sentences, warnings=warnings, tables=tables)
