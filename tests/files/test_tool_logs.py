"""Real logs of evaluation tools, against rates worked out here from the raw files."""

import io
import json
import shutil
import struct
import sys
import tracemalloc
import zlib
from collections import defaultdict
from pathlib import Path
from statistics import mean

import pytest

import evenhand as eh
from evenhand._files.tools import archives, find_log, open_archive

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

LOGS = Path(__file__).parent / "tool_logs"
PROVIDERS, PROMPTS = LOGS / "promptfoo/providers.json", LOGS / "promptfoo/prompts.json"
INSPECT_JSON, INSPECT_EVAL = (sorted(LOGS.glob(f"inspect/*.{end}")) for end in ("json", "eval"))
SUMS, LAUGHS, WORDS = (
    sorted(LOGS.glob(f"lm_eval/*/samples_{task}_*")) for task in ("sums", "laughs", "words")
)
EXPORT = LOGS / "label_studio/export.json"


def values_of(path):
    text = path.read_text()
    return (
        list(map(json.loads, text.splitlines())) if path.suffix == ".jsonl" else [json.loads(text)]
    )


def log_of(path):
    if path.suffix == ".eval":
        return open_archive(str(path), path.read_bytes())
    return find_log(str(path), values_of(path))


def metrics_of(log):
    return [{metric: grade.value for metric, grade in own.items()} for own in log.grades]


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(entries, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return data.getvalue()


# Each of these yields a raw file's prompt, "new" or "old", and score.


def raw_promptfoo(path, metric):
    for result in values_of(path)[0]["results"]["results"]:
        scores = {"score": result["score"], "pass": result["success"], **result["namedScores"]}
        if "response" in result:
            model = result["provider"]["label"] or result["prompt"]["label"]
            yield result["vars"]["city"], model, scores[metric]


def raw_inspect(path, metric):
    if path.suffix == ".json":
        samples = values_of(path)[0]["samples"]
    else:
        samples = [json.loads(v) for k, v in entries_of(path).items() if k.startswith("samples/")]
    for sample in samples:
        if sample["scores"]:
            yield sample["input"], path.stem, sample["scores"][metric]["value"] == "C"


def raw_lm_eval(path, metric):
    metric, _, applied = metric.partition(",")
    for line in values_of(path):
        if line["filter"] == (applied or "none"):
            yield line["doc_id"], path.parent.name[-3:], line[metric]


def rate_of_new(rows):
    scores = defaultdict(lambda: {"new": [], "old": []})
    for prompt, model, score in rows:
        scores[prompt][model].append(score)
    pairs = [(a, b) for each in scores.values() for a in each["new"] for b in each["old"]]
    return mean(0.5 if a == b else float(a > b) for a, b in pairs)


SCORED = pytest.mark.parametrize(
    ("paths", "raw", "prefix", "metric"),
    [
        ([PROVIDERS], raw_promptfoo, "", "score"),
        ([PROVIDERS], raw_promptfoo, "", "pass"),
        ([PROMPTS], raw_promptfoo, "echo / ", "brief"),
        ([PROMPTS], raw_promptfoo, "echo / ", "names"),
        (INSPECT_JSON, raw_inspect, "mockllm/", "match"),
        (INSPECT_EVAL, raw_inspect, "mockllm/", "match"),
        (INSPECT_EVAL, raw_inspect, "mockllm/", "includes"),
        (SUMS, raw_lm_eval, "made-up/", "acc"),
        (SUMS, raw_lm_eval, "made-up/", "acc_norm"),
        (LAUGHS, raw_lm_eval, "made-up/", "exact_match,upper"),
        (WORDS, raw_lm_eval, "made-up/", "perplexity"),
    ],
)


@SCORED
def test_a_logs_records_give_the_rate_of_the_raw_file(paths, raw, prefix, metric):
    expected = [row for path in paths for row in raw(path, metric)]
    rows = [
        (record["prompt_id"], record["model"].removeprefix(prefix), metrics[metric])
        for log in map(log_of, paths)
        for record, metrics in zip(log.records, metrics_of(log), strict=True)
        if metrics[metric] is not None
    ]
    assert sorted(row[1:] for row in rows) == sorted(row[1:] for row in expected)
    assert rate_of_new(rows) == rate_of_new(expected)


@pytest.mark.parametrize("paths", [[PROVIDERS], [PROMPTS], INSPECT_EVAL, SUMS + LAUGHS + WORDS])
def test_models_share_each_prompt_and_answer_it_once_a_sample(paths):
    records = [record for path in paths for record in log_of(path).records]
    prompts = {record["prompt_id"]: record["prompt"] for record in records}
    assert all(record["prompt"] == prompts[record["prompt_id"]] for record in records)
    runs = {(record["prompt_id"], record.get("sample")) for record in records}
    assert len(records) == 2 * len(runs)


@pytest.mark.parametrize(
    "values",
    [
        [],
        [[]],
        [None],
        [{"model_a": "x", "model_b": "y", "winner": "a", "doc_id": 1, "version": 1, "eval": "e"}],
        [[{"id": 1, "data": {}, "annotations": [{"result": [{"type": "choices"}]}]}]],
        [[{"id": 1, "data": "text", "annotations": 3, "model": "x", "answer": "y"}]],
        [{"results": [{"model": "x", "prompt_id": 1, "score": 1}]}],
    ],
)
def test_an_ordinary_file_is_not_claimed(values):
    assert find_log("votes.json", values) is None


@pytest.mark.parametrize("path", [PROVIDERS, INSPECT_JSON[0], EXPORT])
def test_a_second_log_in_one_file_is_refused(path):
    with pytest.raises(eh.InputError, match="its own file"):
        find_log("both.json", values_of(path) * 2)


def test_promptfoo_abstains_on_an_error_but_not_on_a_failed_assertion(caplog):
    log = log_of(PROVIDERS)
    old = {
        r["prompt"]: m
        for r, m in zip(log.records, metrics_of(log), strict=True)
        if r["model"] == "old"
    }
    assert old["Lima"] == {"score": None, "pass": None}
    assert old["Paris"] == {"score": 0.5, "pass": 0.0}
    assert "1 result that ended in an error" in caplog.text


def test_promptfoo_abstains_without_assertions_or_with_a_failed_grader():
    [output] = values_of(PROMPTS)
    first, second, *_ = output["results"]["results"]
    first["testCase"]["assert"] = first["gradingResult"]["componentResults"] = []
    second["gradingResult"]["componentResults"][0]["metadata"] = {"graderError": True}
    unasserted, ungraded, *_ = metrics_of(find_log("out.json", [output]))
    assert set(unasserted.values()) == {None}
    assert [metric for metric, value in ungraded.items() if value is not None] == ["brief"]


def test_promptfoo_columns_of_one_name_are_refused():
    [output] = values_of(PROVIDERS)
    output["results"]["prompts"][0]["provider"] = "new"
    with pytest.raises(eh.InputError, match="its own label"):
        find_log("out.json", [output])


def test_a_misshapen_record_is_named():
    [output] = values_of(PROVIDERS)
    del output["results"]["results"][3]["testCase"]
    with pytest.raises(eh.InputError, match=r"out\.json, result 4: .*'testCase' is missing"):
        find_log("out.json", [output])


def test_an_inspect_sample_becomes_a_record():
    record = log_of(INSPECT_JSON[0]).records[0]
    assert record.pop("prompt_id").startswith("capitals/")
    assert record == {
        "model": "mockllm/new",
        "prompt": "What is the capital of France?",
        "answer": "Paris",
        "system": "Be brief.",
        "reference": "Paris",
        "category": "capitals",
        "sample": 1,
    }


def test_inspect_samples_of_one_id_but_other_content_are_other_prompts():
    [document] = values_of(INSPECT_JSON[0])
    document["samples"][0]["input"] = "Another question"
    changed = find_log("log.json", [document]).records[0]
    assert changed["prompt_id"] != log_of(INSPECT_JSON[0]).records[0]["prompt_id"]


def test_inspect_grades_become_numbers_and_other_letters_are_not_guessed(caplog):
    [document] = values_of(INSPECT_JSON[0])
    grades = ["P", "N", "0.25", float("nan")]
    for sample, grade, letter in zip(document["samples"], grades, "ABCD", strict=True):
        sample["scores"] = {"rubric": {"value": {"grade": grade, "letter": letter}}}
    metrics = metrics_of(find_log("log.json", [document]))
    assert metrics == [{"rubric.grade": value} for value in (0.5, 0.0, 0.25, None)]
    assert "left out 'rubric.letter'" in caplog.text


def test_an_unfinished_inspect_log_is_read_with_a_warning(caplog):
    entries = entries_of(INSPECT_EVAL[0])
    del entries["header.json"]
    assert len(open_archive("run.eval", zipped(entries)).records) == 8
    assert "did not finish" in caplog.text


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_inspect_log_reads_alike_in_each_compression(method):
    data = zipped(entries_of(INSPECT_EVAL[0]), method)
    assert open_archive("run.eval", data) == log_of(INSPECT_EVAL[0])


def test_an_entry_of_several_zstandard_frames_is_read_whole():
    packed = zstd.compress(b"one, ") + zstd.compress(b"two")
    entry = zipfile.ZipInfo("entry")
    entry.header_offset, entry.compress_type = 0, zipfile.ZIP_ZSTANDARD
    entry.compress_size, entry.file_size, entry.CRC = len(packed), 8, zlib.crc32(b"one, two")
    assert archives.unpack("run.eval", bytes(30) + packed, entry) == b"one, two"


def test_another_zip_is_not_claimed_and_a_damaged_log_is_refused():
    assert open_archive("votes.xlsx", zipped({"xl/workbook.xml": "<x/>"})) is None
    assert open_archive("other.zip", zipped({"header.json": "{}"})) is None
    data = zipped(entries_of(INSPECT_EVAL[0]), zipfile.ZIP_STORED)
    for damaged in (data[:-100], data.replace(b"Paris", b"Parts")):
        with pytest.raises(eh.InputError, match="damaged"):
            open_archive("run.eval", damaged)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
@pytest.mark.parametrize(
    ("entries", "stated"), [(1, archives.LARGEST_ENTRY + 1), (9, archives.LARGEST_ENTRY), (1, 10)]
)
def test_a_log_that_unpacks_too_far_is_refused_before_it_is_unpacked(method, entries, stated):
    samples = {f"samples/{n}.json": bytes(1 << 20) for n in range(entries)}
    data = zipped({"header.json": entries_of(INSPECT_EVAL[0])["header.json"]} | samples, method)
    data = data.replace(struct.pack("<IH", 1 << 20, 14), struct.pack("<IH", stated, 14))
    tracemalloc.start()
    with pytest.raises(eh.InputError, match="unpacks") as refusal:
        open_archive("run.eval", data)
    _, most_held = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert refusal.value.reason == "LIMIT_EXCEEDED"
    assert most_held < 1 << 20, "an entry was unpacked"


def test_the_manual_states_the_real_limits():
    stated = f"{archives.LARGEST_UNPACKED >> 30} GiB, with {archives.LARGEST_ENTRY >> 20} MiB"
    assert stated in (LOGS.parents[2] / "docs/reference/tools.md").read_text()


def test_lm_eval_filters_are_metrics_and_bleu_is_left_out(caplog):
    log = log_of(LAUGHS[0])
    assert log.places == [1, 2]
    assert metrics_of(log)[0] == {"exact_match,plain": 1.0, "exact_match,upper": 0.0}
    assert (log.records[0]["prompt"], log.records[0]["answer"]) == ("Laugh.", "lol")
    assert "left out 'bleu,plain'" in caplog.text


def test_the_model_of_lower_perplexity_scores_higher():
    scores, perplexities = [], []
    for path in WORDS:
        scores.append(mean(own["perplexity"] for own in metrics_of(log_of(path))))
        [results] = values_of(next(path.parent.glob("results_*")))
        perplexities.append(results["results"]["words"]["perplexity,none"])
    assert scores.index(max(scores)) == perplexities.index(min(perplexities))


def test_a_metric_declared_lower_is_better_is_negated(tmp_path):
    folder = shutil.copytree(SUMS[0].parent, tmp_path / "run")
    [results] = values_of(path := next(folder.glob("results_*")))
    results["higher_is_better"]["sums"]["acc"] = False
    path.write_text(json.dumps(results))
    scores = [own["acc"] for own in metrics_of(log_of(folder / SUMS[0].name))]
    assert scores == [-line["acc"] for line in values_of(SUMS[0])]


def test_lm_eval_samples_alone_need_a_folder_that_names_the_model(tmp_path):
    values = values_of(SUMS[0])
    assert find_log(str(tmp_path / "org__m" / SUMS[0].name), values).records[0]["model"] == "org/m"
    with pytest.raises(eh.InputError, match="does not name its model"):
        find_log(str(tmp_path / "downloads" / SUMS[0].name), values)
    with pytest.raises(eh.InputError, match="by its own name"):
        find_log("standard input", values)
    with pytest.raises(eh.InputError, match="only the totals"):
        log_of(next(SUMS[0].parent.glob("results_*")))


def test_lm_eval_samples_that_are_cut_short_or_doubled_are_noticed(caplog):
    values = values_of(SUMS[0])
    find_log(str(SUMS[0]), values[:4])
    assert "4 of 6 documents" in caplog.text
    with pytest.raises(eh.InputError, match=r"line 7: .* a second time"):
        find_log(str(SUMS[0]), values * 2)


def raw_label_studio_rate():
    return mean(
        task["data"]["model1" if vote["value"]["selected"] == "left" else "model2"] == "new"
        for task in values_of(EXPORT)[0]
        for annotation in task["annotations"]
        for vote in annotation["result"]
    )


def test_label_studio_votes_give_the_rate_of_the_raw_file(caplog):
    records = log_of(EXPORT).records
    assert [record["outcome"] for record in records] == [1, 0, 1, 1, None]
    wins = [r["outcome"] == (r["data"]["model1"] == "new") for r in records[:4]]
    assert mean(wins) == raw_label_studio_rate()
    assert "left out 1 task" in caplog.text


def test_label_studio_sides_are_taken_only_from_keys_that_say_left_and_right():
    assert log_of(EXPORT).records[0].keys() == {
        "prompt_id",
        "created_at",
        "data",
        "outcome",
        "judge",
        "judge_fingerprint",
    }
    [tasks] = values_of(EXPORT)
    tasks[0]["data"] = {"model_right": "r", "leftModel": "l", "left_text": "L", "right_text": "R"}
    record = find_log("export.json", [tasks]).records[0]
    assert [record[key] for key in ("model_a", "model_b", "answer_a", "answer_b")] == list("lrLR")


def test_several_pairwise_tags_are_not_pooled():
    [tasks] = values_of(EXPORT)
    votes = tasks[0]["annotations"][0]["result"]
    votes.append(votes[0] | {"from_name": "safer", "value": {"selected": "right"}})
    record = find_log("export.json", [tasks]).records[0]
    assert record["outcomes"] == {"better": 1, "safer": 0}
    assert "outcome" not in record


def check_fit_and_gate(votes, prefix, expected):
    result = eh.run_local(eh.Fit(votes, controls=[], baseline=f"{prefix}old"))
    assert result.standing(f"{prefix}new").raw_win_rate == pytest.approx(expected)
    decision = eh.gate(result, f"{prefix}new")
    assert decision.raw_rate == pytest.approx(expected)
    assert decision.decision == "inconclusive"  # On six prompts at most.


@SCORED
def test_end_to_end_a_scored_log_goes_through_the_gate(paths, raw, prefix, metric):
    expected = rate_of_new(row for path in paths for row in raw(path, metric))
    check_fit_and_gate(eh.read(*paths, columns={"score": metric}), prefix, expected)


def test_end_to_end_label_studio_goes_through_the_gate():
    votes = eh.read(EXPORT, columns={"model_a": "data.model1", "model_b": "data.model2"})
    check_fit_and_gate(votes, "", raw_label_studio_rate())


def test_end_to_end_one_metric_needs_no_flag_and_several_are_criteria():
    assert len(eh.read(*INSPECT_JSON)) == 4
    assert {"match", "includes"} <= set(eh.read(*INSPECT_EVAL).to_pandas()["criterion"])


@pytest.mark.parametrize(
    ("paths", "prefix"), [([PROMPTS], "echo / "), (INSPECT_JSON, "mockllm/"), (LAUGHS, "made-up/")]
)
def test_end_to_end_a_log_serves_as_answers_to_judge(paths, prefix):
    panel = eh.Panel([eh.Judge("undecided", function=lambda _: '{"winner": "tie"}')])
    assert sorted(panel.judge(paths).models) == [f"{prefix}new", f"{prefix}old"]
