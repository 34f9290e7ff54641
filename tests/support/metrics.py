"""Scrapes of a gateway, parsed by Prometheus's own library or made by a real Prometheus."""

import gzip
import json
import urllib.request
from urllib.parse import urlencode

from prometheus_client.parser import text_string_to_metric_families

from tests.support.tools import tool


def fetch(port, headers=(), path="/metrics", tls=None):
    url = f"{'https' if tls else 'http'}://127.0.0.1:{port}{path}"
    request = urllib.request.Request(url, headers=dict(headers))
    with urllib.request.urlopen(request, timeout=10, context=tls) as response:
        body = response.read()
    return gzip.decompress(body) if response.headers["Content-Encoding"] == "gzip" else body


class Samples:
    def __init__(self, text):
        families = text_string_to_metric_families(text.decode())
        self.all = [sample for family in families for sample in family.samples]
        keys = {(sample.name, *sorted(sample.labels.items())) for sample in self.all}
        assert len(keys) == len(self.all), "two series collide"

    def of(self, name, by, **labels):
        """The values of a metric's series that have these labels, by their label `by`."""
        return {
            sample.labels.get(by): sample.value
            for sample in self.all
            if sample.name == f"evenhand_{name}" and labels.items() <= sample.labels.items()
        }

    def value(self, name, **labels):
        return self.of(name, None, **labels).get(None)

    def names(self):
        return {sample.name.removeprefix("evenhand_") for sample in self.all}


def samples(port, *arguments, **options):
    return Samples(fetch(port, *arguments, **options))


def start_prometheus(cluster, settings, port):
    (config := cluster.folder / "prometheus.yml").write_text(json.dumps(settings))
    flags = [f"--config.file={config}", f"--storage.tsdb.path={cluster.folder / 'series'}"]
    command = [tool("prometheus"), *flags, f"--web.listen-address=127.0.0.1:{port}"]
    return cluster.spawn(command, "Server is ready").ready()


def ask(port, path, **parameters):
    url = f"http://127.0.0.1:{port}/api/v1/{path}?{urlencode(parameters)}"
    with urllib.request.urlopen(url, timeout=10) as response:
        return json.load(response)["data"]
