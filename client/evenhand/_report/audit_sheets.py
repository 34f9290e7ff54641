"""What to show of an audit."""

from collections.abc import Iterator, Sequence

from evenhand._core.text import counted
from evenhand._report.fit_sheets import effects_sheet
from evenhand._report.sheet import ABSENT, Sheet, bounds, figure, votes_phrase
from evenhand.v1 import results_pb2 as pb


def headline(summary: pb.AuditSummary) -> str:
    return f"{votes_phrase(summary)} from {counted(len(summary.judges), 'judge')}"


def sheets(summary: pb.AuditSummary) -> Iterator[Sheet]:
    judges = summary.judges
    yield Sheet(
        "Self-preference",
        ["Judge", "Family", "Margin", "95% interval", "Vs others", "Flag"],
        [
            [
                judge.judge,
                judge.family or ABSENT,
                figure(judge, "favoritism_margin", "+.3f"),
                bounds(judge.favoritism_margin, "+.3f"),
                figure(judge, "margin_vs_other_families", "+.3f"),
                "FLAGGED" if judge.flagged else "",
            ]
            for judge in judges
        ],
        (0, 1, 5),
        "Margin is how much more its own family wins before this judge than before the rest; over "
        "0.10 is flagged. Vs others counts only the judges of other families.",
    )
    yield _reliability(summary)
    yield effects_sheet(summary.effects, "tanh")
    by_judge = [{record.model: record for record in judge.records} for judge in judges]
    yield Sheet(
        "Wins/losses/ties in percent, by judge",
        ["Model", "Panel", *(judge.judge for judge in judges)],
        [
            [panel.model, _record(panel), *(_record(own.get(panel.model)) for own in by_judge)]
            for panel in sorted(summary.panel_records, key=lambda record: -record.win_rate)
        ],
    )
    yield Sheet(
        "Agreement between judges",
        ["Judge", "Judge", "Pairs", "Same verdict", "Kappa"],
        [
            [a.judge_a, a.judge_b, f"{a.pairs:,}", f"{a.agreement:.1%}", figure(a, "kappa", ".2f")]
            for a in summary.agreements
        ],
        (0, 1),
    )
    yield Sheet(
        "Ranks that change when a judge is left out",
        ["Without", "Changes"],
        [
            [judge.judge, _rank_changes(judge.rank_changes)]
            for judge in judges
            if "rank_changes" not in judge.absent
        ],
        (0, 1),
    )
    yield Sheet(
        "Figures that the votes cannot give",
        ["Judge", "Figure", "Because"],
        [[judge.judge, *entry] for judge in judges for entry in sorted(judge.absent.items())],
        (0, 1, 2),
    )


def _reliability(summary: pb.AuditSummary) -> Sheet:
    judges, note = summary.judges, ""
    columns = {
        "Judge": [judge.judge for judge in judges],
        "Votes": [f"{judge.votes:,}" for judge in judges],
        "Abstained": [f"{judge.abstention_rate:.1%}" for judge in judges],
        "Order consistency": [figure(judge, "order_consistency", ".1%") for judge in judges],
    }
    if summary.settings.HasField("gold"):
        columns["Accuracy"] = [figure(judge, "gold_accuracy", ".1%") for judge in judges]
        columns["95% interval"] = [bounds(judge.gold_accuracy_interval, ".1%") for judge in judges]
        columns["Kappa"] = [figure(judge, "gold_kappa", ".2f") for judge in judges]
        columns["Its interval"] = [bounds(judge.gold_kappa_interval, ".2f") for judge in judges]
        note = f"Accuracy and kappa are against {summary.settings.gold}."
    return Sheet.of_columns("Reliability", columns, ["Judge"], note)


def _rank_changes(changes: Sequence[pb.RankChange], most: int = 8) -> str:
    by_rank = sorted(changes, key=lambda change: change.rank)
    shown = [f"{c.model} {c.rank}→{figure(c, 'rank_without', 'd')}" for c in by_rank[:most]]
    more = f" and {len(changes) - most} more" if len(changes) > most else ""
    return (", ".join(shown) or "none") + more


def _record(record: pb.Record | None) -> str:
    if record is None:
        return ABSENT
    return "/".join(f"{100 * r:.0f}" for r in (record.win_rate, record.loss_rate, record.tie_rate))
