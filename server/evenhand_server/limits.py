"""What the service refuses, and how long it keeps things."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

from evenhand._core.checks import check_choice
from evenhand._core.errors import InputError
from evenhand._core.gate.boundary import MOST_CATEGORIES
from evenhand._core.tasks.criteria import MOST_CRITERIA
from evenhand._core.text import quoted

# The reference descent indexes a pair of models in 32 bits. No dense matrix is that large either.
MOST_DENSE_MODELS_POSSIBLE = 46_000


@dataclass(frozen=True)
class Limits:
    max_votes: int = 20_000_000
    max_models: int = 100_000
    max_dense_models: int = 5_000
    max_judges: int = 100_000
    max_audit_judges: int = 64
    max_categories: int = MOST_CATEGORIES
    max_criteria: int = MOST_CRITERIA
    max_name_length: int = 256
    max_labels: int = 16
    max_family_patterns: int = 500
    max_controls: int = 64
    max_steps: int = 100_000
    max_replicates: int = 10_000
    max_judge_terms: int = 1_000
    max_queued_bytes: int = 4 << 30
    max_boards: int = 1_000
    max_batches: int = 100_000
    max_batch_bytes: int = 500_000_000
    max_board_cache_bytes: int = 500_000_000
    max_board_results: int = 1_000
    max_events: int = 1_000_000
    max_score_series: int = 50_000
    job_seconds: float = 3_600
    upload_seconds: float = 120
    queue_seconds: float = 86_400
    result_seconds: float = 86_400
    job_record_seconds: float = 604_800
    stale_score_seconds: float = 300

    @classmethod
    def load(cls, overrides: Sequence[str] = ()) -> Self:
        """Reads the EVENHAND_<NAME> variables, and then overrides of the form name=value."""
        kinds = {field.name: field.type for field in fields(cls)}
        given = {name: text for name in kinds if (text := os.getenv(f"EVENHAND_{name.upper()}"))}
        flagged: dict[str, str] = {}
        for override in overrides:
            name, _, text = override.partition("=")
            name = name.strip().lower().replace("-", "_")
            check_choice("the limit", name, list(kinds))
            if flagged.setdefault(name, text) != text:
                raise InputError(f"--limit gives {name} twice; keep one")
        given |= flagged
        values = {name: _positive(name, text, kinds[name] is int) for name, text in given.items()}
        if values.get("max_models", math.inf) <= MOST_DENSE_MODELS_POSSIBLE:
            values.setdefault("max_dense_models", values["max_models"])
        if values.get("max_dense_models", 0) > MOST_DENSE_MODELS_POSSIBLE:
            raise InputError(f"max_dense_models cannot be over {MOST_DENSE_MODELS_POSSIBLE:,}")
        return cls(**values)  # type: ignore[arg-type]

    def check(self, name: str, what: str, amount: float) -> None:
        if amount > (limit := getattr(self, name)):
            raise InputError(
                f"{what} is {amount:,.0f}, over the limit of {limit:,.0f}; "
                f"lower it, or raise EVENHAND_{name.upper()} where the job runs",
                "LIMIT_EXCEEDED",
            )


def _positive(name: str, text: str, whole: bool) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < 1e15:
        raise InputError(f"the limit {name} is {quoted(text)}; it must be a positive number")
    return int(value) if whole else value
