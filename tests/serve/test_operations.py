"""Access, monitoring, and the ways to start the service."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import grpc
import psutil
import pytest
import trustme
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import evenhand as eh
from tests.support import ROOT
from tests.support.cluster import (
    EVENHAND,
    PASSWORD,
    Cluster,
    evenhand,
    eventually,
    free_port,
    scrape,
)
from tests.support.jobs import quick
from tests.support.postgres import PASSWORD as POSTGRES_PASSWORD
from tests.support.postgres import program
from tests.support.tools import tool

pytestmark = pytest.mark.slow

TOKEN = "a-token-that-must-stay-secret"


@pytest.fixture
def certificates(tmp_path):
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    pems = {"ca": authority.cert_pem, "cert": leaf.cert_chain_pems[0], "key": leaf.private_key_pem}
    for name, pem in pems.items():
        pem.write_to_path(tmp_path / name)
    return [tmp_path / name for name in pems]


def test_tls_with_a_list_of_gateways(cluster, certificates):
    ca, cert, key = certificates
    gateway = cluster.gateway("--tls-cert", cert, "--tls-key", key)
    with eh.Client(f"ipv4:127.0.0.1:{free_port()},{gateway.address}", ca_file=ca) as client:
        assert client.workers() == []


def test_tls_and_tokens_guard_every_rpc_but_health(cluster, certificates, tmp_path):
    ca, cert, key = certificates
    (tmp_path / "tokens").write_text("the-token-of-the-file\n")
    worker = cluster.worker()
    flags = ("--tls-cert", cert, "--tls-key", key, "--token-file", tmp_path / "tokens")
    gateway = cluster.gateway(*flags, variables={"EVENHAND_TOKEN": TOKEN})
    for token in (TOKEN, "the-token-of-the-file"):
        with gateway.client(token=token, ca_file=ca) as client:
            assert client.run(quick()).converged
    for token in (None, TOKEN[:-1]):
        with gateway.client(token=token, ca_file=ca) as client:
            job = client.job("any")
            for call in (
                lambda: client.submit(quick()),
                job.status,
                job.result,
                job.cancel,
                client.watch,
                client.workers,
                lambda: next(client.jobs()),
            ):
                with pytest.raises(eh.ServiceError) as refusal:
                    call()
                assert refusal.value.reason == "UNAUTHENTICATED"
    with gateway.client(token=TOKEN, retry_for=0) as plain, pytest.raises(eh.UnavailableError):
        plain.workers()
    with grpc.secure_channel(
        gateway.address, grpc.ssl_channel_credentials(ca.read_bytes())
    ) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert answer.status == answer.SERVING
        with pytest.raises(grpc.RpcError, match="token"):
            ProtoReflectionDescriptorDatabase(channel).get_services()

    cluster.redis.stop()
    eventually(lambda: all("Redis is not available" in each.log for each in (gateway, worker)))
    for secret in (TOKEN[:-1], "the-token-of-the-file", PASSWORD):
        assert secret not in gateway.log + worker.log


def test_redis_over_tls(certificates):
    ca, cert, key = certificates
    port = free_port()
    flags = f"--tls-port {port} --tls-cert-file {cert} --tls-key-file {key} --tls-auth-clients no"
    with Cluster(*flags.split()) as cluster:
        cluster.url = f"rediss://:{PASSWORD}@127.0.0.1:{port}/0?ssl_ca_certs={ca}"
        cluster.worker()
        with cluster.gateway().client() as client:
            assert client.run(quick(), timeout=60).converged


def test_a_service_that_cannot_start_says_why_in_one_line(cluster, tmp_path):
    busy = cluster.gateway().address
    no_redis = {**os.environ, "PATH": str(tmp_path)}
    for flags, environment, code, complaint in (
        (["--listen", "0.0.0.0:0"], None, 2, "--allow-unauthenticated"),
        (["--redis", cluster.url, "--listen", busy], None, 4, "cannot listen"),
        (["--redis", cluster.url.replace(PASSWORD, "hunter2")], None, 4, "password"),
        (["--redis", "redis://:hunter2/x@127.0.0.1"], None, 2, "percent-encoded"),
        (["--limit", "max_votes=many"], None, 2, "positive number"),
        ([], no_redis, 2, "apt-get install redis-server"),
    ):
        done = evenhand("serve", *flags, env=environment)
        assert (done.returncode, "Traceback" in done.stderr, "hunter2" in done.stderr) == (
            code,
            False,
            False,
        )
        assert complaint in done.stderr.splitlines()[-1]


def test_metrics_logs_and_the_list_of_workers(cluster):
    ports = free_port(), free_port()
    gateway = cluster.gateway("--metrics", f"127.0.0.1:{ports[0]}", fresh=True)
    with gateway.client() as client:
        job = client.submit(quick())
        eventually(
            lambda: re.search(
                r'depth{pool="cpu"} 1.0[\s\S]*age_seconds{pool="cpu"} (?!0.0\n)', scrape(ports[0])
            )
        )
        worker = cluster.worker("--metrics", f"127.0.0.1:{ports[1]}", "--device", "cpu")
        job.result(60)
        idle = r'queue_depth{pool="cpu"} 0.0[\s\S]*live_workers{pool="cpu"} 1.0'
        eventually(lambda: re.search(idle, scrape(ports[0])))
        assert [found.device for found in client.workers()] == ["cpu"]
    done = 'evenhand_jobs_total{device="cpu",outcome="succeeded",pool="cpu"} 1.0'
    eventually(lambda: done in scrape(ports[1]))
    assert 'evenhand_job_run_seconds_count{kind="fit"} 1.0' in scrape(ports[1])
    assert any(record.get("device") == "cpu" for record in worker.records)
    for process in (gateway, worker):
        assert any(record.get("job_id") == job.id for record in process.records)
    assert "torch" not in "".join(
        part.path for part in psutil.Process(gateway.process.pid).memory_maps()
    )
    for port in ports:
        subprocess.run(
            [tool("promtool"), "check", "metrics"], input=scrape(port).encode(), check=True
        )


def test_namespaces_keep_services_apart(cluster):
    with (
        cluster.gateway("--namespace", "one").client() as one,
        cluster.gateway("--namespace", "two").client() as two,
    ):
        one.submit(quick())
        assert (len(list(one.jobs())), len(list(two.jobs()))) == (1, 0)
    assert all(key.startswith(b"one:v1:") for key in cluster.connect().keys("*"))


def test_serve_alone_brings_everything_up_and_down_and_keeps_its_jobs(cluster, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    serve = cluster.spawn(
        [*EVENHAND, "serve", "--listen", address, "--data-dir", tmp_path], "Gateway listening"
    ).ready()

    def children():
        return psutil.Process(serve.process.pid).children()

    def all_end(processes):
        def is_gone(process):
            try:
                return process.status() == psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return True

        return eventually(lambda: all(map(is_gone, processes)))

    with eh.Client(address) as client:
        job = client.submit(quick())
        result, started = job.result(60), children()
        assert len(started) == 2
        assert "another evenhand serve" in evenhand("serve", "--data-dir", tmp_path).stderr
        assert serve.stop(signal.SIGINT) == 0
        assert not any(child.is_running() for child in started)

        serve.start().ready()
        assert job.result().summary == result.summary
        eventually(client.workers)
        for child in children():
            child.kill()
        assert client.run(quick(), timeout=60).converged
        started = children()
        serve.stop(signal.SIGKILL if sys.platform == "linux" else signal.SIGTERM)
        assert all_end(started)


@pytest.mark.parametrize("given", ["EVENHAND_REDIS_PASSWORD", "EVENHAND_POSTGRES_PASSWORD"])
def test_the_compose_file_has_no_password_of_its_own(given, tmp_path):
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    command = [tool("docker-compose"), "config"]
    done = subprocess.run(command, cwd=tmp_path, env={given: "x"}, capture_output=True, text=True)
    assert done.returncode
    assert "set it in .env" in done.stderr

    recipe = re.search(r"# +(for store .*)", (ROOT / "docker-compose.yml").read_text())[1]
    subprocess.run(["sh", "-c", recipe], cwd=tmp_path, check=True)
    subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, check=True)


@pytest.mark.parametrize("form", ["127.0.0.1:{}", "localhost:{}", "dns:///localhost:{}"])
def test_a_gateway_on_loopback_is_not_reached_through_a_proxy(service, form):
    nobody = f"http://127.0.0.1:{free_port()}"
    variables = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    variables |= dict.fromkeys(["https_proxy", "http_proxy", "grpc_proxy"], nobody)
    done = evenhand("workers", "--server", form.format(service.port), env=variables)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_cancels_its_job_unless_a_rerun_could_use_it(cluster, number):
    gateway = cluster.gateway()
    command = [*EVENHAND, "fit", ROOT / "examples/votes.csv", "--server", gateway.address]
    with gateway.client() as client:
        for flags, state in (([], "CANCELLED"), (["--request-id", "again"], "QUEUED")):
            waiting = cluster.spawn([*command, *flags], "Submitted job").ready()
            assert waiting.stop(number) == 130
            job = next(client.jobs())
            assert job.state.name == state
            assert job.id in waiting.log.splitlines()[-1]


def test_the_commands_of_the_compose_file_work_as_plain_processes(cluster, postgres, tmp_path):
    printed = subprocess.run(
        [tool("docker-compose"), "--profile", "gpu", "config"],
        cwd=ROOT,
        env={"EVENHAND_REDIS_PASSWORD": PASSWORD, "EVENHAND_POSTGRES_PASSWORD": POSTGRES_PASSWORD},
        capture_output=True,
        check=True,
    )
    services = yaml.safe_load(printed.stdout)["services"]
    assert "ports" not in services["redis"] | services["postgres"]
    _, check, *flags = services["postgres"]["healthcheck"]["test"]
    flags = [flag.replace("5432", str(postgres.port)) for flag in flags]
    subprocess.run([program(check), *flags], check=True, capture_output=True)
    database = postgres.new_database().partition("@")[2]
    assert [port["host_ip"] for port in services["gateway"]["ports"]] == ["127.0.0.1"]
    assert all("healthcheck" in service for service in services.values())
    redis_port, address = free_port(), f"127.0.0.1:{free_port()}"

    def here(text, metrics_port):
        text = text.replace("postgres:5432/evenhand", database)
        text = text.replace("redis:6379", f"127.0.0.1:{redis_port}").replace("$$", "$")
        text = re.sub(r"(0.0.0.0|127.0.0.1):9100", f"127.0.0.1:{metrics_port}", text)
        return re.sub(r"(0.0.0.0|127.0.0.1):50051", address, text)

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    on_loopback = ["--port", str(redis_port), "--bind", "127.0.0.1", "--dir", str(tmp_path)]
    for name, ready in (
        ("redis", "Ready to accept"),
        ("gateway", "Gateway listening"),
        ("worker", "ready on"),
    ):
        service, port, is_redis = services[name], free_port(), name == "redis"
        variables = {key: here(value, port) for key, value in service["environment"].items()} | {
            "PATH": path
        }
        command = [here(word, port) for word in service["command"]]
        command = (
            [shutil.which(command[0]) or "valkey-server", *command[1:], *on_loopback]
            if is_redis
            else [*EVENHAND, *command]
        )
        cluster.spawn(command, ready, variables).ready()
        check = [here(word, port) for word in service["healthcheck"]["test"][1:]]
        if is_redis:
            check = [shutil.which(check[0]) or "valkey-cli", "-p", str(redis_port), *check[1:]]
        subprocess.run(check, env=os.environ | variables, check=True, capture_output=True)
    with eh.Client(address) as client:
        client.board("composed").add(quick().votes)
        assert client.board("composed").result(timeout=60).converged
