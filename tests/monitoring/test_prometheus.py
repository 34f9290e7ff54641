"""The files in `monitoring/`, with a real Prometheus. Grafana and Docker are not run."""

import json
import re
import subprocess

import pytest
import yaml

import evenhand as eh
from tests.support import ROOT
from tests.support.boards import batch
from tests.support.cluster import eventually, free_port
from tests.support.metrics import ask, fetch, samples, start_prometheus
from tests.support.tools import tool

FOLDER = ROOT / "monitoring"
DASHBOARD = json.loads((FOLDER / "grafana" / "evenhand.json").read_text())
GROUPS = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"]]
TOKEN = "t" * 16


def compose(**variables):
    passwords = {"EVENHAND_REDIS_PASSWORD": "a", "EVENHAND_POSTGRES_PASSWORD": "b"}
    command = [tool("docker-compose"), "--profile", "monitoring", "config"]
    printed = subprocess.check_output(command, cwd=ROOT, env=passwords | variables)
    return yaml.safe_load(printed)["services"]


def quickened(name):
    return (FOLDER / name).read_text().replace("15s", "200ms")


def test_each_alert_fires_and_stays_quiet():
    subprocess.run([tool("promtool"), "test", "rules", FOLDER / "alerts-test.yml"], check=True)
    tests = yaml.safe_load((FOLDER / "alerts-test.yml").read_text())["tests"]
    checks = [check for test in tests for check in test["alert_rule_test"]]
    assert {(check["alertname"], bool(check["exp_alerts"])) for check in checks} == {
        (rule["alert"], fires) for rule in RULES for fires in (True, False)
    }


def test_the_manual_names_every_alert():
    named = set(re.findall(r"`(\w+)", (ROOT / "docs/how-to/monitoring.md").read_text()))
    assert {rule["alert"] for rule in RULES} - named == set()


@pytest.mark.slow
def test_prometheus_scrapes_two_gateways_for_the_dashboard_and_an_alert(cluster, tmp_path):
    ports, web = [free_port(), free_port()], free_port()
    cluster.worker()
    for port in ports:
        gateway = cluster.gateway("--data-dir", tmp_path, "--metrics", f"127.0.0.1:{port}")
    with gateway.client() as client:
        board = client.board("chat")
        board.set(baseline="old")
        board.add(batch(0, rate=0.1, prompts=100))
        board.add(batch(1, rate=0.5, candidate="island", baseline="atoll"))
        assert board.gate("new").decision == "fail"
        rate = board.result().standing("new").vs_baseline.estimate
    for port in ports:  # So the failure is there at the very first scrape.
        eventually(lambda p=port: samples(p).value("gate_decisions_total", decision="fail") == 1)
        subprocess.run([tool("promtool"), "check", "metrics"], input=fetch(port), check=True)

    settings = yaml.safe_load(quickened("prometheus.yml"))
    settings["rule_files"] = [str(FOLDER / name) for name in settings["rule_files"]]
    targets = [f"127.0.0.1:{port}" for port in ports]
    settings["scrape_configs"][0]["static_configs"][0]["targets"] = targets
    start_prometheus(cluster, settings, web)

    def query(text):
        text = text.replace("$job", "evenhand").replace("$board", "chat")
        return ask(web, "query", query=text)["result"]

    eventually(lambda: len(query("count_over_time(evenhand_scores_shown[5m]) > 1")) == 2)
    panels = {
        panel["title"]: [query(target["expr"]) for target in panel["targets"]]
        for panel in DASHBOARD["panels"]
    }
    assert [title for title, results in panels.items() if not all(results)] == []
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert {each["metric"][label] for each in query(selector)} in ({"evenhand"}, {"chat"})

    def values(title, target, by):
        return {each["metric"][by]: float(each["value"][1]) for each in panels[title][target]}

    assert values("Gate decisions so far", 0, "decision")["fail"] == 1
    assert values("Leaderboard", 3, "model")["new"] == rate
    assert values("Jobs and workers", 2, "pool") == {"cpu": 1, "gpu": 0}
    assert len(values("Rating, with its 95% interval", 0, "model")) == 2, "one group of the two"
    (alert,) = eventually(lambda: query('ALERTS{alertstate="firing"}'))
    assert (alert["metric"]["alertname"], alert["metric"]["board"]) == (
        "EvenhandGateFailed",
        "chat",
    )
    for rule in RULES:
        for name in re.findall(r"evenhand_\w+", rule["expr"]):
            assert query(name), f"{rule['alert']} rests on {name}, which no gateway reports"


def test_the_compose_profile_is_accepted_and_published_only_on_loopback():
    services = compose()
    for service in (services["prometheus"], services["grafana"]):
        assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]
        mounted = [each["source"] for each in service["volumes"] if each["type"] == "bind"]
        assert mounted
        assert all((ROOT / source).exists() for source in mounted)
    assert not services["gateway"]["environment"]["EVENHAND_METRICS_SCORES"]
    config = FOLDER / "prometheus-compose.yml"
    subprocess.run([tool("promtool"), "check", "config", "--syntax-only", config], check=True)


@pytest.mark.slow
def test_the_profiles_prometheus_sends_the_token_as_a_plain_process(cluster, tmp_path):
    port, web = free_port(), free_port()
    services = compose(EVENHAND_TOKEN=f"{TOKEN},name=ci")
    service = services["prometheus"]
    eh.open_board("chat", database=tmp_path / "boards.sqlite").add(batch(0))
    flags = "--data-dir", tmp_path, "--metrics", f"127.0.0.1:{port}"
    cluster.gateway(*flags, variables=service["environment"])

    def here(text):
        text = text.replace("$$", "$").replace("/tmp/", f"{tmp_path}/")
        text = text.replace("/etc/evenhand", str(tmp_path)).replace("=/prometheus", f"={tmp_path}")
        return re.sub(r"(0.0.0.0|127.0.0.1):9090", f"127.0.0.1:{web}", text)

    settings = yaml.safe_load(here(quickened("prometheus-compose.yml")))
    # Only Docker's own DNS knows the services' names.
    for job in settings["scrape_configs"]:
        assert set(job.pop("dns_sd_configs")[0]["names"]) <= {*services, "gpu-worker"}
    # Sent as through a proxy, a scrape does not count as local, so only the token can show scores.
    settings["scrape_configs"][0] |= {
        "static_configs": [{"targets": ["gateway:9100"]}],
        "proxy_url": f"http://127.0.0.1:{port}",
    }
    (tmp_path / "prometheus-compose.yml").write_text(yaml.safe_dump(settings))
    tool("prometheus")
    command = [here(word) for word in (*service["entrypoint"], *service["command"])]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert "set EVENHAND_TOKEN or EVENHAND_METRICS_SCORES" in refused.stderr
    cluster.spawn(command, "Server is ready", service["environment"]).ready()
    eventually(lambda: ask(web, "query", query="evenhand_gate_decisions_total")["result"])
    subprocess.run(list(map(here, service["healthcheck"]["test"][1:])), check=True)
