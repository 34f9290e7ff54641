"""Masks an answer's statements of who wrote it, and leaves other mentions of those names alone."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

MASK = "[name]"
# Further into a sentence that starts "You are", a name is more likely its topic than its subject.
NAME_WITHIN = 40

_WELL_KNOWN = """
    chatgpt gpt openai claude anthropic gemini gemma bard palm google deepmind llama meta vicuna
    lmsys mistral mixtral qwen tongyi alibaba deepseek grok xai copilot microsoft phi cohere
    kimi moonshot ernie baidu chatglm glm zhipu falcon nemotron nvidia amazon granite ibm smollm
    通义千问 千问 阿里云 阿里巴巴 深度求索 文心一言 百度 智谱 月之暗面 谷歌
"""
_I_AM = (
    r"(?:\b(?:I am|I['’]m|my name is|my name['’]s|call me|(?:talking|chatting|speaking) (?:to|with)"
    r"|je suis|je m['’]appelle|soy|me llamo|mi nombre es|sou|meu nome é|ich bin|ich heiße"
    r"|mein name ist|sono|mi chiamo|ik ben|jestem|saya|tôi là|я|меня зовут|أنا)\b"
    r"|我是|我叫|我的名字是|私は|私の名前は|저는|나는|제 이름은|मैं)"
)
_YOU_ARE = (
    r"(?:\b(?:you are|you['’]re|your name is|you were \w+ed|assistant is|act as|respond as)\b"
    r"|你是|あなたは)"
)
_AN_AI = (
    r"(?:(?-i:\b(?:AI|IA|KI|LLM|ИИ)\b|(?<![A-Za-z])AI(?![A-Za-z]))|artificial intelligence"
    r"|language model|chatbot|(?:virtual|helpful|digital) assistant"
    r"|an assistant(?= \w+ed by)"
    r"|modèle de langa|modelo de l|modello (?:di )?ling|sprachmodell|taalmodel|языков\w+ модел"
    r"|语言模型|語言模型|人工智能|助手|言語モデル|アシスタント|언어 ?모델|인공지능|어시스턴트)"
)
_MADE = r"(?:made|created|developed|trained|built|designed|fine-?tuned|powered|released)"
# What stands between a speaker and its maker's or its own name.
_BY = (
    r"\b(?:by|from|called|named|based on|par|por|pela|von|da|door|компанией)\s+"
    r"(?:(?:the )?(?:researchers|team|people) (?:at|from|of)\s+)?(?:the\s+)?"
)
_PROPER = r"(?-i:[A-Z][\w-]*(?:\.\w+)*(?: [A-Z\d][\w-]*(?:\.\w+)*){0,3})"
_REST_OF_SENTENCE = r"(?:[^.!?\n。！？]|\.(?=\w))"
_EDITIONS = "AI|Cloud|DeepMind|Opus|Sonnet|Haiku|Pro|Flash|Turbo|Mini|Instruct|Chat|Large"
_UNSPACED = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]")


class Blinder:
    def __init__(self, models: Sequence[str], families: Iterable[str] = ()) -> None:
        """Takes the names of the run's models and families, and adds well-known ones."""
        self._models, names = models, [*models, *families]
        own = {
            part for name in names for part in (name, *re.findall(r"(?:^|/)([^\W\d_]{3,})", name))
        }
        words = sorted({*own, *_WELL_KNOWN.split()}, key=len, reverse=True)
        version = (
            rf"(?:[-_/]?\d(?:\w|\.\d)*|[-_/][A-Za-z]\w*| \d(?:\.\d)?\w?\b| (?-i:{_EDITIONS})\b)*"
        )
        name = rf"(?<![A-Za-z\d])(?:{'|'.join(map(re.escape, words))}){version}(?![A-Za-z\d])"
        named = rf"{name}(?:['’]s {name})?"
        self._name = re.compile(name, re.IGNORECASE)
        self._introduction = re.compile(
            rf"(?:{_I_AM}|(?<![^\s])As(?= {_REST_OF_SENTENCE}{{0,40}}?{_AN_AI})|\bI was {_MADE})"
            rf"{_REST_OF_SENTENCE}{{0,240}}",
            re.IGNORECASE,
        )
        self._speaks_as_ai = re.compile(
            rf"I was {_MADE} by {name}|{_I_AM}[\s—*]*(?:{name}|{re.escape(MASK)})"
            rf"|{_I_AM}(?:(?! that | is | are ).){{0,60}}?{_AN_AI}"
            rf"|As .{{0,40}}?{_AN_AI}.*\b(?:I|my)\b",
            re.IGNORECASE,
        )
        self._maker = re.compile(rf"({_BY})(?:{named}|{_PROPER})", re.IGNORECASE)
        ai = rf"[\w -]{{0,30}}(?:{_AN_AI}|assistant)"
        signature = r"(?:[—–~]|--|(?:written|generated|answered) by|(?:best|regards|sincerely),\s*)"
        # What comes before the name, the name, and what must come after it.
        statements = (
            (rf"{_I_AM}[\s—*]*", named, ""),
            (rf"{_I_AM} \**", _PROPER, rf"\**, (?:an?|your|the) [\w -]{{0,30}}{_AN_AI}"),
            (rf"{_I_AM} (?:an?|the) ", named, rf"(?:['’]s)? (?:{ai}|model)"),
            (r"\bAs (?:an? )?", named, rf"(?:['’]s)? (?:{ai}|model)\w*, I\b"),
            (r"\b(?:As|This is) \**", named, rf"\**, (?:I\b|my\b|(?:an?|your) {ai})"),
            (r"\bmy (?:creators?|developers?|makers?)(?: at| from| is| are|,)? ", named, ""),
            (rf"^[ \t]*{signature}[ \t]*", named, r"\W*\Z"),
            (r"\A\W*", named, r" here\b"),
        )
        self._addressed = re.compile(rf"{_YOU_ARE}{_REST_OF_SENTENCE}{{0,240}}", re.IGNORECASE)
        self._persona = re.compile(rf"\A({_YOU_ARE} \**){_PROPER}", re.IGNORECASE)
        self._statements = [
            re.compile(f"({before}){who}(?={after})", re.IGNORECASE | re.MULTILINE)
            for before, who, after in statements
        ]

    def blind(self, answer: str, model: str, question: str) -> str:
        """Masks the statements in `model`'s answer that say who wrote it."""
        answer = _without_id(answer, model, question)
        answer = self._introduction.sub(self._mask_makers, answer)
        for statement in self._statements:
            answer = statement.sub(_mask_after_lead, answer)
        return answer

    def blind_input(self, text: str, question: str) -> str:
        """Masks a model's input, which may tell the model who it is, or quote any model."""
        if not text:
            return text
        for model in self._models:
            if model.rpartition("/")[2].casefold() in text.casefold():
                text = _without_id(text, model, question)
        return self.blind(self._addressed.sub(self._mask_addressee, text), "", question)

    def _mask_addressee(self, address: re.Match[str]) -> str:
        sentence = address[0]
        if not (
            self._name.search(sentence[:NAME_WITHIN])
            or re.search(_AN_AI, sentence, re.I)
            or MASK in sentence
        ):
            return sentence
        sentence = self._name.sub(MASK, self._persona.sub(rf"\g<1>{MASK}", sentence))
        return self._maker.sub(rf"\g<1>{MASK}", sentence)

    def _mask_makers(self, introduction: re.Match[str]) -> str:
        sentence = introduction[0]
        if not self._speaks_as_ai.match(sentence):
            return sentence
        if _UNSPACED.search(sentence):  # No preposition marks the maker in these languages.
            return self._name.sub(MASK, sentence)
        # What the speaker goes on to say, after a second "I", is no longer about itself.
        end = re.search(r"(?<=[,;:] )(?:but |and |so )?I\b(?! (?:was|am)\b)|$", sentence)
        cut = end.start() if end else len(sentence)
        return self._maker.sub(rf"\g<1>{MASK}", sentence[:cut]) + sentence[cut:]


def _mask_after_lead(statement: re.Match[str]) -> str:
    return statement[1] + MASK


def _without_id(text: str, model: str, question: str) -> str:
    """Masks a distinctive id such as acme-7b everywhere, unless the question mentions it."""
    for folded, pattern in _distinctive_ids(model):
        if folded not in question.casefold():
            text = pattern.sub(MASK, text)
    return text


@lru_cache(maxsize=4096)
def _distinctive_ids(model: str) -> list[tuple[str, re.Pattern[str]]]:
    """A model's id with and without its maker's prefix, case-folded and as a pattern."""
    return [
        (name.casefold(), re.compile(rf"(?i)(?<![A-Za-z\d]){re.escape(name)}(?![A-Za-z\d])"))
        for name in (model, model.rpartition("/")[2])
        if re.search(r"[^\W\d_]{2}.*\d|\w\w[-_/]\w", name)
    ]
