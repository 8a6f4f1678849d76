"""Finds katas from a pasted error or a described symptom, by the words of their metadata."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from autograd_katas.catalog import Kata
from autograd_katas.errors import KataError

QUERY_LIMIT = 100_000
MOST = 5
MINIMUM_SCORE = 0.2
_FILLER = re.compile(
    r"\b(a|an|and|are|as|at|be|been|but|by|do|does|for|from|has|have|i|in|is|it|its|my|of|on|or"
    r"|that|the|this|to|was|when|which|why|with|you)\b"
)
_SPELLINGS = {
    "grad": "gradient",
    "optimiser": "optimizer",
    "nans": "nan",
    "never": "not",
    "no": "not",
}


def search(katas: Sequence[Kata], query: str) -> list[Kata]:
    """The best matches first; none if nothing is close."""
    if len(query) > QUERY_LIMIT:
        raise KataError(f"That is over {QUERY_LIMIT:,} characters. Paste the error's last lines.")
    phrases = {kata: [_words(text) for text in _descriptions(kata)] for kata in katas}
    spread = Counter(word for texts in phrases.values() for word in set().union(*texts))

    def weight(words: set[str]) -> float:
        # Rare words say the most. One that no kata uses counts against every match.
        return sum(math.log(1 + len(katas) / spread[w]) ** 2 if spread[w] else 6 for w in words)

    def closeness(asked: set[str], known: set[str]) -> float:
        shared = weight(asked & known)
        return shared and shared / (weight(asked) ** 0.7 * weight(known) ** 0.3)

    # In a pasted traceback the error is one line among many that mean nothing.
    errors = re.findall(r"\w*(?:Error|Warning)\b:.*", query)
    asked = [_words(text) for text in errors[-3:] or [query]]
    scores = {
        kata: max(
            (max(closeness(words, text) for text in texts) + closeness(words, set().union(*texts)))
            / 2
            for words in asked
        )
        for kata, texts in phrases.items()
    }
    floor = max(MINIMUM_SCORE, 0.6 * max(scores.values()))
    ranked = sorted(katas, key=lambda kata: -scores[kata])
    return [kata for kata in ranked[:MOST] if scores[kata] >= floor]


def _descriptions(kata: Kata) -> list[str]:
    return [kata.slug, kata.meta.title, kata.meta.symptom.summary, *kata.meta.symptom.seen_as]


def _words(text: str) -> set[str]:
    plain = text.lower().replace("in-place", "inplace").replace("in place", "inplace")
    words = re.findall(r"[a-z]+", _FILLER.sub("", re.sub("n['’]t", " not", plain)))
    return {re.sub(r"(?<=...)(ing|ed|es|s|e)$", "", _SPELLINGS.get(word, word)) for word in words}
