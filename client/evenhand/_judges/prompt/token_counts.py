"""Counts tokens without a tokenizer: an estimate for costs, and a lower bound for truncation."""

import re
import zlib
from functools import lru_cache

# Scripts that put no spaces between words: Thai and Lao, Myanmar, Khmer, Japanese and Chinese.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+")
# Tokenizers first split a text like this, and never join the pieces: a word with any one mark
# before it, a number, or a run of marks. Accents and Indic vowel signs are part of a word.
_PIECE = re.compile(r"(?:[^\w\s]|_)?(?:[^\W\d_]|[\u0300-\u0dff])+|\d+|(?:[^\w\s]|_)+")
# In those scripts, the most characters that a token has on average, in prose and in a loop.
_PROSE_CHARACTERS, _LOOP_CHARACTERS = 2.2, 8
# Such prose takes a token for every few bytes that are left once it is compressed.
_COMPRESSED_BYTES = 4


def estimate_tokens(text: str) -> int:
    """A rough count, at four bytes a token."""
    return len(text.encode(errors="replace")) // 4 + 1


@lru_cache(maxsize=4096)
def fewest_tokens(text: str) -> int:
    """A lower bound for all usual tokenizers. For English prose it is close to the true count.

    Bytes are no guide here: one token can hold a hundred dashes or spaces, or a long word.
    """
    unspaced = "".join(_UNSPACED.findall(text))
    novel = len(zlib.compress(unspaced.encode())) / _COMPRESSED_BYTES
    of_unspaced = min(
        max(novel, len(unspaced) / _LOOP_CHARACTERS), len(unspaced) / _PROSE_CHARACTERS
    )
    return len(_PIECE.findall(_UNSPACED.sub(" ", text))) + int(of_unspaced)
