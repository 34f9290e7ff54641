"""A task's settings, in words."""

from typing import Any

from evenhand._render.tables.table import TextTable


def _as_strings(settings: Any) -> dict[str, str]:
    shown = {}
    for field, value in settings.ListFields():
        if field.name == "controls":
            value = ",".join(value.names) or "none"
        elif field.name == "families":
            value = ", ".join(map(":".join, sorted(value.items())))
        elif field.name == "require":
            value = ", ".join(f"{name}:{bar:g}" for name, bar in sorted(value.items()))
        elif not isinstance(value, str | int | float):
            value = ",".join(value)
        shown[field.name] = ("yes" if value else "no") if isinstance(value, bool) else str(value)
    return shown


def settings_table(settings: Any) -> TextTable:
    return TextTable("Settings", ["Option", "Value"], list(_as_strings(settings).items()), (0, 1))


def settings_phrase(settings: Any) -> str:
    return "; ".join(map("=".join, _as_strings(settings).items())) or "the defaults"
