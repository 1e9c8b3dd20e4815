"""Finding columns by name, whatever their letter case, spaces and punctuation."""

import itertools
import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, TypeAlias

from tf2rank.datafiles.owners import Owners, Path, splits
from tf2rank.encoding.interface import Feature
from tf2rank.errors import InputError

_SEPARATORS = re.compile(r"[\s_.\-:/,()\[\]\u200b\ufeff]+")
_NOT_BETWEEN_DIGITS = re.compile(r"(?<![0-9])_|_(?![0-9])")
_NUMBERED = re.compile(r"_?([0-9]{1,9}(?:_[0-9]{1,9})*)")

# Which names like "item.price" are searched for "price": none, those of objects that describe the row, or any.
Inner: TypeAlias = Literal["none", "own", "any"]


@lru_cache(1 << 14)
def simplified(name: str) -> str:
    """Only letters and digits are left, and one underscore between two numbers."""
    return _NOT_BETWEEN_DIGITS.sub("", _SEPARATORS.sub("_", unicodedata.normalize("NFKC", name).casefold()))


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(f"{name!r:.60}" for name in names[:12])
    return shown + (f" and {len(names) - 12} more" if len(names) > 12 else "") or "none"


class Header:
    """A file's column names. `features` are all of the model's: a column that is one's is never taken for another."""

    def __init__(self, names: Sequence[str], features: Sequence[Feature], inner: Inner = "own") -> None:
        self.names = names
        self._features = {name: feature for feature in features for name in (feature.key, feature.name) if name}
        self._alike = {simplified(name): feature for name, feature in self._features.items()}
        self._owned = {feature.name for feature in features}
        self._owners: dict[str, list[str]] = {}
        for feature in features:
            self._owners.setdefault(simplified(feature.name), []).append(feature.name)
        self._simple: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._simple.setdefault(simplified(name), []).append(position)
        self._nested: dict[str, list[int]] = {}  # by a key within an object that describes the row
        self._foreign: dict[str, list[int]] = {}  # within any other
        self._takes_foreign = inner == "any"
        if inner != "none" and any("." in name for name in names):
            self._find_nested(features)

    def _find_nested(self, features: Sequence[Feature]) -> None:
        given: dict[Path, set[Feature]] = {}
        for path, feature in filter(None, map(self._placed, self.names)):
            given.setdefault(tuple(map(simplified, path)), set()).add(feature)
        owners = Owners(given, features)
        for position, name in enumerate(self.names):
            for path, key in splits(name):
                named = self._named(key)
                if path:
                    is_own = owners.is_own(tuple(map(simplified, path)), named)
                    (self._nested if is_own else self._foreign).setdefault(simplified(key), []).append(position)
                if named:  # so "user.age" is never "age" too
                    break

    def _named(self, key: str) -> Feature | None:
        simple = simplified(key)
        if found := self._features.get(key) or self._alike.get(simple):
            return found
        vector = self._alike.get(simple.rstrip("0123456789_"))
        return vector if vector and (vector.shape or vector.is_list) else None

    def _placed(self, name: str) -> tuple[Path, Feature] | None:
        return next(((path, feature) for path, key in splits(name) if (feature := self._named(key))), None)

    def feature_of(self, name: str) -> Feature | None:
        """The feature that a key names, or names a cell of, in whatever object."""
        return placed[1] if (placed := self._placed(name)) else None

    def passed_over(self, name: str) -> str | None:
        """A column with this name that is in an object which describes something else."""
        simple = simplified(name)
        found = () if simple in self._simple or simple in self._nested else self._foreign.get(simple, ())
        return next((self.names[position] for position in found), None)

    def column(self, name: str) -> int | None:
        simple = simplified(name)
        alike = self._simple.get(simple, [])
        found = [position for position in alike if self.names[position].strip() == name or self.names[position] == name]
        if not found and simple:
            loose = alike or self._nested.get(simple) or (self._foreign.get(simple, []) if self._takes_foreign else [])
            found = [position for position in loose if self.names[position].strip() not in self._owned]
            if found and len(self._owners.get(simple, [])) > 1:
                raise InputError(f"{self.names[found[0]]!r} could be {listed(self._owners[simple])}; name it exactly")
        if len(found) > 1:
            raise InputError(f"the columns {listed([self.names[at] for at in found])} could each be {name!r}; keep one")
        return found[0] if found else None

    def columns(self, feature: Feature) -> list[int]:
        """Its own column, or one for each of its cells in row-major order, or none."""
        for name in (feature.name, feature.key or feature.name):
            if (position := self.column(name)) is not None:
                return [position]
        if not feature.shape and not feature.is_list:
            return []
        return self._numbered(feature, self._simple) or self._numbered(feature, self._nested)

    def _numbered(self, feature: Feature, places: dict[str, list[int]]) -> list[int]:
        stem = simplified(feature.name)
        found: list[tuple[tuple[int, ...], int]] = []
        for simple, positions in places.items():
            suffix = simple.startswith(stem) and _NUMBERED.fullmatch(simple, len(stem))
            if suffix and simple not in self._owners and (suffix[0][0] == "_" or not stem[-1:].isdigit()):
                found += [(tuple(map(int, suffix[1].split("_"))), position) for position in positions]
        if not found:
            return []
        found.sort()
        indexes = [index for index, _ in found]
        width = len(found) if feature.is_list else math.prod(feature.shape)
        shapes = ([width], feature.shape, [size for size in feature.shape if size != 1])
        for first, shape in itertools.product((0, 1), shapes if width == len(found) else ()):
            if indexes == list(itertools.product(*(range(first, first + size) for size in shape))):
                return [position for _, position in found]
        raise InputError(
            f"{feature.name!r} takes {width} values, numbered from 0 or from 1 without gaps, "
            f"but its {len(found)} columns are {listed([self.names[position] for _, position in found])}"
        )
