"""Lets a prompt's text stand in for a missing `prompt_id`.

Without ids, many votes on one prompt would count as independent, and intervals would be too narrow.
"""

import logging
from collections.abc import Sequence

import polars as pl

from evenhand._files.cells.chats import as_text
from evenhand._files.cells.rewriting import prompt_digest
from evenhand._files.cells.table import ROW, SOURCE, Table, is_blank
from evenhand._files.votes.merging import Part
from evenhand._files.votes.score_table import PROMPT_DIGEST

log = logging.getLogger("evenhand")
_TEXT_COLUMNS = ("prompt", "question", "instruction")


def with_prompt_digests(table: Table, votes: pl.DataFrame) -> pl.DataFrame:
    """The votes with a `PROMPT_DIGEST` column, if they have no ids and the table has the texts."""
    name = next(filter(table.has, _TEXT_COLUMNS), None)
    if name is None or "prompt_id" in votes:
        return votes
    texts = ((record[ROW], record.get(name)) for record in table.records())
    digests = {row: prompt_digest(as_text(t).strip()) for row, t in texts if not is_blank(t)}
    # One text throughout is a template or its name, and no question.
    if len({*digests.values()}) < 2:
        return votes
    found = pl.col(ROW).replace_strict(digests, default=None, return_dtype=pl.String)
    return votes.with_columns(found.alias(PROMPT_DIGEST))


def with_ids_from_prompts(parts: Sequence[Part], others_have_ids: bool) -> list[Part]:
    """Turns the digests into ids, unless a source has ids of its own, which they would not match.

    A vote with no text is a prompt by itself.
    """
    has_ids = others_have_ids or any("prompt_id" in part.votes for part in parts)
    if has_ids or not any(PROMPT_DIGEST in part.votes for part in parts):
        return [part._replace(votes=part.votes.drop(PROMPT_DIGEST, strict=False)) for part in parts]
    log.info("There is no prompt_id, so votes with the same prompt text count as one prompt")
    by_itself = pl.format("(source {}, row {})", SOURCE, ROW)
    with_ids = []
    for part in parts:
        has_text = PROMPT_DIGEST in part.votes
        ids = pl.col(PROMPT_DIGEST).fill_null(by_itself) if has_text else by_itself
        votes = part.votes.with_columns(prompt_id=ids).drop(PROMPT_DIGEST, strict=False)
        with_ids.append(part._replace(votes=votes))
    return with_ids
