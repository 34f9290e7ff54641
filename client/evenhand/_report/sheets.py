"""What to show of each result, as plain tables that the terminal and the page both draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand._text import counted
from evenhand.v1 import results_pb2 as pb

AnySummary = pb.FitSummary | pb.AuditSummary | pb.ArbitrationSummary
ABSENT = "–"

_UNITS = {
    "linear": "per unit of length",
    "tanh": "per unit of tanh(Δ / RMS)",
    "relative": "per unit of Δ / total length",
    "position": "for being shown first",
    "family": "for being of the judge's family",
}


@dataclass(frozen=True)
class Sheet:
    """`text_columns` hold names, and are set flush left; the others hold figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    note: str = ""


def sheets(summary: AnySummary) -> list[Sheet]:
    if isinstance(summary, pb.FitSummary):
        found = [
            _leaderboard(summary),
            _effects(summary.effects, summary.settings.length_shape),
            _adjustments(summary),
            *map(_leaderboard, summary.categories),
        ]
    elif isinstance(summary, pb.AuditSummary):
        found = list(_audit(summary))
    else:
        found = [_verdicts(summary)]
    return [sheet for sheet in found if sheet.rows]


def headline(summary: AnySummary) -> str:
    votes = f"{counted(summary.votes, 'vote')} ({counted(summary.abstentions, 'abstention')})"
    if isinstance(summary, pb.AuditSummary):
        return f"{votes} from {counted(len(summary.judges), 'judge')}"
    if isinstance(summary, pb.ArbitrationSummary):
        return (
            f"{votes} on {counted(summary.pairs, 'pair')}; {summary.undecided:,} without a verdict"
        )
    removed = ", ".join(dict.fromkeys(effect.control for effect in summary.effects))
    return (
        f"{votes} on {counted(len(summary.models), 'model')}; biases removed: {removed or 'none'}"
    )


def warnings(summary: AnySummary) -> list[tuple[str, str]]:
    found = [(warning.code, warning.message) for warning in summary.warnings]
    for board in summary.categories if isinstance(summary, pb.FitSummary) else ():
        found += [(w.code, f"In {board.category}: {w.message}") for w in board.warnings]
    return found


def _figure(row: Any, name: str, form: str) -> str:
    if not row.HasField(name):
        return ABSENT
    value = getattr(row, name)
    return format(value.estimate if isinstance(value, pb.Estimate) else value, form)


def _bounds(estimate: pb.Estimate, form: str) -> str:
    return (
        f"{estimate.low:{form}} to {estimate.high:{form}}" if estimate.HasField("low") else ABSENT
    )


def _leaderboard(summary: pb.FitSummary) -> Sheet:
    board = summary.leaderboard

    def place(row: pb.Standing) -> str:
        unsure = row.rank_best != row.rank_worst
        return _figure(row, "rank", "d") + f" ({row.rank_best}–{row.rank_worst})" * unsure

    columns = {
        "Rank": [place(row) for row in board],
        "Model": [row.model for row in board],
        "Rating": [_figure(row, "rating", ".0f") for row in board],
    }
    note = "Win is with the biases removed and Raw without; both depend on whom a model met."
    if summary.settings.HasField("baseline"):
        columns["Vs base"] = [_figure(row, "vs_baseline", ".1%") for row in board]
        columns["95% interval"] = [
            _bounds(row.vs_baseline, ".1%").replace("% to ", "–") for row in board
        ]
        note = f"Vs base is the debiased chance of beating {summary.settings.baseline}. {note}"
    else:
        columns["95% interval"] = [_bounds(row.rating, ".0f") for row in board]
    columns["Win"] = [f"{row.win_rate:.1%}" for row in board]
    columns["Raw"] = [f"{row.raw_win_rate:.1%}" for row in board]
    columns["Votes"] = [f"{row.votes:,}" for row in board]
    if any(row.group for row in board):
        columns["Group"] = [str(row.group + 1) for row in board]
    title = f"Leaderboard: {summary.category}" if summary.HasField("category") else "Leaderboard"
    rows = list(zip(*columns.values(), strict=True))
    return Sheet(title, list(columns), rows, (0, 1), "" if summary.HasField("category") else note)


