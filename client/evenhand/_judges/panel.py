"""A panel of judges."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from platformdirs import user_cache_path

from evenhand._core.errors import InputError
from evenhand._embedded import run_local
from evenhand._files.answers import Answer, Answers, read_answers
from evenhand._files.toml_files import read_panel
from evenhand._files.votes import open_tables
from evenhand._judges.blinding import Blinder
from evenhand._judges.cache import ReplyCache
from evenhand._judges.collecting import as_comparisons, collect
from evenhand._judges.judge import Judge
from evenhand._judges.pairing import Pair, make_pairs
from evenhand._judges.prompt import RUBRIC
from evenhand._judges.roster import Roster
from evenhand._judges.session import Session
from evenhand._judges.tally import planned
from evenhand._model.comparisons import Comparisons
from evenhand._model.tasks import Arbitrate
from evenhand._model.verdicts import Verdict, turned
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
            votes = collect(session, output, max_calls, on_progress)
        return as_comparisons(votes)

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
            return {name: planned(tally) for name, tally in session.tallies.items()}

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
        Arbitrate(
            as_comparisons([]), **options
        )  # Refuses a bad option before anything is paid for.
        answers = {
            ("0", model): Answer(prompt, text, "compare")
            for model, text in ((model_a, answer_a), (model_b, answer_b))
        }
        with self._open(answers, None, skip_conflicted, False) as session:
            votes = collect(session, None, None, None)
        if not votes:
            return Verdict("0", model_a, model_b, None, 0.0, 0.0, 0.0, ())
        task = Arbitrate(as_comparisons(votes), families=self.families, **options)
        (verdict,) = (client.run(task) if client else run_local(task)).verdicts
        return verdict if verdict.model_a == model_a else turned(verdict)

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
        family = self._roster.families_of_models(models)

        def skips(judge: Judge, pair: Pair) -> bool:
            own = self._roster.family(judge)
            kin = [own is not None and family[side.model] == own for side in pair.sides]
            return skip_conflicted and kin[0] != kin[1]

        blinder = Blinder([*models, *filter(None, family.values())])
        pairs = make_pairs(answers, baseline, blinder, len(self.judges))
        with closing(ReplyCache(self._cache_dir)) as cache:
            yield Session(self.judges, pairs, self._rubric, cache, skips, retry_unreadable)
