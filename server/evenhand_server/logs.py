"""Logs on stderr: JSON lines for machines, text for a terminal."""

import logging
import sys

from pythonjsonlogger.json import JsonFormatter

from evenhand._core.checks import check_choice
from evenhand._core.text import printable


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        job = f" [job {record.job_id}]" if hasattr(record, "job_id") else ""
        return printable(super().formatMessage(record) + job)


def configure_logs(style: str) -> None:
    check_choice("the log format", style, ("auto", "json", "text"))
    handler = logging.StreamHandler()
    if style == "text" or (style == "auto" and sys.stderr.isatty()):
        handler.setFormatter(_TextFormatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    else:
        names = {"levelname": "level", "name": "logger"}
        fields = ["levelname", "name", "process", "message"]
        handler.setFormatter(JsonFormatter(fields, rename_fields=names, timestamp=True))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("evenhand_server").setLevel(logging.INFO)
