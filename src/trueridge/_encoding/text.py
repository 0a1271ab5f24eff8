"""Free text as weighted counts of its words and of their pieces."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from trueridge._arrays import Array

MOST_TERMS = 4000
TOPICS = 6
"""So many principal components of the counts become features."""

_SAMPLED_TEXTS = 20_000
_PIECE = 4
_WORD = re.compile(r"\w+")
_UNSPACED = re.compile(r"([\u3040-\u30ff\u3400-\u9fff])")
"""Chinese and Japanese have no blanks, so each of their characters counts as a word."""


def is_free_text(levels: Sequence[str], *, all_differ: bool) -> bool:
    """Tell whether a column's many different cells are made of words that recur."""
    texts = list(map(_words, _spread(levels)))
    counts = Counter(word for words in texts for word in set(words))
    # A word in nearly every cell, as in "Patient 17", tells none of them apart.
    telling = (word for word, count in counts.items() if 3 <= count < 0.9 * len(texts))
    recurring = sum(counts[word] for word in telling if word.isalpha())
    words_in_each = counts.total() / len(texts)
    return words_in_each >= (2 if all_differ else 4) and recurring >= counts.total() / 3


def learn_terms(levels: Sequence[str]) -> tuple[list[str], Array, Array]:
    """Return the commonest terms, the weight of each, and their principal directions."""
    texts = _spread(levels)
    counter = CountVectorizer(analyzer=_terms, min_df=2, max_features=MOST_TERMS, binary=True)
    counts = counter.fit_transform(texts)
    rarity = 1 + np.log(len(texts) / np.ravel(counts.sum(axis=0)))
    rows = normalize(counts @ sparse.diags_array(rarity))
    directions = randomized_svd(rows, min(TOPICS, *rows.shape), random_state=0)[2].T
    return counter.get_feature_names_out().tolist(), rarity, directions


def counted(texts: Sequence[str], terms: dict[str, int], rarity: Array) -> sparse.csr_array:
    """Return a row of length 1 for each text, or of zeros if it has none of the terms."""
    counts = CountVectorizer(analyzer=_terms, vocabulary=terms, binary=True).transform(texts)
    return sparse.csr_array(normalize(counts @ sparse.diags_array(rarity)))


def _spread(levels: Sequence[str]) -> Sequence[str]:
    return levels[:: len(levels) // _SAMPLED_TEXTS + 1]


def _words(text: str) -> list[str]:
    return _WORD.findall(_UNSPACED.sub(r" \1 ", text.casefold()))


def _terms(text: str) -> list[str]:
    """Pieces let a word match its other forms and its misspellings."""
    words = [f" {word} " for word in _words(text)]
    long = (word for word in words if len(word) > _PIECE + 2)
    return words + [word[i : i + _PIECE] for word in long for i in range(len(word) - _PIECE + 1)]
