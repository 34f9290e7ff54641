"""A result's conclusions, in sentences that claim no more than its intervals allow."""

from collections.abc import Iterator, Sequence

from evenhand._core.gate.causes import cause_of
from evenhand._core.tasks.rules import FLAG_ABOVE
from evenhand._core.text import counted, joined, listed, quoted
from evenhand._core.votes.controls import BUSY_VOTERS
from evenhand._render.tables import audit_tables, voter_tables
from evenhand._render.tables.biases import LengthScale
from evenhand._render.tables.fit_tables import (
    doubts_on,
    has_baseline,
    removed_controls,
    warned_models,
)
from evenhand._render.tables.table import bounds, side_of
from evenhand.v1 import results_pb2 as pb

MOST_NAMED = 3


def of_fit(summary: pb.FitSummary) -> list[str]:
    if summary.criteria:
        return [
            f"On {quoted(fit.criterion)}: {' '.join(of_fit(fit)[:2])}" for fit in summary.criteria
        ]
    rated = [row for row in summary.leaderboard if row.HasField("rank_best")]
    if len(rated) < 2:
        if not summary.converged or summary.settings.HasField("steps"):
            return ["This fit has no intervals, so it cannot say that any model is better."]
        return ["No two models have a vote with an outcome, so there is nothing to rank."]
    return [
        *_leader(summary, rated),
        *_baseline(summary),
        *_fit_biases(summary),
        _whose_preferences(summary),
    ]


def _name(row: pb.Standing) -> str:
    return quoted(row.model) + (" (provisional)" if row.provisional else "")


def _leader(summary: pb.FitSummary, rated: Sequence[pb.Standing]) -> Iterator[str]:
    baseline = summary.settings.baseline
    group = next((row.group for row in rated if row.model == baseline), 0)
    rows = [row for row in rated if row.group == group]
    settled = [row for row in rows if not row.provisional]
    leader = rows[0] if rows[0].rank_worst == 1 else settled[0]
    name, field = _name(leader), counted(len(rows), "model")
    doubts = doubts_on(summary, *(row.model for row in (leader, *rows[:2])), baseline)
    if len(rows) == 1:
        yield f"{name} has met no other model."
    elif leader.rank_worst > 1:
        is_first = leader is rows[0]
        top = "has the highest rating" if is_first else "leads those that are not provisional"
        yield (
            f"No model is clearly the best of the {len(rows):,}. {name} {top}, but could be as low "
            f"as rank {leader.rank_worst:,}."
        )
    elif doubts or leader.provisional:
        yield f"{name} comes first of {field}."
    else:
        yield f"{name} is clearly the best of {field}."
    if doubts:
        yield f"Its place is in doubt: see {' and '.join(doubts)} below."
    if apart := len(summary.leaderboard) - len(rows):
        yield f"No votes link it to {counted(apart, 'other model')}."


def _baseline(summary: pb.FitSummary) -> Iterator[str]:
    baseline = summary.settings.baseline
    rows = [r for r in summary.leaderboard if r.HasField("vs_baseline") and r.model != baseline]
    if not (has_baseline(summary) and rows):
        return
    sides = [side_of(row.vs_baseline, 0.5) for row in rows]
    doubts = doubts_on(summary, baseline)
    how = "apparently" if doubts else "clearly"
    words = {1: f"{how} better", 0: "too close to call", -1: f"{how} worse"}
    parts = []
    for side, phrase in words.items():
        if names := [_name(row) for row, own in zip(rows, sides, strict=True) if own == side]:
            if len(names) > MOST_NAMED + 1:
                names[MOST_NAMED:] = [f"{len(names) - MOST_NAMED:,} more"]
            parts.append(f"{joined(names)} {'is' if len(names) == 1 else 'are'} {phrase}")
    sentence = f"Compared with {quoted(baseline)} (the baseline): {'; '.join(parts)}"
    if doubts:
        yield f"{sentence}, but see {' and '.join(doubts)} below."
        return
    warned = warned_models(summary)
    better = [row.model for row, side in zip(rows, sides, strict=True) if side > 0]
    doubted = listed([model for model in better if model in warned], MOST_NAMED)
    yield sentence + (f". Of the better ones, a warning names {doubted}." if doubted else ".")


def _fit_biases(summary: pb.FitSummary) -> Iterator[str]:
    if not summary.effects:
        yield (
            "Nothing is adjusted, so any length, position or family bias is still in the figures."
        )
        return
    yield from _most_moved(summary)
    yield from _biases(summary.effects, LengthScale.of(summary))


