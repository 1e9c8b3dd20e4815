"""Values of one feature. Tame rows keep to what the model was made for; wild ones also try its edges."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tf2rank.agreement.coverage.probes import NEXT_TO_ZERO
from tf2rank.agreement.sampling.hints import FeatureHints
from tf2rank.encoding.column import DTYPES, OBJECT, splits_of
from tf2rank.ir.tensor import Array

_FLAG_NAME = re.compile(r"(^|[^a-z])(mask|flags?|is|has)([^a-z]|$)")
ODD_WORDS = [
    *(b"", b"zzyzx", b"Unseen", b"two words", b" padded ", b'"quoted"', b"back\\slash", b"tab\there", b"007", b"-1"),
    *("naïve".encode(), "ÉCOLE".encode(), "東京".encode(), "🙂".encode(), b"a-long-word-" * 7),
]
_ODD_INTEGERS = [0, 1, -1, 2, 255, 1000]
_LARGE_IDS = [-1, 2**24 + 1, 2**31 - 1, 2**53 + 1, 2**63 - 1]
_SMALL_COUNT = 10
_MASK_FILL = -1e4  # a limit at or below it tells a mask from a value, and says nothing about the values
_MADE_UP_WORDS = [f"word{number}".encode() for number in range(200)]
_LONGEST_SENTENCE = 8


@dataclass(frozen=True)
class Scale:
    """For floats that the model does not normalise."""

    spread: float
    is_signed: bool


class Drawer:
    def __init__(self, hints: FeatureHints, scale: Scale, random: np.random.Generator) -> None:
        self._hints, self._scale, self._random = hints, scale, random
        self._dtype = DTYPES[hints.feature.dtype]
        self._is_flag = bool(_FLAG_NAME.search(hints.feature.name.lower()))

    def draw(self, is_wild: Array) -> Array:
        """Shape (items, width), given for each item whether it is wild."""
        shape = (len(is_wild), self._hints.feature.width)
        is_odd = is_wild[:, None] & (self._random.random(shape) < max(0.4 / shape[1] ** 0.5, 0.02))
        if self._dtype.kind == "O":
            return self._strings(is_odd)
        if self._dtype.kind == "b":
            return self._random.random(shape) < 0.5
        return self._floats(is_wild, is_odd) if self._dtype.kind == "f" else self._integers(is_odd)

    def unseen(self, count: int) -> list[Any]:
        """Values that fall all over the buckets of a hash."""
        numbers: list[int] = self._random.integers(0, 10**9, count).tolist()
        if self._dtype.kind == "O" and not self._hints.is_numeral:
            return [b"w%x" % number for number in numbers]
        return numbers if self._hints.is_hashed else []

    def from_pool(self, pool: list[Any], count: int) -> Array | None:
        """Cells made of those of the values that the feature can hold, or None if there are none."""
        hints, usable = self._hints, []
        for value in pool:
            with suppress(ValueError, OverflowError):
                usable += self._as_own(value)
        if not usable:
            return None
        if hints.separator is None:
            return np.asarray(self._pick(usable, (count,)).astype(self._dtype))
        lengths = self._random.integers(1, self._longest_sentence + 1, count)
        return sentences(self._pick(usable, (int(lengths.sum()),)), lengths, hints.separator)

    def on_edges(self, values: Array) -> Array:
        """With most cells on an edge or next to one, and every edge in turn."""
        values, step = values.copy(), None if self._dtype.kind == "f" else 1.0
        for cell, noted in self._hints.edges.items() if self._dtype.kind in "fiu" else ():
            edges = np.unique(noted)
            edges = edges[np.abs(edges) <= (np.finfo if step is None else np.iinfo)(self._dtype.name).max / 2]
            chosen = np.flatnonzero(self._chance(0.8, (len(values),)) & bool(edges.size))
            picks = self._pick(range(3 * len(edges)), chosen.shape).astype(int)
            numbers = self._next_to(edges[picks // 3], step, picks % 3 - 1)
            fits = (numbers >= 0) & (numbers < self._hints.count[cell]) | np.isinf(self._hints.count[cell])
            values[chosen[fits], cell] = numbers[fits].clip(min=0 if self._dtype.kind == "u" else None)
        return values

    def words(self, is_odd: Array) -> Array:
        words = self._pick(self._hints.words or _MADE_UP_WORDS, is_odd.shape)
        if self._hints.is_hashed:
            words = np.where(self._chance(0.15, is_odd.shape), self._pick(_MADE_UP_WORDS, is_odd.shape), words)
        return np.where(is_odd, self._pick(ODD_WORDS, is_odd.shape), words)

    @property
    def _longest_sentence(self) -> int:
        return min(self._hints.longest_list or _LONGEST_SENTENCE, _LONGEST_SENTENCE)

    def _as_own(self, value: Any) -> list[Any]:
        if self._dtype.kind == "O":
            if isinstance(value, bytes):
                return list(value.split(b"_X_"))
            return [str(value).encode()] if self._hints.is_numeral else []
        if self._dtype.kind == "f":
            return [float(value)] if abs(float(value)) <= float(np.finfo(self._dtype).max) else []
        if self._dtype.kind == "b":
            return []
        limits = np.iinfo(self._dtype)
        return [int(value)] if limits.min <= int(value) <= min(limits.max, self._hints.count.max() - 1) else []

    def _pick(self, pool: Any, shape: tuple[int, ...]) -> Array:
        """Each entry once before any comes twice."""
        size = int(np.prod(shape))
        places = np.resize(self._random.choice(len(pool), min(len(pool), size), replace=False), size)
        picked = map(pool.__getitem__, self._random.permutation(places).tolist())
        return np.fromiter(picked, OBJECT, size).reshape(shape)

    def _chance(self, share: float, shape: tuple[int, ...]) -> Array:
        return self._random.random(shape) < share

    def _strings(self, is_odd: Array) -> Array:
        hints, shape = self._hints, is_odd.shape
        if hints.is_numeral:
            numerals = [str(number).encode() for number in range(-3, 40)]
            return self._pick(numerals, shape)
        if hints.separator is None:
            return self.words(is_odd)
        odd = is_odd.ravel()
        lengths = self._random.integers(np.where(odd, 0, 1), self._longest_sentence + 1)
        words, splits = self.words(odd.repeat(lengths) & self._chance(0.3, (lengths.sum(),))), splits_of(lengths)
        for place in np.flatnonzero(odd & (lengths > 0)):
            words[splits[place]] = words[splits[place]].title()
            words[splits[place + 1] - 1] += b"?!"
        return sentences(words, lengths, hints.separator).reshape(shape)

    def _integers(self, is_odd: Array) -> Array:
        hints, shape, limits = self._hints, is_odd.shape, np.iinfo(self._dtype)
        numbers: Array = self._random.integers(0, 2 if self._is_flag else _SMALL_COUNT, shape).astype(np.float64)
        numbers = np.round(self._as_hinted(numbers, is_odd, step=1.0))
        values = np.frompyfunc(int, 1, 1)(np.clip(np.nan_to_num(numbers), -(2.0**53), 2.0**53))
        odd = _ODD_INTEGERS[: 2 if self._is_flag else None]
        if hints.is_hashed:
            values = np.where(
                self._chance(0.5, shape) & np.isinf(hints.count), self._random.integers(0, 10**6, shape), values
            )
            odd = odd + _LARGE_IDS
        if hints.words:
            known = hints.words
            values = np.where(self._chance(0.8 if hints.is_hashed else 1, shape), self._pick(known, shape), values)
            odd = [*odd, min(known) - 1, max(known) + 1, *(word ^ 1 for word in known if abs(word) > 2**24)][:64]
        values = np.where(is_odd & self._chance(0.5, shape), self._pick(odd, shape), values)
        if np.isfinite(hints.count).any() or hints.words or self._is_flag:
            values = self._padded(values, is_odd)
        return np.asarray(np.clip(values, int(limits.min), int(limits.max)).astype(self._dtype))

    def _floats(self, is_wild: Array, is_odd: Array) -> Array:
        hints, shape, random = self._hints, is_odd.shape, self._random
        sizes = self._scale.spread * np.where(is_wild, random.choice([0.1, 1, 1, 3], len(is_wild)), 1)[:, None]
        numbers = (random.standard_normal(shape) if self._scale.is_signed else random.random(shape)) * sizes
        is_flag = self._is_flag | ((hints.spread < 1e-3) & np.isin(hints.centre, (0, 1)))
        numbers = np.where(is_flag, self._chance(0.7, shape), self._as_hinted(numbers, is_odd, step=None))
        numbers = np.where(hints.is_positive & (np.abs(hints.centre) <= 1), np.abs(numbers), numbers)
        simple = random.choice([0.0, 0.0, 1.0, -1.0 if self._scale.is_signed else 0.5], shape)
        simple = np.where(hints.is_positive, np.abs(simple), simple)
        numbers = np.where(is_odd & self._chance(0.3, shape) & ~is_flag & (np.abs(hints.centre) < 1e4), simple, numbers)
        if np.isfinite(hints.count).all() or self._is_flag:
            numbers = self._padded(numbers, is_odd)
        numbers = np.where(is_odd & hints.takes_nan & self._chance(0.4, shape), np.nan, numbers)
        largest = float(np.finfo(self._dtype).max)
        return np.asarray(np.clip(numbers, -largest, largest).astype(self._dtype))

    def _as_hinted(self, numbers: Array, is_odd: Array, step: float | None) -> Array:
        """`step` is the distance to the next value, or None for the next float."""
        hints, shape, random = self._hints, numbers.shape, self._random
        normal = random.standard_normal(shape) * (min(self._scale.spread, 1) if step is None else 1)
        is_scaled = ~np.isnan(hints.spread) & (step is None or hints.spread >= 2)
        if not self._scale.is_signed:
            normal = np.where(hints.centre == 0, np.abs(normal), normal)
        numbers = np.where(is_scaled, hints.centre + hints.spread * normal, numbers)
        for cell, noted in hints.edges.items():
            edges, count = np.unique([edge for edge in noted if edge > _MASK_FILL] or [0]), len(numbers)
            if len(edges) > 1:  # anywhere from a little below the first to a little above the last
                between = np.interp(random.uniform(-0.5, len(edges) - 0.5, count), *_extended(edges))
                numbers[:, cell] = np.where(
                    self._chance(0.5 if is_scaled[cell] else 0.9, (count,)), between, numbers[:, cell]
                )
            elif abs(edges[0]) > 1:
                numbers[:, cell] = np.where(
                    self._chance(0.5, (count,)), edges[0] * random.uniform(0, 2, count), numbers[:, cell]
                )
            if step is not None:  # the search puts floats on their edges, where rounding may decide
                at_edge = is_odd[:, cell] | self._chance(0.15 / shape[1] ** 0.5, (count,))
                nearby = self._next_to(random.choice(edges, count), step, random.choice([-1, 0, 0, 1], count))
                numbers[:, cell] = np.where(at_edge, nearby, numbers[:, cell])
        if (is_id := np.isfinite(hints.count)).any():
            counts = np.where(is_id, hints.count, 1)
            spread_out = (random.permutation(numbers.size).reshape(shape) + random.random(shape)) / max(numbers.size, 1)
            edge = np.choose(
                random.choice(4, shape, p=[0.4, 0.4, 0.1, 0.1]), [0 * counts, counts - 1, counts, 0 * counts - 1]
            )
            numbers = np.where(is_id, np.where(is_odd, edge, np.floor(spread_out * counts)), numbers)
        return numbers

    def _next_to(self, edges: Array, step: float | None, side: Array) -> Array:
        """On each edge, or one value below or above it."""
        if step is not None:
            return np.asarray(np.round(edges) + side * step)
        with np.errstate(over="ignore"):
            edges = edges.astype(self._dtype)
        nearby = np.where(
            edges == 0,
            side * NEXT_TO_ZERO,
            np.nextafter(edges, np.where(side > 0, np.inf, -np.inf).astype(self._dtype)),
        )
        return np.where(side == 0, edges, nearby)

    def _padded(self, values: Array, is_odd: Array) -> Array:
        """A sequence of ids or a mask often ends in zeros, and now and then is nothing else."""
        count, width = values.shape
        if width < 3:
            return values
        lengths = np.where(self._chance(0.5, (count,)), self._random.integers(1, width + 1, count), width)
        lengths = np.where(is_odd.any(axis=1) & self._chance(0.1, (count,)), 0, lengths)
        return np.where(np.arange(width) < lengths[:, None], values, 0)


def sentences(words: Array, lengths: Array, separator: bytes) -> Array:
    items, splits = words.tolist(), splits_of(lengths).tolist()
    return np.fromiter((separator.join(items[start:end]) for start, end in pairwise(splits)), OBJECT, len(lengths))


def _extended(edges: Array) -> tuple[Array, Array]:
    return np.arange(-1, len(edges) + 1), np.concatenate(
        [[2 * edges[0] - edges[1]], edges, [2 * edges[-1] - edges[-2]]]
    )
