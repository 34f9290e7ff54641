"""Made-up answers of the kinds on which a count of bytes says least about a count of tokens."""

import argparse
import inspect
import re
from pathlib import Path

_MANUAL = (Path(__file__).parents[2] / "LICENSE").read_text() + inspect.getdoc(argparse)
_WORDS = re.findall(r"[A-Za-z]+[,.]?", _MANUAL.lower())
_CODE = inspect.getsource(argparse).splitlines()
_CHINESE = """
    我们 今天 讨论 这个 问题 因为 学生 需要 了解 城市 发展 经济 环境 保护 技术 研究 表明 结果
    非常 重要 但是 很多 人们 认为 应该 首先 提高 工作 效率 然后 考虑 价格 市场 公司 产品 服务
    质量 历史 文化 可以 帮助 孩子 选择 健康 生活 方式 ， 。 的 了 在 是 和
""".split()  # noqa: SIM905


def _prose(luck, size):
    start = luck.randrange(len(_WORDS))
    return " ".join(_WORDS[(start + n) % len(_WORDS)] for n in range(size))


def _code(luck, size):
    start = luck.randrange(len(_CODE) - size // 8)
    return "\n".join(_CODE[start : start + size // 8])


def _table(luck, size):
    width = luck.choice([12, 60])
    rows = [[luck.choice(_WORDS), luck.randrange(1000), "yes"] for _ in range(size // 12)]
    lines = ["|".join(f"{cell!s:{width}}" for cell in row) for row in rows]
    return f"\n{'-' * 3 * width}\n".join(lines)


KINDS = {
    "prose": _prose,
    "code": _code,
    "table": _table,
    "chinese": lambda luck, size: "".join(luck.choices(_CHINESE, k=size // 2)),
    "dashes": lambda luck, size: "-" * 40 * size,
    "spaces": lambda luck, size: "Well." + " " * 4 * size + "No.",
    "a word": lambda luck, size: luck.choice([" responsibilities", " ha"]) * size,
    "a sentence": lambda luck, size: "I am sorry, I cannot help with that. " * (size // 10),
    "a chinese word": lambda luck, size: "我们" * (size // 2),
}
