"""What to show of an audit."""

from collections.abc import Iterator, Sequence

from evenhand._core.tasks.rules import FLAG_ABOVE
from evenhand._core.text import counted
from evenhand._render.tables import voter_tables
from evenhand._render.tables.biases import LengthScale, effects_table
from evenhand._render.tables.table import (
    ABSENT,
    Figure,
    TextTable,
    bounds,
    figure,
    number,
    side_of,
    votes_phrase,
    with_bounds,
)
from evenhand.v1 import results_pb2 as pb

KAPPA = "Kappa is agreement beyond chance: 0 is none, and 1 is perfect."
FLAGGED, LEANS, UNSURE, CLEAR, UNKNOWN = "FLAGGED", "leans", "unsure", "none found", "not measured"


def verdict(judge: pb.JudgeAudit) -> str:
    """Whether a judge favours its own family, as one of the five labels above."""
    margin = judge.favoritism_margin
    if not judge.HasField("favoritism_margin"):
        return UNKNOWN
    if judge.flagged:
        return FLAGGED
    if side_of(margin, 0) > 0:
        return LEANS
    return CLEAR if side_of(margin, FLAG_ABOVE) < 0 else UNSURE


def title(summary: pb.AuditSummary) -> str:
    if not summary.HasField("voter_audit"):
        return "Audit of the judges"
    return "Audit of the judges and voters" if summary.judges else "Audit of the voters"


def headline(summary: pb.AuditSummary) -> str:
    has_voters = summary.HasField("voter_audit")
    who = [counted(len(summary.judges), "judge")] if summary.judges or not has_voters else []
    who += [counted(summary.voter_audit.voters, "voter")] if has_voters else []
    return f"{votes_phrase(summary)} from {' and '.join(who)}"


def tables(summary: pb.AuditSummary) -> Iterator[TextTable]:
    yield from voter_tables.tables(summary.voter_audit)
    judges = summary.judges
    yield _favouritism(judges)
    yield _cross_checks(summary)
    yield _reliability(summary)
    yield effects_table(summary.effects, LengthScale("tanh"))
    by_judge = [{record.model: record for record in judge.records} for judge in judges]
    rows = [
        [panel.model, _record(panel), *(_record(own.get(panel.model)) for own in by_judge)]
        for panel in sorted(summary.panel_records, key=lambda record: -record.win_rate)
    ]
    header = ["Model", "Panel", *(judge.judge for judge in judges)]
    yield TextTable("Wins/losses/ties in percent, by judge", header, rows)

    rows = [
        [
            a.judge_a,
            a.judge_b,
            number(a.pairs, ","),
            number(a.agreement, ".1%"),
            figure(a, "kappa", ".2f"),
        ]
        for a in summary.agreements
    ]
    header = ["Judge", "Judge", "Pairs", "Same verdict", "Kappa"]
    yield TextTable("Agreement between judges", header, rows, (0, 1), KAPPA)

    measured = [judge for judge in judges if "rank_changes" not in judge.absent]
    rows = [[judge.judge, _rank_changes(judge.rank_changes)] for judge in measured]
    header = ["Without", "Changes"]
    yield TextTable("Ranks that change when a judge is left out", header, rows, (0, 1))

    rows = [[judge.judge, *entry] for judge in judges for entry in sorted(judge.absent.items())]
    header = ["Judge", "Figure", "Because"]
    yield TextTable("Figures that the votes cannot give", header, rows, (0, 1, 2))


def in_points(margin: pb.Estimate) -> pb.Estimate:
    return pb.Estimate(**{field.name: 100 * value for field, value in margin.ListFields()})


def _favouritism(judges: Sequence[pb.JudgeAudit]) -> TextTable:
    margins = [in_points(judge.favoritism_margin) for judge in judges]
    columns = {
        "Judge": [judge.judge for judge in judges],
        "Family": [judge.family or ABSENT for judge in judges],
        "Verdict": list(map(verdict, judges)),
        "Margin": [
            ABSENT if verdict(judge) == UNKNOWN else number(margin.estimate, "+z.1f")
            for judge, margin in zip(judges, margins, strict=True)
        ],
        "95% interval": [bounds(margin, "+z.1f") for margin in margins],
    }
    limit = f"{100 * FLAG_ABOVE:g}"
    note = (
        "Margin is how many more points of win rate a judge gives its own family than the other "
        f"judges do. Over {limit} is {FLAGGED}. Otherwise the verdict is “{LEANS}” if the "
        f"interval is above 0, “{CLEAR}” if it is under {limit}, and “{UNSURE}” if it includes "
        f"both 0 and {limit}."
    )
    texts = ("Judge", "Family", "Verdict")
    return TextTable.of_columns(
        "Family favouritism", columns, texts, note, plot=margins, plot_mark=100 * FLAG_ABOVE
    )


def _cross_checks(summary: pb.AuditSummary) -> TextTable:
    scale = LengthScale("tanh")
    effects = {e.judge: scale.chance(e) for e in summary.effects if e.control == "family"}
    judges = [each for each in summary.judges if verdict(each) != UNKNOWN or each.judge in effects]
    columns = {
        "Judge": [judge.judge for judge in judges],
        "Without siblings": [
            with_bounds(in_points(j.margin_vs_other_families), "+z.1f") for j in judges
        ],
        "Kin wins": [with_bounds(effects.get(j.judge, pb.Estimate()), ".1%") for j in judges],
    }
    note = (
        "These measure favouritism in other ways, so they need not match the margin. Without "
        "siblings is the margin against only the judges of other families, since a judge of the "
        "same family can share the bias and hide it. Kin wins is how often the judge prefers an "
        "answer of its own family to an equally good one, with the other biases removed; 50% "
        "means no bias. The margin can also be high for a judge that only tells good answers from "
        "bad better than the others do."
    )
    return TextTable.of_columns("Two checks on the margin", columns, ["Judge"], note)


def _reliability(summary: pb.AuditSummary) -> TextTable:
    judges = summary.judges
    note = "Order consistency is the share of pairs whose verdict survives swapping the answers."
    columns = {
        "Judge": [judge.judge for judge in judges],
        "Votes": [number(judge.votes, ",") for judge in judges],
        "Abstained": [number(judge.abstention_rate, ".1%") for judge in judges],
        "Order consistency": [figure(judge, "order_consistency", ".1%") for judge in judges],
    }
    if summary.settings.HasField("gold"):
        columns["Accuracy"] = [figure(judge, "gold_accuracy", ".1%") for judge in judges]
        columns["95% interval"] = [bounds(judge.gold_accuracy_interval, ".1%") for judge in judges]
        columns["Kappa"] = [figure(judge, "gold_kappa", ".2f") for judge in judges]
        columns["Its interval"] = [bounds(judge.gold_kappa_interval, ".2f") for judge in judges]
        note += f" Accuracy and kappa are against {summary.settings.gold}. {KAPPA}"
    return TextTable.of_columns("Reliability", columns, ["Judge"], note)


def _rank_changes(changes: Sequence[pb.RankChange], most: int = 8) -> str:
    by_rank = sorted(changes, key=lambda change: change.rank)
    shown = [f"{c.model} {c.rank}→{figure(c, 'rank_without', 'd')}" for c in by_rank[:most]]
    more = f" and {len(changes) - most} more" if len(changes) > most else ""
    return (", ".join(shown) or "none") + more


def _record(record: pb.Record | None) -> str:
    if record is None:
        return ABSENT
    rates = {"won": record.win_rate, "lost": record.loss_rate, "tied": record.tie_rate}
    return Figure("/".join(f"{100 * rate:.0f}" for rate in rates.values()), rates)
