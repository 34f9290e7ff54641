"""Runs FastChat's grading of single answers, with a mock in place of the call to the grader."""

from pathlib import Path

from fastchat.llm_judge import common

OUTPUT = Path(__file__).resolve().with_name("single.jsonl")
TEMPLATE = {
    "name": "single-v1",
    "type": "single",
    "system_prompt": "Grade it.",
    "prompt_template": "{question} {answer}",
    "output_format": "[[rating]]",
}


def grade(_model, conversation, **_):
    """Both models earn 8. For "old", one call fails, and another gives no grade."""
    asked = conversation.messages[0][1]
    failures = {"Question 81? old": common.API_ERROR_OUTPUT, "Question 82? old": "Hard to say."}
    return failures.get(asked, "Rating: [[8]]")


common.chat_compeletion_openai = common.chat_completion_openai = grade
OUTPUT.unlink(missing_ok=True)
for model in ("old", "new"):
    for number in range(81, 87):
        question = {"question_id": number, "turns": [f"Question {number}?"]}
        answer = {"choices": [{"turns": [model]}]}
        match = common.MatchSingle(question, model, answer, common.Judge("gpt-4", TEMPLATE))
        common.play_a_match_single(match, str(OUTPUT))
