"""Finds the policy for a command, and `evenhand init`, which writes one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from evenhand._cli.console import say
from evenhand._cli.options import ColumnNames, Criteria, Values, VoteFiles
from evenhand._core.errors import InputError
from evenhand._core.text import quoted

if TYPE_CHECKING:
    from evenhand._policy.policy import Policy


@dataclass
class PolicyFlags:
    config: Annotated[
        Path | None,
        Option(
            metavar="FILE.toml",
            help="The policy file to take options from. A flag overrides the file.  "
            "[default: the nearest evenhand.toml, in this folder or above]",
        ),
    ] = None
    no_config: Annotated[bool, Option("--no-config", help="Ignore any policy file.")] = False

    def under(self, *flags: dict[str, Any]) -> "Policy":
        """The policy, or an empty one, with these groups of flags laid over it."""
        from evenhand._policy.files import find_policy
        from evenhand._policy.policy import Policy

        if self.no_config and self.config:
            raise InputError("--config and --no-config do not go together; give one")
        try:
            path = self.config or find_policy(Path.cwd())
        except InputError:
            if not self.no_config:
                raise
            path = Path("the policy")
        policy = Policy()
        if path and self.no_config:
            policy = Policy(_loosened=[f"--no-config set {path.name} aside"])
        elif path:
            policy = Policy.from_file(path)
            say(f"Using the policy in {path}")
        return policy._with_flags({name: value for each in flags for name, value in each.items()})


def init(
    files: Annotated[
        list[str] | None,
        Argument(
            metavar="[[NAME=]FILE...]",
            help="Files of votes, scores or answers. Their models, categories and criteria "
            "are used to fill in the policy.",
        ),
    ] = None,
    column: ColumnNames = None,
    values: Values = None,
    criterion: Criteria = None,
    baseline: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="The model that candidates must beat.  [default: guessed from the files]",
        ),
    ] = None,
) -> None:
    """Write a policy file, evenhand.toml, in this folder.

    A policy holds your release rules, so that you need not repeat them as flags. The file has
    comments that explain its keys.
    """
    from evenhand._files.votes.reading import open_tables
    from evenhand._files.write.destinations import replacing
    from evenhand._policy.files import FILE_NAME, find_policy
    from evenhand._policy.template import Survey, policy_text

    if (existing := find_policy(Path.cwd())) and existing.parent == Path.cwd():
        raise InputError(f"{existing.name} has a policy already; edit that, or remove it first")
    source, survey = VoteFiles(files or [], column, values, criterion), Survey()
    if source.files:
        tables = open_tables(source.files, source.column_map())
        survey = Survey.of(tables, source.value_map(), source.criterion or ())
    baseline = survey.baseline(baseline)
    with replacing(FILE_NAME) as draft:
        draft.write_text(policy_text(survey, baseline, source.reading()), "utf-8")
    if baseline:
        print(f"Wrote {FILE_NAME}, with the baseline {quoted(baseline)}. Check it, and commit it.")
    else:
        print(f"Wrote {FILE_NAME}. Name the baseline in it, and commit it.")
