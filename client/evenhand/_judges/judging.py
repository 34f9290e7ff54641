"""A panel of judges."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from platformdirs import user_cache_path

from evenhand._api.comparisons import Comparisons
from evenhand._api.tasks import Arbitrate
from evenhand._api.verdicts import Verdict, turned
from evenhand._core.errors import InputError
from evenhand._embedded import run_local
from evenhand._files.sources.toml_files import read_panel
from evenhand._files.votes.reading import open_tables
from evenhand._files.write.vote_files import check_votes_path
from evenhand._judges.panel.judge import Judge
from evenhand._judges.panel.roster import Roster
from evenhand._judges.plan.agenda import Agenda
from evenhand._judges.plan.answer_index import AnswerBank
from evenhand._judges.plan.cache import ReplyCache
from evenhand._judges.plan.schedule import RunOptions, Schedule
from evenhand._judges.plan.usage import planned
from evenhand._judges.prompt.template import RUBRIC
from evenhand._judges.run.collecting import as_comparisons
from evenhand._judges.run.deciding import decider_for, judge_all
from evenhand._judges.run.session import Session
from evenhand.v1 import results_pb2

if TYPE_CHECKING:
    from evenhand._client.blocking.client import Client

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
        self._roster = Roster(judges, families or {})
        if rubric is not None and not rubric.strip():
            raise InputError("the rubric is empty; write the criteria in it, or leave it out")
        self.judges, self.families = self._roster.judges, self._roster.families
        self._rubric = (rubric or RUBRIC).strip()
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
        return self._roster.warnings()

    def judge(
        self,
        answers: Any,
        *,
        output: str | PathLike[str] | None = None,
        baseline: str | None = None,
        skip_conflicted: bool = False,
        max_calls: int | None = None,
        max_cost: float | None = None,
        pairs_per_prompt: int | None = None,
        seed: int = 0,
        retry_unreadable: bool = False,
        strip_thinking: bool = False,
        columns: Mapping[str, str] | None = None,
        until_decided: bool = False,
        candidate: str | None = None,
        at_least: float | None = None,
        controls: Sequence[str] | None = None,
        allow: Sequence[str] = (),
        client: "Client | None" = None,
        on_progress: Callable[[str, float], None] | None = None,
    ) -> Comparisons:
        """Votes on all pairs of answers, or on each model against `baseline`.

        `answers` is paths, a table or a list of dicts, with prompt_id, prompt, model and answer.
        `output` also gets each vote's reason and token use. A judge that fails is logged, and stops
        alone; it is an error only when there are no votes at all.

        `max_calls`, `max_cost` in dollars and `pairs_per_prompt` cut the run short, to a fair
        sample that `seed` picks. `until_decided` judges `candidate` against `baseline` until the
        anytime gate decides, with `at_least`, `controls` and `allow`, locally or through `client`.
        The decision is logged, and `gate(..., anytime=True)` on a fit of the votes gives it again.
        """
        options = RunOptions.among(locals())
        if client and not until_decided:
            raise InputError("client has no effect without until_decided; add that")
        run = client.run if client else run_local
        decider = decider_for(
            until_decided, candidate, baseline, at_least, allow, controls, self.families, run
        )
        report = on_progress or (lambda _stage, _done: None)
        with self._session(answers, options) as session:
            votes, decision = judge_all(session, decider, report)
        if decision:
            log.info("%s: %s", decision.decision.upper(), decision.reason)
        return as_comparisons(votes, session.agenda.schedule.bank.numbers)

    def plan(
        self,
        answers: Any,
        *,
        baseline: str | None = None,
        skip_conflicted: bool = False,
        max_calls: int | None = None,
        max_cost: float | None = None,
        pairs_per_prompt: int | None = None,
        seed: int = 0,
        strip_thinking: bool = False,
        columns: Mapping[str, str] | None = None,
    ) -> dict[str, dict[str, Any]]:
        """A dry run: each judge's "calls", "estimated_tokens", "cached" and "skipped".

        A judge with a price also has an "estimated_cost", in dollars.
        """
        with self._session(answers, RunOptions.among(locals())) as session:
            session.agenda.dry_run()
        return {name: planned(tally) for name, tally in session.agenda.tallies.items()}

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
        # Refuses a bad option before anything is paid for.
        Arbitrate(as_comparisons([]), **options)
        answers = [
            {"prompt_id": "0", "prompt": prompt, "model": model, "answer": text}
            for model, text in ((model_a, answer_a), (model_b, answer_b))
        ]
        with self._open(answers, RunOptions(skip_conflicted=skip_conflicted)) as session:
            votes, _ = judge_all(session, None, lambda _stage, _done: None)
        if not votes:
            return Verdict("0", model_a, model_b, None, 0.0, 0.0, 0.0, ())
        task = Arbitrate(as_comparisons(votes), families=self.families, **options)
        (verdict,) = (client.run(task) if client else run_local(task)).verdicts
        return verdict if verdict.model_a == model_a.strip() else turned(verdict)

    def _session(self, source: Any, options: RunOptions) -> AbstractContextManager[Session]:
        """As `_open`, with a word on a weak panel."""
        for warning in self.warnings:
            log.warning("%s: %s", warning.code, warning.message)
        return self._open(source, options)

    @contextmanager
    def _open(self, source: Any, options: RunOptions) -> Iterator[Session]:
        if options.output is not None:
            check_votes_path(options.output)
        tables = open_tables([source], options.columns)
        bank = AnswerBank(tables, options.strip_thinking)
        schedule = Schedule(bank, self._roster, self._rubric, options)
        with closing(ReplyCache(self._cache_dir)) as cache:
            yield Session(Agenda(self.judges, schedule, cache, options), self._rubric)
