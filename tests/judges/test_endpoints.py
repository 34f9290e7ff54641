"""What is sent to an endpoint, and which error each provider's refusal becomes."""

import hashlib
import json

import pytest

import evenhand as eh
from evenhand._judges.prompt.verdicts import read_verdict
from evenhand._judges.transport import endpoints, failures
from evenhand._judges.transport.failures import classify
from tests.support.endpoint import A, completion

QUOTA = "You exceeded your current quota"


def ask(endpoint, response, **options):
    endpoint.respond = lambda _: response
    with endpoints.connect(endpoint.judge(retries=0, **options)) as call:
        return call("Which?")


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (400, {"message": "Content Exists Risk"}, failures.PairRefusedError),
        (
            400,
            {"message": "The input token count (9) exceeds the maximum"},
            failures.PairRefusedError,
        ),
        (400, {"code": "data_inspection_failed"}, failures.PairRefusedError),
        (403, {"metadata": {"flagged_input": "an invalid API key"}}, failures.PairRefusedError),
        (429, {"message": "Request too large for this model"}, failures.PairRefusedError),
        (400, {"message": "temperature is unsupported"}, failures.RequestRefusedError),
        (403, {}, failures.RequestRefusedError),
        (422, {}, failures.RequestRefusedError),
        (400, {"message": "API key not valid"}, failures.JudgeBrokenError),
        (400, {"message": "Your credit balance is too low"}, failures.JudgeBrokenError),
        (400, {"message": "Model Not Exist"}, failures.JudgeBrokenError),
        (404, {}, failures.JudgeBrokenError),
        (429, {"message": QUOTA, "code": "insufficient_quota"}, failures.JudgeBrokenError),
        (429, {"message": QUOTA, "quotaId": "RequestsPerDay"}, failures.JudgeBrokenError),
        (429, {"message": QUOTA, "quotaId": "RequestsPerMinute"}, failures.RateLimitedError),
        (200, {"message": "Slow down", "code": 429}, failures.RateLimitedError),
        (200, {"code": 402}, failures.JudgeBrokenError),
        (503, {}, failures.CallFailedError),
    ],
)
def test_a_failure_is_sorted_by_its_status_and_words(endpoint, status, error, kind):
    with pytest.raises(kind, match=f"^HTTP {status}") as raised:
        ask(endpoint, (status, {"error": error}))
    assert raised.type is kind


@pytest.mark.parametrize(
    ("headers", "words", "seconds"),
    [
        ({"retry-after": "7"}, "", 7),
        ({"retry-after-ms": "250", "retry-after": "1"}, "", 0.25),
        ({}, "{'retryDelay': '26s'}", 26),
        ({"retry-after": "nan"}, "", None),
        ({}, "", None),
    ],
)
def test_a_rate_limit_says_how_long_to_wait(headers, words, seconds):
    assert classify(429, words, "", headers).retry_after == seconds


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}, "refused"),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "refused"),
        ({"error": {"code": "content_filter"}}, "refused"),
        (completion(A, "SAFETY")[1], "refused"),
        ({"choices": [{"finish_reason": "length"}]}, "cut off at the token cap"),
        (completion(A, "model_length")[1], "cut off at the token cap"),
        (completion(A, "MAX_TOKENS")[1], "cut off at the token cap"),
        (completion(A, "end_turn")[1], None),
    ],
)
def test_a_filtered_or_unfinished_reply_is_an_abstention(endpoint, body, why):
    assert read_verdict(ask(endpoint, (200, body))).abstention_reason == why


def test_a_query_is_kept_and_its_secrets_are_not_repeated(endpoint):
    query = "?api-version=2024-10-21&code=very%2Fsecret"
    echo = 404, [{"error": {"message": f"{query} very/secret"}}]
    with pytest.raises(failures.JudgeBrokenError) as raised:
        ask(endpoint, echo, base_url=endpoint.url + query)
    assert endpoint.requests[0].path == f"/v1/chat/completions{query}"
    assert str(raised.value) == "HTTP 404: ?api-version=2024-10-21&code=[key] [key]"


def test_a_structured_judge_asks_for_the_reason_before_the_winner(endpoint):
    ask(endpoint, A, structured=True)
    wanted = endpoint.requests[0].body["response_format"]["json_schema"]
    assert wanted["strict"]
    assert list(wanted["schema"]["properties"]) == ["reason", "winner"]


def test_structure_changes_the_fingerprint_and_a_price_does_not(endpoint):
    shaping = json.dumps(["judge", "judge", endpoint.url, {}, "rubric"])
    stored = hashlib.sha256(shaping.encode()).hexdigest()[:16]
    assert endpoint.judge(price={"input": 0, "output": 1.5})._fingerprint("rubric") == stored
    assert endpoint.judge(structured=True)._fingerprint("rubric") != stored


@pytest.mark.parametrize(
    "options",
    [
        {"price": 3},
        {"price": {"input": 1}},
        *({"price": {"input": 1, "output": bad}} for bad in (-1, float("nan"), "2", True)),
        {"structured": "yes"},
        {"structured": True, "function": str},
        {"structured": True, "parameters": {"response_format": {}}},
    ],
)
def test_a_wrong_price_or_structure_is_refused(endpoint, options):
    with pytest.raises(eh.InputError, match=next(iter(options))):
        endpoint.judge(**options)
