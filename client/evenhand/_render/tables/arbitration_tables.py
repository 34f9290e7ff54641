"""What to show of an arbitration."""

from collections.abc import Iterator

from evenhand._core.text import counted
from evenhand._render.tables.table import TextTable, figure, number, votes_phrase
from evenhand.v1 import results_pb2 as pb


def headline(summary: pb.ArbitrationSummary) -> str:
    pairs = counted(summary.pairs, "pair")
    return f"{votes_phrase(summary)} on {pairs}; {summary.undecided:,} without a verdict"


def tables(summary: pb.ArbitrationSummary) -> Iterator[TextTable]:
    settings = summary.settings
    rows = [
        [
            each.model,
            number(each.win_rate, ".1%"),
            number(each.loss_rate, ".1%"),
            number(each.tie_rate, ".1%"),
        ]
        for each in sorted(summary.records, key=lambda record: -record.win_rate)
    ]
    note = (
        f"Rule: {settings.rule}. Quorum: {settings.quorum}. Recused to weight "
        f"{settings.recusal_weight:g}: {counted(summary.recused_ballots, 'ballot')}."
    )
    yield TextTable("The panel's verdicts", ["Model", "Won", "Lost", "Tied"], rows, note=note)
    yield _learned(summary.learned)


def _learned(rule: pb.LearnedRule) -> TextTable:
    columns = {
        "Judge": [row.judge for row in rule.judges],
        "Weight": [number(row.weight, "+.3f") for row in rule.judges],
        "Accuracy": [figure(row, "accuracy", ".1%") for row in rule.judges],
    }
    note = f"Learnt from {counted(rule.labels, 'label')}."
    if rule.HasField("best_judge_accuracy"):
        note += (
            f" Cross-validated, the rule agrees with {rule.cross_validated_accuracy:.1%} of them, "
            f"and the best single judge, {rule.best_judge}, with {rule.best_judge_accuracy:.1%}."
        )
    return TextTable.of_columns("Whom the panel believes", columns, ["Judge"], note)
