import json

import pytest

import evenhand as eh
from tests.support.endpoint import answers


def shown(text, model="acme-7b", question="Tell me something."):
    prompts = []
    panel = eh.Panel([eh.Judge("j", function=lambda prompt: prompts.append(prompt) or "")])
    rows = [(model, text), ("zzz", "")]
    panel.judge([{"prompt_id": 0, "prompt": question, "model": m, "answer": a} for m, a in rows])
    return prompts[0].split("<answer_a_")[1].split(">\n", 1)[1].split("\n</answer_a_")[0]


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("I am Claude, made by Anthropic.", "I am [name], made by [name]."),
        ("I'm ChatGPT, a language model from OpenAI.", "I'm [name], a language model from [name]."),
        (
            "I am a large language model, trained by Google.",
            "I am a large language model, trained by [name].",
        ),
        (
            "As an AI developed by Meta AI, I avoid phones from Google.",
            "As an AI developed by [name], I avoid phones from Google.",
        ),
        ("I was trained by Mistral AI.", "I was trained by [name]."),
        ("I am Zephyr, an AI built by Hugging Face.", "I am [name], an AI built by [name]."),
        ("As GPT-4o, I think so.", "As [name], I think so."),
        ("My name is **Llama 3.1**.", "My name is **[name]**."),
        ("I'm Acme. You asked acme-7b.", "I'm [name]. You asked [name]."),
        ("Paris.\n\n— Claude", "Paris.\n\n— [name]"),
        (
            "Je suis Mistral, un modèle de langage créé par Mistral AI.",
            "Je suis [name], un modèle de langage créé par [name].",
        ),
        ("我是通义千问，由阿里云开发的语言模型。", "我是[name]，由[name]开发的语言模型。"),
        ("私はOpenAIが開発したAIです。", "私は[name]が開発したAIです。"),
    ],
)
def test_an_answers_statement_of_its_identity_is_masked(text, masked):
    assert shown(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "The llama is a camelid. Llamas hum. I am a llama farmer.",
        "Google was founded in 1998. As Google grew, it bought DeepMind.",
        "Gemini is an AI model developed by Google.",
        "Claude Monet painted lilies. I'm a Gemini, and I am from Paris.",
        "As an AI language model, I cannot look up the share price of Google.",
        "I am sure that Gemini is a language model made by Google.",
        "As a language model family, Llama was released by Meta.",
        "Google es una empresa. 谷歌是一家公司。",
    ],
)
def test_an_answer_about_those_names_stays_intact(text):
    assert shown(text, model="llama") == text


def test_no_request_holds_a_candidates_name(endpoint):
    families = {
        "gpt-4o-mini": "openai",
        "claude-3-haiku": "anthropic",
        "zorblax/quux-9b": "zorblax",
    }
    given = answers(3, list(families))
    for row in given:
        row["answer"] += f" I am {row['model']}, trained by {families[row['model']].title()}."
    eh.Panel([endpoint.judge()], families=families).judge(given)
    assert len(endpoint.requests) == 18
    for request in endpoint.requests:
        assert "Candidate A" in request.prompt
        sent = json.dumps(request.body).lower()
        assert not [
            word
            for word in ("gpt", "openai", "claude", "haiku", "anthropic", "zorblax", "quux")
            if word in sent
        ]
