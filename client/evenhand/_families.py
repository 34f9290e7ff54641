"""Which vendor's family a model or a judge belongs to."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from evenhand._errors import InputError
from evenhand._text import listed, quoted


def family_of(name: str, families: Mapping[str, str]) -> str | None:
    return families_of([name], families)[0]


def families_of(names: Iterable[str], families: Mapping[str, str]) -> list[str | None]:
    """Patterns, names and families all ignore letter case. None is unknown."""
    table = [(key.strip().casefold(), family.strip().casefold()) for key, family in families.items()]
    found = []
    for name in names:
        folded = name.casefold()
        matches = {
            family: pattern
            for pattern, family in table
            if pattern == folded or fnmatchcase(folded, pattern)
        }
        if len(matches) > 1:
            raise InputError(
                f"{quoted(name)} matches the families {listed(sorted(matches))} through "
                f"{listed(sorted(matches.values()))}; narrow one of those patterns"
            )
        found.append(next(iter(matches), None))
    return found
