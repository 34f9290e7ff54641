"""What models put around a reply: reasoning blocks, answer tags and end-of-turn tokens."""

import re
from collections.abc import Collection

_NAMES = "(?:seed:)?(?:think|thinking|thought|reasoning)"
_OPENS_REASONING = (
    rf"<{_NAMES}>|\[THINK\]|◁think▷|<\|(?:start_thinking|begin_of_thought)\|>|<\|channel>thought"
    # gpt-oss, with its special tokens and with them dropped by the server.
    r"|<\|channel\|>(?:analysis|commentary)|\A(?-i:analysis(?=[A-Z]))"
)
_CLOSES_REASONING = (
    rf"</{_NAMES}>|\[/THINK\]|◁/think▷|<\|(?:end_thinking|end_of_thought)\|>|<channel\|>"
    r"|<\|channel\|>final(?: ?<\|constrain\|>\w+)?|assistantfinal"
)
_REASONING = re.compile(rf"(?P<opens>{_OPENS_REASONING})|{_CLOSES_REASONING}", re.IGNORECASE)
_WRAPPER = re.compile(
    r"<\|(?:start|im_start)\|>assistant"
    r"|<[|｜][\w▁]{1,40}[|｜]>"  # <|im_end|>, <|eot_id|>, <|begin_of_box|>, DeepSeek's
    r"|</s>|<(?:eos|end_of_turn|seed:eos|turn\|)>|\[\|endofturn\|\]|\[e~\["
    r"|</?(?:answer|final_answer|final|verdict|response|output|result|solution)>"
    r"|\$*\\boxed\{?",
    re.IGNORECASE,
)


def markers(text: str) -> set[str]:
    """Return the reasoning tags and wrappers in `text`, in lower case."""
    return {
        found[0].lower().strip("${")
        for pattern in (_REASONING, _WRAPPER)
        for found in pattern.finditer(text)
    }


def has_reasoning_tag(text: str) -> bool:
    """Return whether `text` opens or closes a reasoning block."""
    return _REASONING.search(text) is not None


def without_wrappers(text: str) -> str:
    """Return `text` without answer tags and special tokens. What they enclose stays."""
    return _WRAPPER.sub("", text)


def without_reasoning(text: str, quotable: Collection[str]) -> tuple[str, bool]:
    """Return what is outside reasoning blocks, and whether `text` ends inside such a block.

    `quotable` holds the `markers` of the material that the judge saw. One of those that stands
    in mid-reply and is never closed is a quotation, and opens no block.
    """
    said, position, opening = "", 0, None
    for tag in _REASONING.finditer(text):
        if not tag["opens"]:
            # Some chat templates open the block themselves, so only its end is in the reply.
            said = said if opening else ""
            position, opening = tag.end(), None
        elif not opening:
            said, opening = said + text[position : tag.start()], tag
    if not opening:
        return said + text[position:], False
    if said.strip() and opening[0].lower() in quotable:
        return said + text[opening.start() :], False
    return said, True
