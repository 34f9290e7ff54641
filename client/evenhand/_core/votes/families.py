"""Which vendor's family a model or a judge belongs to."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import translate

import numpy as np

from evenhand._core.errors import InputError
from evenhand._core.text import listed, name_key, quoted


def with_judges(
    families: Mapping[str, str], judges: Iterable[tuple[str, str, str | None]]
) -> dict[str, str]:
    """The table, with entries for the name and the model of each (name, model, family) judge.

    A judge whose family is None takes the family that the table gives its model.
    """
    table = dict(families)
    for name, model, stated in judges:
        if family := stated or families_of([model], families)[0]:
            for key in (name, model):
                if name_key(table.setdefault(key, str(family))) != name_key(str(family)):
                    both = listed([table[key], family])
                    raise InputError(f"{quoted(key)} is given the families {both}; keep one")
    return table


def families_of(names: Iterable[str], families: Mapping[str, str]) -> list[str | None]:
    """Each name's family, or None if no pattern matches it. Letter case is ignored."""
    names = list(names)
    folded = np.array([name.casefold() for name in names], np.dtypes.StringDType())
    all_matches: list[dict[str, str]] = [{} for _ in names]
    for key, family in families.items():
        pattern, kin = key.strip().casefold(), name_key(family)
        is_match = re.compile(translate(pattern)).match
        # For speed, only the names that contain the pattern's longest literal part are matched.
        plain = max(re.split(r"\[.*\]|[*?[]", pattern, flags=re.DOTALL), key=len)
        for place in np.flatnonzero(np.strings.find(folded, plain) >= 0).tolist():
            if is_match(name := folded[place]) or name == pattern:
                all_matches[place][kin] = pattern
    found = []
    for name, matches in zip(names, all_matches, strict=True):
        if len(matches) > 1:
            raise InputError(
                f"{quoted(name)} matches the families {listed(sorted(matches))} through "
                f"{listed(sorted(matches.values()))}; narrow one of those patterns"
            )
        found.append(next(iter(matches), None))
    return found


def unknown_family_message(names: Iterable[str]) -> str:
    return (
        f"No family is known for {listed(names)}, so no bias of a judge for its own family is "
        "measured or removed for them. Add them to the [families] table."
    )
