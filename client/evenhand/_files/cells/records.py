"""Records that are made when asked for, so that a million of them need not be held at once."""

from collections.abc import Callable, Sequence
from typing import Any

Record = dict[str, Any]


class LazyRecords(Sequence[Record]):
    def __init__(self, count: int, make: Callable[[int], Record]) -> None:
        self._count, self._make = count, make

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._make(range(self._count)[index])
