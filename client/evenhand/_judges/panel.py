"""A panel of judges."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl
from platformdirs import user_cache_path

from evenhand._comparisons import Comparisons
from evenhand._embedded import run_local
from evenhand._errors import InputError, ServiceError
from evenhand._families import families_of, unknown_family_message, with_judges
from evenhand._judges.blinding import Blinder
from evenhand._judges.cache import ReplyCache
from evenhand._judges.judge import Judge
from evenhand._judges.pairing import Pair, make_pairs
from evenhand._judges.prompt import RUBRIC
from evenhand._judges.session import Session
from evenhand._judges.tally import Tally
from evenhand._readers.answers import Answer, Answers, read_answers
from evenhand._readers.toml_files import read_panel
from evenhand._readers.votes import open_tables
from evenhand._results import Ballot, Verdict
from evenhand._settings import check_range
from evenhand._tasks import Arbitrate
from evenhand._vote_files import check_votes_path, write_votes
from evenhand._vote_rules import COLUMN_TYPES
from evenhand.v1 import results_pb2

if TYPE_CHECKING:
    from evenhand._client.blocking import Client

log = logging.getLogger("evenhand")


class Panel:
    """Judges who each see every pair, double-blind and in both orders.

    `families` maps names or globs to families, and `rubric` replaces the default criteria.
    Replies are kept in `cache_dir`: by default EVENHAND_CACHE_DIR, or the user's cache folder.
    """

    def __init__(
        self,
        judges: Sequence[Judge],
        *,
        families: Mapping[str, str] | None = None,
        rubric: str | None = None,
        cache_dir: str | PathLike[str] | None = None,
    ) -> None:
        names = [judge.name.casefold() for judge in judges]
        if not names or len(set(names)) < len(names):
            raise InputError("a panel needs at least one judge, and a different name for each")
        if rubric is not None and not rubric.strip():
            raise InputError("the rubric is empty; write the criteria in it, or leave it out")
        self.judges, self._rubric = tuple(judges), (rubric or RUBRIC).strip()
        described = [(judge.name, judge.model or judge.name, judge.family) for judge in judges]
        self.families = with_judges(families or {}, described)
        self._judge_family = dict(zip(names, families_of(names, self.families), strict=True))
        cache_dir = cache_dir or os.getenv("EVENHAND_CACHE_DIR") or user_cache_path("evenhand")
        self._cache_dir = Path(cache_dir)

    @classmethod
    def from_file(
        cls,
        path: str | PathLike[str],
        *,
        rubric: str | None = None,
        cache_dir: str | PathLike[str] | None = None,
    ) -> Self:
        """From a TOML file of [[judges]] and [families]."""
        entries, families = read_panel(path)
        try:
            judges = [Judge._from_entry(entry) for entry in entries]
            return cls(judges, families=families, rubric=rubric, cache_dir=cache_dir)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @property
    def warnings(self) -> list[results_pb2.Warning]:
        """WEAK_PANEL, short of two closed and two open-weight judges, all of different families."""
        closed, opened = (
            {self._family(judge) for judge in self.judges if judge.open_weights == is_open} - {None}
            for is_open in (False, True)
        )
        if min(len(closed), len(opened)) >= 2 and len(closed | opened) >= 4:
            return []
        message = (
            f"The panel's known families number {len(closed)} closed and {len(opened)} "
            "open-weight, so one vendor's taste can carry it. Use two closed and two open-weight "
            "judges, all of different families."
        )
        return [results_pb2.Warning(code="WEAK_PANEL", message=message)]

    def judge(
        self,
        answers: Any,
        *,
        output: str | PathLike[str] | None = None,
        baseline: str | None = None,
        skip_conflicted: bool = False,
        max_calls: int | None = None,
        retry_unreadable: bool = False,
        columns: Mapping[str, str] | None = None,
        on_progress: Callable[[str, float], None] | None = None,
    ) -> Comparisons:
        """Votes on all pairs of answers, or on each model against `baseline`.

        `answers` is paths, a table or a list of dicts, with prompt_id, prompt, model and answer.
        `output` also gets each vote's token use and any reason for abstaining. A judge that
        fails is logged, and stops alone; it is an error only when there are no votes at all.
        """
        with self._session(
            answers, columns, baseline, skip_conflicted, retry_unreadable
        ) as session:
            votes = self._run(session, output, max_calls, on_progress)
        return _comparisons(votes)

    def plan(
        self,
        answers: Any,
        *,
        baseline: str | None = None,
        skip_conflicted: bool = False,
        columns: Mapping[str, str] | None = None,
    ) -> dict[str, dict[str, int]]:
        """A dry run: each judge's "calls", "estimated_tokens", "cached" and "skipped"."""
        with self._session(answers, columns, baseline, skip_conflicted, False) as session:
            return {name: _planned(tally) for name, tally in session.tallies.items()}

    def compare(
        self,
        prompt: str,
        model_a: str,
        answer_a: str,
        model_b: str,
        answer_b: str,
        *,
        rule: str | None = None,
        recusal_weight: float | None = None,
        quorum: int | None = None,
        skip_conflicted: bool = False,
        client: "Client | None" = None,
    ) -> Verdict:
        """Settle one pair, with `Arbitrate` run locally or through `client`."""
        options: dict[str, Any] = {"rule": rule, "recusal_weight": recusal_weight, "quorum": quorum}
        Arbitrate(_comparisons([]), **options)  # Refuses a bad option before anything is paid for.
        answers = {
            ("0", model): Answer(prompt, text, "compare")
            for model, text in ((model_a, answer_a), (model_b, answer_b))
        }
        with self._open(answers, None, skip_conflicted, False) as session:
            votes = self._run(session, None, None, None)
        if not votes:
            return Verdict("0", model_a, model_b, None, 0.0, 0.0, 0.0, ())
        task = Arbitrate(_comparisons(votes), families=self.families, **options)
        (verdict,) = (client.run(task) if client else run_local(task)).verdicts
        return verdict if verdict.model_a == model_a else _turned(verdict)

    def _family(self, judge: Judge) -> str | None:
        return self._judge_family[judge.name.casefold()]

    @contextmanager
    def _session(
        self,
        source: Any,
        columns: Mapping[str, str] | None,
        baseline: str | None,
        skip_conflicted: bool,
        retry_unreadable: bool,
    ) -> Iterator[Session]:
        answers = read_answers(open_tables([source], columns))
        for warning in self.warnings:
            log.warning("%s: %s", warning.code, warning.message)
        with self._open(answers, baseline, skip_conflicted, retry_unreadable) as session:
            yield session

    @contextmanager
    def _open(
        self, answers: Answers, baseline: str | None, skip_conflicted: bool, retry_unreadable: bool
    ) -> Iterator[Session]:
        models = sorted({model for _, model in answers})
        family = dict(zip(models, families_of(models, self.families), strict=True))
        unknown = [model for model in models if not family[model]]
        unknown += [judge.name for judge in self.judges if not self._family(judge)]
        if unknown and self.families:
            log.warning("UNKNOWN_FAMILY: %s", unknown_family_message(unknown))

        def skips(judge: Judge, pair: Pair) -> bool:
            own = self._family(judge)
            kin = [own is not None and family[side.model] == own for side in pair.sides]
            return skip_conflicted and kin[0] != kin[1]

        blinder = Blinder([*models, *filter(None, family.values())])
        pairs = make_pairs(answers, baseline, blinder, len(self.judges))
        with closing(ReplyCache(self._cache_dir)) as cache:
            yield Session(self.judges, pairs, self._rubric, cache, skips, retry_unreadable)

    @staticmethod
    def _run(
        session: Session,
        output: str | PathLike[str] | None,
        max_calls: int | None,
        on_progress: Callable[[str, float], None] | None,
    ) -> list[dict[str, Any]]:
        check_range("max_calls", max_calls or 0, 0)
        if output is not None:
            check_votes_path(output)
        votes = session.run(max_calls, on_progress or (lambda _stage, _done: None))
        stops = [f"{t.judge}: {t.stopped}" for t in session.tallies.values() if t.stopped]
        if stops and all(vote["outcome"] is None for vote in votes):
            raise ServiceError(f"no judge gave a vote ({'; '.join(stops)})", "JUDGES_FAILED")
        if votes and output is not None:
            write_votes(pl.DataFrame(votes, infer_schema_length=None).to_dict(), output)
        return votes


def _planned(tally: Tally) -> dict[str, int]:
    return {
        "calls": tally.new_calls,
        "estimated_tokens": tally.estimated_tokens,
        "cached": tally.cached,
        "skipped": tally.skipped,
    }


def _comparisons(votes: Sequence[Mapping[str, Any]]) -> Comparisons:
    names = [name for name in COLUMN_TYPES if not votes or name in votes[0]]
    columns: dict[str, Any] = {name: [vote[name] for vote in votes] for name in names}
    return Comparisons(**columns)


def _turned(verdict: Verdict) -> Verdict:
    def other(outcome: float | None) -> float | None:
        return None if outcome is None else 1 - outcome

    return Verdict(
        verdict.prompt_id,
        verdict.model_b,
        verdict.model_a,
        other(verdict.outcome),
        verdict.total_b,
        verdict.total_a,
        verdict.total_tie,
        tuple(Ballot(b.judge, other(b.outcome), b.weight) for b in verdict.ballots),
    )
