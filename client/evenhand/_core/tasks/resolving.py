"""Checks a task against its votes and fills in its defaults, as its kind and options declare."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from evenhand._core.checks import check_choice, check_columns, check_name, check_range
from evenhand._core.errors import InputError
from evenhand._core.tasks.criteria import check_one_criterion
from evenhand._core.tasks.kinds import FIT, kind_of
from evenhand._core.tasks.options import Option, declared
from evenhand._core.tasks.pins import pin_of
from evenhand._core.tasks.selection import check_names_match, resolve_selection
from evenhand._core.text import quoted
from evenhand._core.votes.columns import COLUMN_TYPES, model_id
from evenhand._core.votes.controls import FEATURE, STYLE_COLUMNS, control
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import Task


def resolve(task: Task, catalog: Catalog, present: Collection[str]) -> Task:
    """A copy of the task with its defaults filled in, or an `InputError` that names the option.

    `present` is what `contents_of` gives. A set with no votes has every column that it needs.
    """
    resolved = Task()
    resolved.CopyFrom(task)
    kind, settings = kind_of(resolved)
    if not catalog.vote_count:
        present = COLUMN_TYPES
    check_columns(kind.title, kind.needs, present)
    if kind is not FIT:
        check_one_criterion(kind.title, catalog.criteria)
    _check_families(families_in(settings))
    if kind.defaults:
        kind.defaults(settings, present)
    fill_defaults(settings, kind.options)
    for name, option in options_set(settings, kind.options).items():
        check_columns(name, option.needs, present)
        value = getattr(settings, name)
        check_option(name, value, option)
        if option.one_of == "models" and value not in pin_of(resolved.fit).models:
            _check_model(name, value, catalog)
        if option.one_of == "judges":
            check_name(f"the {name} judge", value, catalog.judges)
    if kind is FIT:
        resolve_selection(settings)
        if not catalog.batch_rows:  # A board's exclusions outlast its votes, so it only warns.
            check_names_match(settings, catalog)
    if kind.check:
        kind.check(settings, present)
    return resolved


def fill_defaults(settings: Any, options: type) -> None:
    for name, option in declared(options).items():
        if option.default is not None and not settings.HasField(name):
            setattr(settings, name, option.default)


def options_set(settings: Any, options: type) -> dict[str, Option]:
    """The options that are set in a kind's message, but for those that are switched off."""
    names = (field.name for field, value in settings.ListFields() if value is not False)
    return {name: declared(options)[name] for name in names}


def controls_in(settings: Any) -> Sequence[str]:
    """The controls that a kind's message names. Not every kind takes any."""
    return settings.controls.names if hasattr(settings, "controls") else ()


def families_in(settings: Any) -> Mapping[str, str]:
    return getattr(settings, "families", {})


def columns_used(resolved: Task, present: Collection[str]) -> list[str]:
    """The columns to send. Those in the kind's `on_demand` are sent only if they are needed."""
    kind, settings = kind_of(resolved)
    options = options_set(settings, kind.options).values()
    needed = {*kind.needs, *(name for option in options for name in option.needs)}
    needed |= {name for each in controls_in(settings) for name in control(each).needs}
    if resolved.fit.HasField("baseline"):  # The gate checks these without being asked.
        needed |= {*STYLE_COLUMNS} if "length" in controls_in(settings) else set()
        needed |= set() if resolved.fit.HasField("by_category") else {"category"}
    return [
        name
        for name in present
        if name in needed or (FEATURE if name.startswith(FEATURE) else name) not in kind.on_demand
    ]


def check_option(name: str, value: Any, option: Option) -> None:
    """Refuses a value that is not among an option's choices, or not in its range."""
    if option.choices:
        check_choice(name, value, option.choices)
    if option.least is not None:
        check_range(name, value, option.least, option.most)


def _check_model(option: str, name: str, catalog: Catalog) -> None:
    if catalog.models:
        check_name(option, name, catalog.models)
    elif not catalog.num_models:
        raise InputError(f"there are no votes, so none is on the {option} {quoted(name)}; add some")
    elif model_id(catalog, name) is None:
        wanted = f"it must be an id below {catalog.num_models}"
        raise InputError(f"{option} {quoted(name)} is not in the votes; {wanted}")


def _check_families(families: Mapping[str, str]) -> None:
    for pattern, family in families.items():
        if not pattern.strip() or not family.strip():
            raise InputError(f"families has an empty side in {quoted(pattern)} = {quoted(family)}")
