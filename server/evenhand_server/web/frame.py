"""What all the service's pages share: their addresses, their menu, and their small blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import quote, urlencode

from evenhand._render.pages import page
from evenhand._render.pages.page import Page
from evenhand._render.tables.commands import Command, Commands


class Choice(NamedTuple):
    """A link. Without a `url`, it cannot be chosen now."""

    text: str
    url: str
    is_chosen: bool = False
    is_alarming: bool = False


@dataclass(frozen=True)
class Choices:
    """A row of links, which needs no script. `more` are folded away."""

    title: str
    items: Sequence[Choice]
    note: str = ""
    more: Sequence[Choice] = ()


class Gateway(NamedTuple):
    """How a visitor's commands reach this service."""

    address: str
    has_tls: bool
    needs_token: bool

    def hint(self, title: str, purpose: str, *words: str) -> Commands:
        """Without --server, a command would use a database on the visitor's own computer."""
        flags = ["--server", self.address, *(["--tls"] if self.has_tls else [])]
        note = "Replace the words in capitals."
        if self.needs_token:
            note += " Set EVENHAND_TOKEN first, to a token that may write."
        return Commands([Command(purpose, ["evenhand", *words, *flags])], title=title, note=note)


def url(path: str, **query: object) -> str:
    """The path, with the parameters that are not empty."""
    given = urlencode({name: value for name, value in query.items() if value}, doseq=True)
    return f"{path}?{given}" if given else path


def board_url(board: str, path: str = "", **query: object) -> str:
    return url(f"/boards/{quote(board, safe='')}{path}", **query)


def changes_url(board: str, first: int, last: int) -> str:
    """The page that lists the changes which made these revisions."""
    return board_url(board, "/changes", first=first, last=last)


def pager(newest: str, older: str) -> list[Choices]:
    """Links to the first page and to the next, for those of the two URLs that are given."""
    items = [Choice(text, to) for text, to in (("Newest", newest), ("Older", older)) if to]
    return [Choices("", items)] if items else []


def served(shown: Page, version: str, board: str | None = None, here: str = "") -> str:
    """The page's HTML. `here` is its entry in the menu."""
    links = {"Boards": "/", "Jobs": "/jobs"}
    if board:
        links["Report"] = board_url(board)
        for name in ("ratings", "decisions", "changes"):
            links[name.capitalize()] = board_url(board, f"/{name}")
    return page.as_html(replace(shown, links=links, here=here, version=version))
