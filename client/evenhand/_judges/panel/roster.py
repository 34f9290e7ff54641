"""A panel's judges and their families, and the warning for a panel with too few families."""

import logging
from collections.abc import Mapping, Sequence

from evenhand._core.errors import InputError
from evenhand._core.votes.families import families_of, unknown_family_message, with_judges
from evenhand._judges.panel.judge import Judge
from evenhand.v1 import results_pb2

log = logging.getLogger("evenhand")


class Roster:
    def __init__(self, judges: Sequence[Judge], families: Mapping[str, str]) -> None:
        names = [judge.name.casefold() for judge in judges]
        if not names or len(set(names)) < len(names):
            raise InputError("a panel needs at least one judge, and a different name for each")
        self.judges = tuple(judges)
        described = [(judge.name, judge.model or judge.name, judge.family) for judge in judges]
        self.families = with_judges(families, described)
        self._family = dict(zip(names, families_of(names, self.families), strict=True))

    def family(self, judge: Judge) -> str | None:
        return self._family[judge.name.casefold()]

    def families_of_models(self, models: Sequence[str]) -> dict[str, str | None]:
        """Returns each model's family, and logs the models and judges that have none."""
        family = dict(zip(models, families_of(models, self.families), strict=True))
        unknown = [model for model in models if not family[model]]
        unknown += [judge.name for judge in self.judges if not self.family(judge)]
        if unknown and self.families:
            log.warning("UNKNOWN_FAMILY: %s", unknown_family_message(unknown))
        return family

    def warnings(self) -> list[results_pb2.Warning]:
        closed, opened = (
            {self.family(judge) for judge in self.judges if judge.open_weights == is_open} - {None}
            for is_open in (False, True)
        )
        if min(len(closed), len(opened)) >= 2 and len(closed | opened) >= 4:
            return []
        message = (
            f"The panel's judges come from {len(closed)} closed and {len(opened)} open-weight "
            "known model families, so one vendor's preferences can decide the result. Use two "
            "closed and two open-weight judges, all of different families."
        )
        return [results_pb2.Warning(code="WEAK_PANEL", message=message)]
