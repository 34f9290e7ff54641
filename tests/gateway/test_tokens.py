"""Who gets in, with which rights, and for how long."""

import signal
from http.client import HTTPConnection

import pytest

import evenhand as eh
from evenhand_server.gateway.tokens import Holder, Tokens
from tests.support.cluster import eventually, free_port
from tests.support.command import command
from tests.support.jobs import quick

WRITER, READER, UNNAMED = "the-writers-s3cret", "the-readers-s3cret", "a-nameless-s3cret"
RETIRED = "the-retired-s3cret"
AS_PEOPLE_WRITE_IT = f"""\
# old token
#{RETIRED}

  {WRITER},name=ci\t
   # the office wall, read-only
{READER},name=wall,read-only
{UNNAMED}
"""


def holder(tokens, token):
    return tokens.holder([("authorization", f"Bearer {token}")])


def reason(call):
    try:
        call()
    except eh.ServiceError as refusal:
        return refusal.reason
    return None


@pytest.fixture
def file(tmp_path):
    (tmp_path / "tokens").write_text(AS_PEOPLE_WRITE_IT, "utf-8-sig", newline="\r\n")
    return tmp_path / "tokens"


@pytest.fixture
def guarded(cluster, file):
    """A gateway with that file, and a function from a token to its pages' HTTP status."""
    port = free_port()
    flags = ("--token-file", file, "--http", f"127.0.0.1:{port}", "--data-dir", cluster.folder)
    gateway = cluster.gateway(*flags)
    eventually(lambda: "Serving pages" in gateway.log)

    def page_status(token):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/jobs", headers={"Authorization": f"Bearer {token}"})
        with connection.getresponse() as response:
            connection.close()
            return response.status

    return gateway, page_status


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_only_the_listed_tokens_are_known_however_the_file_is_saved(file, encoding, line_end):
    file.write_text(AS_PEOPLE_WRITE_IT, encoding, newline=line_end)
    tokens = Tokens(file)
    known = {word: holder(tokens, word) for word in AS_PEOPLE_WRITE_IT.replace(",", " ").split()}
    assert {word: found for word, found in known.items() if found} == {
        WRITER: Holder("ci", False),
        READER: Holder("wall", True),
        UNNAMED: Holder("", False),
    }


@pytest.mark.parametrize(
    "line",
    [
        "T read-only",
        "T,readonly",
        "T,name=a,read-only,",
        ",read-only",
        "T,name=office wall,read-only",
        "T,name=wall;read-only",
        "T,name=a,name=b",
        "T, read-only",
        "T # the wall's",
        "T T",
        "//T",
        ";T",
        "[production-tokens]",
        "--------------------",
        "fifteen-letters",
        "Té",
        f"{UNNAMED},read-only",
    ],
)
def test_a_malformed_line_is_refused_by_its_number_and_not_echoed(file, line):
    file.write_text(AS_PEOPLE_WRITE_IT + line.replace("T", RETIRED))
    with pytest.raises(eh.InputError, match="tokens, line 8: ") as refusal:
        Tokens(file)
    assert "s3cret" not in str(refusal.value)


def test_a_short_token_in_the_variable_or_a_file_with_none_is_refused(file):
    with pytest.raises(eh.InputError, match="EVENHAND_TOKEN: a token needs at least 16"):
        Tokens(None, "secret")
    file.write_text("# none yet\n")
    with pytest.raises(eh.InputError, match="has no token"):
        Tokens(file)


@pytest.mark.slow
def test_only_the_listed_tokens_get_in_with_their_rights(guarded, monkeypatch):
    gateway, page_status = guarded
    for word in ("#", "old", "token", RETIRED, f"#{RETIRED}", "read-only"):
        with gateway.client(token=word) as stranger:
            assert (reason(stranger.workers), page_status(word)) == ("UNAUTHENTICATED", 401)
    assert [page_status(token) for token in (WRITER, READER, UNNAMED)] == [200] * 3
    with gateway.client(token=WRITER) as writer, gateway.client(token=READER) as reader:
        events, job = reader.watch(), writer.submit(quick())
        assert next(events).job.message.submitter == "ci"
        writer.board("chat").add(quick().votes)
        writes = (lambda: reader.submit(quick()), reader.job(job.id).cancel)
        assert {*map(reason, [*writes, reader.board("chat").delete])} == {"READ_ONLY"}
    monkeypatch.setenv("EVENHAND_TOKEN", READER)
    listed = command("jobs", "--server", gateway.address, "--format", "csv")
    assert listed.stdout.endswith(',ci,cpu,""\n')
    with gateway.client(token=UNNAMED) as unnamed:
        assert unnamed.submit(quick()).status().message.submitter == ""


@pytest.mark.slow
def test_an_edit_takes_effect_without_a_restart_and_a_bad_one_does_not(guarded, file):
    gateway, page_status = guarded
    with gateway.client(token=WRITER) as writer, gateway.client(token=READER) as reader:
        events = reader.watch()
        file.write_text(f"{WRITER}\n{RETIRED} oops\n")
        eventually(lambda: "The tokens stay as they were" in gateway.log)
        assert (reason(reader.workers), page_status(RETIRED)) == (None, 401)

        file.write_text(f"{WRITER}\n")
        eventually(lambda: page_status(READER) == 401)
        writer.submit(quick())
        assert reason(reader.workers) == reason(lambda: next(events)) == "UNAUTHENTICATED"

        gateway.process.send_signal(signal.SIGHUP)
        eventually(lambda: gateway.log.count("Read the tokens again") == 2)

        file.write_text(f"# {WRITER}\n")
        eventually(lambda: reason(writer.workers) == "UNAUTHENTICATED")
    with gateway.client() as nobody:
        assert (reason(nobody.workers), page_status("")) == ("UNAUTHENTICATED", 401)
    assert "s3cret" not in gateway.log
