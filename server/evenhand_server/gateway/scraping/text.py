"""Series in Prometheus's text format, rendered by its library and kept ready to send."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

from evenhand_server.gateway.scraping.series import Series

PREFIX = "evenhand_"
# Lines of samples, by the name of their metric.
Lines = dict[str, bytes]


class _Family(Collector):
    def __init__(self, name: str, meaning: str = "") -> None:
        kind = "counter" if name.endswith("_total") else "gauge"
        self.metric = Metric(PREFIX + name.removesuffix("_total"), meaning, kind)

    def collect(self) -> list[Metric]:
        return [self.metric]

    def render(self) -> bytes:
        """A line of HELP, a line of TYPE, and then the samples."""
        return generate_latest(self)


def render(name: str, meaning: str, value: float) -> bytes:
    """A whole metric that has no labels."""
    family = _Family(name, meaning)
    family.metric.add_sample(PREFIX + name, {}, value)
    return family.render()


def lines_of(board: str, series: Iterable[Series]) -> Lines:
    by_name = defaultdict(list)
    for each in series:
        by_name[each.name].append(each)
    lines = {}
    for name, samples in by_name.items():
        family = _Family(name)
        for _, labels, value in samples:
            family.metric.add_sample(PREFIX + name, labels | {"board": board}, value)
        lines[name] = family.render().split(b"\n", 2)[2]
    return lines


class Page:
    """All boards' lines, gathered by metric as the format demands, both plain and compressed."""

    def __init__(self, meanings: Mapping[str, str], boards: Sequence[Lines]) -> None:
        self.metrics = {
            PREFIX + name: b"".join(
                [_Family(name, meaning).render(), *(lines.get(name, b"") for lines in boards)]
            )
            for name, meaning in meanings.items()
        }
        self._gzip = zlib.compressobj(1, wbits=16 + zlib.MAX_WBITS)
        self._compressed = [self._gzip.compress(text) for text in self.metrics.values()]
        self._compressed.append(self._gzip.flush(zlib.Z_SYNC_FLUSH))

    def followed_by(self, more: bytes, compressed: bool) -> list[bytes]:
        """The pieces of a response. Only `more` is compressed now, to end the same stream."""
        if not compressed:
            return [*self.metrics.values(), more]
        gzip = self._gzip.copy()
        return [*self._compressed, gzip.compress(more) + gzip.flush()]
