"""A panel of judges."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from platformdirs import user_cache_path

from evenhand._api.comparisons import Comparisons
from evenhand._api.tasks import Arbitrate
from evenhand._api.verdicts import Verdict, swapped
from evenhand._core.errors import InputError
from evenhand._core.gate.options import Waivers
from evenhand._core.tasks.criteria import check_one_criterion
from evenhand._core.tasks.options import Names, Rule
from evenhand._embedded import run_local
from evenhand._files.sources.toml_files import read_panel
from evenhand._files.votes.reading import open_tables
from evenhand._files.write.vote_files import check_votes_path
from evenhand._judges.panel.judge import Judge
from evenhand._judges.panel.roster import Roster
from evenhand._judges.plan.answer_index import AnswerIndex
from evenhand._judges.plan.cache import ReplyCache
from evenhand._judges.plan.power import power_sentence
from evenhand._judges.plan.run_plan import RunPlan
from evenhand._judges.plan.schedule import RunOptions, Schedule
from evenhand._judges.plan.usage import planned_usage
from evenhand._judges.prompt.rubrics import checked_rubrics
from evenhand._judges.run.collecting import as_comparisons
from evenhand._judges.run.deciding import Decider, check_deciding, judge_all
from evenhand._judges.run.session import Session
from evenhand._policy.policy import Policy
from evenhand.v1 import results_pb2
from evenhand.v1.results_pb2 import GateRules

if TYPE_CHECKING:
    from evenhand._client.blocking.client import Client

log = logging.getLogger("evenhand")


class Panel:
    """Judges who each see every pair of answers, double-blind and in both orders.

    Args:
        judges: One or more, with different names.
        families: Maps the names of models and judges, or globs, to families.
        rubric: What to judge by, in place of the default. Or several by name: each pair is then
            judged by each, and the name is the vote's `criterion`.
        cache_dir: Where replies are kept. By default EVENHAND_CACHE_DIR, or your cache folder.

    Raises:
        InputError: There is no judge, two share a name, or the rubric is empty.
    """

    def __init__(
        self,
        judges: Sequence[Judge],
        *,
        families: Mapping[str, str] | None = None,
        rubric: str | Mapping[str, str] | None = None,
        cache_dir: str | PathLike[str] | None = None,
    ) -> None:
        self._roster = Roster(judges, families or {})
        self.judges, self.families = self._roster.judges, self._roster.families
        self._rubrics = checked_rubrics(rubric)
        cache_dir = cache_dir or os.getenv("EVENHAND_CACHE_DIR") or user_cache_path("evenhand")
        self._cache_dir = Path(cache_dir)

    @classmethod
    def from_file(
        cls,
        path: str | PathLike[str],
        *,
        rubric: str | Mapping[str, str] | None = None,
        cache_dir: str | PathLike[str] | None = None,
    ) -> Self:
        """Reads a panel from a TOML file of [[judges]] and [families], or raises `InputError`."""
        entries, families = read_panel(path)
        try:
            judges = [Judge._from_entry(entry) for entry in entries]
            return cls(judges, families=families, rubric=rubric, cache_dir=cache_dir)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @property
    def warnings(self) -> list[results_pb2.Warning]:
        """WEAK_PANEL, unless there are two closed and two open-weight judges of four families."""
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
        require: Mapping[str, float] | None = None,
        controls: Names | None = None,
        allow: Waivers = (),
        client: "Client | None" = None,
        on_progress: Callable[[str, float], None] | None = None,
    ) -> Comparisons:
        """Asks the judges about pairs of answers, and returns their votes.

        Args:
            answers: Paths, a table or a list of dicts, with prompt_id, prompt, model and answer.
            output: A file for the votes, which also gets each vote's reason and token counts.
            baseline: Pair each model only with this one.
            skip_conflicted: Do not ask a judge that shares a family with exactly one side.
            max_calls, max_cost, pairs_per_prompt: Cut the run short, to a fair sample. The first
                two count only new calls, and the cost is in dollars.
            seed: Picks that sample.
            retry_unreadable: Ask again where a cached reply has no verdict.
            strip_thinking: Take a <think> block off the start of each answer.
            columns: Maps Evenhand's column names to yours.
            until_decided: Judge `candidate` against `baseline` until the anytime gate decides. The
                decision is logged; `gate(..., anytime=True)` on a fit of the votes repeats it.
            candidate, at_least, require, controls, allow: For that gate, as in `gate` and `Fit`.
            client: Runs that gate's fits. By default they run in this process.
            on_progress: Called with a line of status and the share that is done.

        Raises:
            InputError: The answers or an option are wrong, or a judge's key is not set.
            ServiceError: Judges failed and no vote has an outcome. Other failures are only logged.
        """
        options = RunOptions.from_arguments(locals())
        if client and not until_decided:
            raise InputError("client has no effect without until_decided; add that")
        run = client.run if client else run_local
        gate = {"candidate": candidate, "at_least": at_least, "require": require}
        gate_options: dict[str, Any] = gate | {"controls": controls, "allow": allow or None}
        check_deciding(until_decided, gate_options)
        policy = Policy()._with_flags(gate_options | {"baseline": baseline})
        decider = Decider.under(policy, self.families, run) if until_decided else None
        report = on_progress or (lambda _stage, _done: None)
        with self._session(answers, options) as session:
            votes, decision = judge_all(session, decider, report)
        if decision:
            log.info("%s: %s", decision.decision.upper(), decision.reason)
        return as_comparisons(votes, session.plan.schedule.answers.numbers)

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
        """A dry run of `judge`, with the same arguments and checks. It asks nobody.

        Returns a dict for each judge, of "calls", "estimated_tokens", "cached" and "skipped". A
        judge with a price also has an "estimated_cost", in dollars. How small a lead the run could
        show is logged.
        """
        with self._session(answers, RunOptions.from_arguments(locals())) as session:
            session.plan.dry_run()
            log.info("%s", power_sentence(session.plan, GateRules()))
        return {name: planned_usage(usage) for name, usage in session.plan.usages.items()}

    def compare(
        self,
        prompt: str,
        model_a: str,
        answer_a: str,
        model_b: str,
        answer_b: str,
        *,
        rule: Rule | None = None,
        recusal_weight: float | None = None,
        quorum: int | None = None,
        skip_conflicted: bool = False,
        client: "Client | None" = None,
    ) -> Verdict:
        """Asks every judge about two answers to one prompt, and returns the panel's verdict.

        Args:
            prompt: The question that both models answered.
            model_a, answer_a, model_b, answer_b: Each model's name and its answer.
            rule, recusal_weight, quorum: As for `Arbitrate`.
            skip_conflicted: As for `judge`, whose errors this raises too.
            client: Runs the arbitration. By default it runs in this process.
        """
        options: dict[str, Any] = {"rule": rule, "recusal_weight": recusal_weight, "quorum": quorum}
        check_one_criterion("a verdict", [rubric.criterion for rubric in self._rubrics])
        # Refuses a bad option before anything is paid for.
        Arbitrate(as_comparisons([]), **options)
        answers = [
            {"prompt_id": "0", "prompt": prompt, "model": model, "answer": text}
            for model, text in ((model_a, answer_a), (model_b, answer_b))
        ]
        run_options = RunOptions(skip_conflicted=skip_conflicted)
        with self._session(answers, run_options, warn=False) as session:
            votes, _ = judge_all(session, None, lambda _stage, _done: None)
        if not votes:
            return Verdict("0", model_a, model_b, None, 0.0, 0.0, 0.0, ())
        task = Arbitrate(as_comparisons(votes), families=self.families, **options)
        (verdict,) = (client.run(task) if client else run_local(task)).verdicts
        return verdict if verdict.model_a == model_a.strip() else swapped(verdict)

    @contextmanager
    def _session(self, source: Any, options: RunOptions, warn: bool = True) -> Iterator[Session]:
        """Reads the answers and opens the cache. With `warn`, a weak panel is logged first."""
        if warn:
            for warning in self.warnings:
                log.warning("%s: %s", warning.code, warning.message)
        if options.output is not None:
            check_votes_path(options.output)
        tables = open_tables([source], options.columns)
        answers = AnswerIndex(tables, options.strip_thinking)
        schedule = Schedule(answers, self._roster, self._rubrics, options)
        with closing(ReplyCache(self._cache_dir)) as cache:
            yield Session(RunPlan(self.judges, schedule, cache, options))
