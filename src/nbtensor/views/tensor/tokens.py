"""``tokenizer=``: reads ids or logits, and asks any kind of tokenizer for their tokens."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nbtensor.core.excerpt import choose_ends
from nbtensor.core.numbers import format_index
from nbtensor.render.tokens import (
    Prediction,
    Sentence,
    Token,
    predictions_listing,
    sentences_listing,
)
from nbtensor.render.values import Listing
from nbtensor.sources.base import Source
from nbtensor.sources.values import Array

Vocabulary = Callable[[int], Token]
_MOST_SENTENCES, _MOST_POSITIONS, _LIKELIEST = 8, 16, 5
_LARGEST_VOCABULARY = 2**22


def vocabulary_of(tokenizer: Any) -> Vocabulary:
    look_up = _lookup(tokenizer)

    def token(number: int) -> Token:
        try:
            text = look_up(number) if number >= 0 else None
        except (LookupError, OverflowError, ValueError):
            text = None
        text = text.decode(errors="replace") if isinstance(text, bytes) else text
        return Token(number, None if text is None else _readable(str(text), tokenizer))

    return token


def _readable(token: str, tokenizer: Any) -> str:
    """A byte-level tokenizer spells "é" as "Ã©". Its mark for a space is kept."""
    rest = token.lstrip("Ġ▁")
    if rest.isascii() or not callable(join := getattr(tokenizer, "convert_tokens_to_string", None)):
        return token
    text = str(join([rest]))
    return token if "\ufffd" in text or not text else token.removesuffix(rest) + text


def _lookup(tokenizer: Any) -> Callable[[int], Any]:
    # transformers, tokenizers, sentencepiece and torchtext, in that order.
    for name in ("convert_ids_to_tokens", "id_to_token", "id_to_piece", "lookup_token"):
        if callable(method := getattr(tokenizer, name, None)):
            return _of_one(method)
    if isinstance(tokenizer, Mapping):
        by_token = isinstance(next(iter(tokenizer), None), str | bytes)
        return ({n: t for t, n in tokenizer.items()} if by_token else tokenizer).__getitem__
    if callable(method := getattr(tokenizer, "decode", tokenizer)):
        return _of_one(method)
    if isinstance(tokenizer, Sequence | np.ndarray) and not isinstance(tokenizer, str):
        return tokenizer.__getitem__
    raise TypeError(
        "tokenizer must turn ids into tokens, as a Hugging Face tokenizer, a function, a list or "
        f"a dict does; a {type(tokenizer).__name__} can't"
    )


def _of_one(method: Callable[[Any], Any]) -> Callable[[int], Any]:
    """Some take an id, and others only a list of them."""

    def look_up(number: int) -> Any:
        try:
            return method(number)
        except TypeError:
            found = method([number])
            return found[0] if isinstance(found, list | tuple) else found

    return look_up


def why_no_tokens(source: Source) -> str | None:
    values = source.values
    if values is None or not values.size:
        return None
    if source.elements or values.dtype.kind == "b":
        return f"tokenizer goes with ids or logits, not with {source.metadata.dtype}"
    is_scores = source.grid and 1 < source.grid[-1] <= _LARGEST_VOCABULARY
    if values.dtype.kind == "f" and not is_scores:
        return "logits have the vocabulary as their last axis"
    return None


def token_listing(source: Source, vocabulary: Vocabulary, most_tokens: int) -> Listing | None:
    if not (source.values and source.values.size and most_tokens) or why_no_tokens(source):
        return None
    if source.values.dtype.kind == "f":
        rows = _rows(source, max(1, min(_MOST_POSITIONS, most_tokens // _LIKELIEST)))
        return predictions_listing([row and _prediction(*row, vocabulary) for row in rows])
    chosen = list(_rows(source, min(_MOST_SENTENCES, most_tokens)))
    most = max(1, most_tokens // len(list(filter(None, chosen))))
    return sentences_listing([row and _sentence(*row, vocabulary, most) for row in chosen])


# Reads part of one row.
_Reader = Callable[[slice], Array]


def _rows(source: Source, most: int) -> Iterator[tuple[str, int, _Reader] | None]:
    """The place, length and reader of the first and last rows, with None for those between."""
    assert source.values
    grid, lod = source.grid or (1,), source.lod if len(source.grid) == 1 else None
    values = source.values.reshaped(grid)
    (ends,) = choose_ends([lod.sequences if lod else math.prod(grid[:-1])], most)
    for count, number in enumerate(ends.indices, 1):
        index = () if lod else tuple(map(int, np.unravel_index(number, grid[:-1])))
        start, stop = lod.rows_of(number) if lod else (0, grid[-1])

        def read(run: slice, index: tuple[int, ...] = index, start: int = start) -> Array:
            box = (*(slice(at, at + 1) for at in index), slice(start + run.start, start + run.stop))
            return values.read(box).reshape(-1)

        place = lod.path(number) if lod else index
        yield format_index(place) if ends.size > 1 else "", stop - start, read
        if count == ends.head and ends.shown < ends.size:
            yield None


def _sentence(
    place: str, length: int, read: _Reader, vocabulary: Vocabulary, most: int
) -> Sentence:
    (ends,) = choose_ends([length], most)
    ids = itertools.chain(*(read(run).tolist() for run in ends.runs))
    tokens: list[Token | None] = [None if each is None else vocabulary(each) for each in ids]
    if ends.shown < length:
        tokens.insert(ends.head, None)
    return Sentence(place, tokens)


def _prediction(place: str, length: int, read: _Reader, vocabulary: Vocabulary) -> Prediction:
    scores = np.ma.filled(read(slice(0, length)).astype(np.float64), -math.inf)
    if not math.isfinite(best := scores.max()):
        return Prediction(place, (), "all -inf" if best < 0 else "+inf" if best > 0 else "NaN")
    with np.errstate(over="ignore"):
        are_probabilities = scores.min() >= 0 and math.isclose(scores.sum(), 1, rel_tol=0.02)
        weights = scores if are_probabilities else np.exp(scores - best)
    top = np.sort(np.argpartition(-scores, min(_LIKELIEST, length) - 1)[:_LIKELIEST])
    ranked = top[np.argsort(-scores[top], kind="stable")].tolist()
    total = 1.0 if are_probabilities else weights.sum()
    likeliest = [(vocabulary(at), float(weights[at] / total)) for at in ranked if weights[at]]
    return Prediction(place, likeliest)