def _effects(effects: Sequence[pb.Effect], length_shape: str) -> Sheet:
    per_judge = any(effect.judge for effect in effects)
    rows = [
        [
            *[effect.judge] * per_judge,
            effect.control,
            f"{effect.coefficient.estimate:+.3g}",
            _bounds(effect.coefficient, "+.3g"),
            _UNITS.get(
                length_shape if effect.control == "length" else effect.control,
                "per unit of (a − b) / (a + b)",
            ),
        ]
        for effect in sorted(effects, key=lambda effect: effect.control if per_judge else "")
    ]
    header = [*["Judge"] * per_judge, "Bias", "Log-odds", "95% interval", ""]
    note = "Prompt effects shrink these towards zero." * any(effect.shrunk for effect in effects)
    return Sheet("Biases", header, rows, (0, int(per_judge), len(header) - 1), note)


def _adjustments(summary: pb.FitSummary) -> Sheet:
    """With one control, Win minus Raw already says it all."""
    moved = [row for row in summary.leaderboard if len(row.adjustments) > 1]
    controls = [move.control for row in moved[:1] for move in row.adjustments]
    rows = [
        [
            row.model,
            f"{row.raw_win_rate:.1%}",
            *(f"{100 * move.change:+z.1f}" for move in row.adjustments),
            f"{row.win_rate:.1%}",
        ]
        for row in moved
    ]
    return Sheet("From raw to adjusted, in points", ["Model", "Raw", *controls, "Win"], rows)


def _record(record: pb.Record | None) -> str:
    if record is None:
        return ABSENT
    return "/".join(f"{100 * r:.0f}" for r in (record.win_rate, record.loss_rate, record.tie_rate))


def _audit(summary: pb.AuditSummary) -> Iterator[Sheet]:
    judges = summary.judges
    yield Sheet(
        "Self-preference",
        ["Judge", "Family", "Margin", "95% interval", "Vs others", "Flag"],
        [
            [
                judge.judge,
                judge.family or ABSENT,
                _figure(judge, "favoritism_margin", "+.3f"),
                _bounds(judge.favoritism_margin, "+.3f"),
                _figure(judge, "margin_vs_other_families", "+.3f"),
                "FLAGGED" * judge.flagged,
            ]
            for judge in judges
        ],
        (0, 1, 5),
        "Margin is how much more its own family wins before this judge than before the rest; over "
        "0.10 is flagged. Vs others counts only the judges of other families.",
    )
    gold = [("gold_accuracy", ".1%"), ("gold_kappa", ".2f")] * summary.settings.HasField("gold")
    yield Sheet(
        "Reliability",
        ["Judge", "Votes", "Abstained", "Order consistency", *["Accuracy", "Kappa"][: len(gold)]],
        [
            [
                judge.judge,
                f"{judge.votes:,}",
                f"{judge.abstention_rate:.1%}",
                _figure(judge, "order_consistency", ".1%"),
                *(_figure(judge, name, form) for name, form in gold),
            ]
            for judge in judges
        ],
        note=f"Accuracy and kappa are against {summary.settings.gold}." * bool(gold),
    )
    yield _effects(summary.effects, "tanh")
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
            [a.judge_a, a.judge_b, f"{a.pairs:,}", f"{a.agreement:.1%}", _figure(a, "kappa", ".2f")]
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


def _rank_changes(changes: Sequence[pb.RankChange], most: int = 8) -> str:
    by_rank = sorted(changes, key=lambda change: change.rank)
    shown = [f"{c.model} {c.rank}→{_figure(c, 'rank_without', 'd')}" for c in by_rank[:most]]
    return (", ".join(shown) or "none") + f" and {len(changes) - most} more" * (len(changes) > most)


def _verdicts(summary: pb.ArbitrationSummary) -> Sheet:
    settings = summary.settings
    return Sheet(
        "The panel's verdicts",
        ["Model", "Won", "Lost", "Tied"],
        [
            [
                record.model,
                *(f"{r:.1%}" for r in (record.win_rate, record.loss_rate, record.tie_rate)),
            ]
            for record in sorted(summary.records, key=lambda record: -record.win_rate)
        ],
        note=(
            f"Rule: {settings.rule}. Quorum: {settings.quorum}. "
            f"Recused to weight {settings.recusal_weight:g}: "
            f"{counted(summary.recused_ballots, 'ballot')}."
        ),
    )