def _most_moved(summary: pb.FitSummary) -> Iterator[str]:
    """The model whose win rate the adjustment changes most, and why, if the figures show that."""
    rows = [row for row in summary.leaderboard if row.rank and not row.provisional]
    rows = [row for row in rows if row.model != summary.settings.baseline]
    if not rows:
        return
    # Two models that met only each other move equally, and the flattered one is the news.
    most = max(rows, key=lambda r: (round(abs(r.raw_win_rate - r.win_rate), 6), -r.win_rate))
    name, raw, adjusted = quoted(most.model), most.raw_win_rate, most.win_rate
    removed = joined(removed_controls(summary))
    if any(each.control == BUSY_VOTERS and each.change for each in most.adjustments):
        removed += " and capping the busiest voters"
    removed += " and anchoring to people" if summary.HasField("anchoring") else ""
    cause = cause_of(raw - adjusted, most.adjustments, summary.effects)
    # A bias that helped a loser, or held back a winner, is not why it lost or won.
    if cause and cause.gift * (raw - 0.5) > 0:
        partly = "partly " if abs(cause.gift) < abs(raw - 0.5) / 2 else ""
        yield (
            f"{name} won {'only ' if raw < adjusted else ''}{raw:.1%} of its votes {partly}because "
            f"{cause.clause}. Removing {removed} makes that {adjusted:.1%}."
        )
    else:
        yield (
            f"Removing {removed} moves {name} most, from winning {raw:.1%} of all its votes to "
            f"{adjusted:.1%}{f', as {cause.clause}' if cause else ''}."
        )


def states_every_bias(summary: pb.FitSummary) -> bool:
    """Whether the finding has the size of each bias, so that their table would only repeat it."""
    effects = summary.effects
    is_ranked = sum(row.HasField("rank_best") for row in summary.leaderboard) > 1
    return is_ranked and len(effects) == 1 and side_of(effects[0].coefficient, 0) != 0


def _biases(effects: Sequence[pb.Effect], scale: LengthScale) -> Iterator[str]:
    """A sentence for each of the strongest clear effects, with at most one for a control."""
    clear = [effect for effect in effects if side_of(effect.coefficient, 0)]
    clear.sort(key=lambda effect: abs(scale.chance(effect).estimate - 0.5))
    strongest = {effect.control: effect for effect in clear}
    for effect in sorted(strongest.values(), key=clear.index, reverse=True)[:MOST_NAMED]:
        chance, advantage = scale.chance(effect), scale.advantage(effect.control).phrase
        start = f"With the judge {quoted(effect.judge)}, an" if effect.judge else "An"
        yield (
            f"{start} answer that {advantage} beats an equal one {chance.estimate:.0%} of the time "
            f"({bounds(chance, '.0%')})."
        )
    if unclear := list(dict.fromkeys(e.control for e in effects if e.control not in strongest)):
        yield f"The votes show no clear effect of {', '.join(unclear)}."


def _whose_preferences(summary: pb.FitSummary) -> str:
    if summary.HasField("anchoring"):
        labels = counted(summary.anchoring.labels, "label")
        return f"The figures estimate what people prefer, from {labels} and the judges' votes."
    return "These are the judges' preferences, which may differ from people's."


def of_audit(summary: pb.AuditSummary) -> list[str]:
    if not summary.HasField("voter_audit"):
        return _of_judges(summary)
    on_judges = _of_judges(summary) if summary.judges else []
    return [*voter_tables.sentences(summary.voter_audit), *on_judges]


def _of_judges(summary: pb.AuditSummary) -> list[str]:
    def named(verdict: str) -> str:
        return listed(j.judge for j in summary.judges if audit_tables.verdict(j) == verdict)

    limit = f"{100 * FLAG_ABOVE:g} points"
    flagged = [judge for judge in summary.judges if judge.flagged]
    if all(audit_tables.verdict(judge) == audit_tables.UNKNOWN for judge in summary.judges):
        reasons = dict.fromkeys(j.absent.get("favoritism_margin", "") for j in summary.judges)
        sentences = [f"These votes cannot measure any judge's favouritism: {'; '.join(reasons)}."]
    else:
        first = f"No judge is flagged for favouring its own family by over {limit}."
        if who := named(audit_tables.FLAGGED):
            first = f"Flagged for favouring their own family by over {limit}: {who}."
        sentences = [first]
        by_chance = listed(j.judge for j in flagged if side_of(j.favoritism_margin, 0) <= 0)
        could_be = listed(
            j.judge
            for j in summary.judges
            if j.HasField("favoritism_margin")
            and not j.flagged
            and side_of(j.favoritism_margin, FLAG_ABOVE) >= 0
        )
        sentences += [
            sentence.format(names)
            for sentence, names in (
                ("For {}, that could still be chance.", by_chance),
                ("There is clear but smaller favouritism for {}.", named(audit_tables.LEANS)),
                (f"The votes cannot rule out a margin over {limit} for {{}}.", could_be),
                ("It cannot be measured for {}.", named(audit_tables.UNKNOWN)),
            )
            if names
        ]
    others = [effect for effect in summary.effects if effect.control != "family"]
    return [*sentences, *_biases(others, LengthScale("tanh"))]
