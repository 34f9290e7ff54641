"""Makes a `Table` of an evaluation tool's log, with the one metric that is to be its score."""

from dataclasses import replace

from evenhand._core.controls import FEATURE
from evenhand._core.text import letters
from evenhand._files.headers import Headers
from evenhand._files.table import Table
from evenhand._files.tools import Log


def log_table(name: str, log: Log, headers: Headers) -> Table:
    """`--column score=NAME` picks among several metrics, which the table has as `given`."""
    metrics = list(
        dict.fromkeys(key for record in log.records for key in record.get("metrics", ()))
    )
    wanted = headers.mapped.get("score")
    alike = [key for key in metrics if wanted is None or letters(key) == letters(wanted)]
    chosen = [wanted] if wanted in metrics else alike
    records = log.records
    if len(chosen) == 1:
        records = [each | {"score": each["metrics"].get(chosen[0])} for each in records]
        headers = Headers(
            {k.removeprefix(FEATURE): v for k, v in headers.mapped.items()} | {"score": "score"}
        )
    table = Table.of_records(name, log.unit, records, log.places, headers).without(
        FEATURE + "metrics"
    )
    return replace(table, tool=log.tool, given=metrics or table.given)
