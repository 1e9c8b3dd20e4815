"""Finding columns by name, whatever their letter case, spaces and punctuation."""

import itertools
import math
import re
import unicodedata
from collections.abc import Sequence

from tf2rank.encoding.interface import Feature
from tf2rank.errors import InputError

_SEPARATORS = re.compile(r"[\s_.\-:/,()\[\]\u200b\ufeff]+")
_NOT_BETWEEN_DIGITS = re.compile(r"(?<![0-9])_|_(?![0-9])")
_NUMBERED = re.compile(r"_?([0-9]{1,9}(?:_[0-9]{1,9})*)")


def simplified(name: str) -> str:
    """Only letters and digits are left, and one underscore between two numbers."""
    return _NOT_BETWEEN_DIGITS.sub("", _SEPARATORS.sub("_", unicodedata.normalize("NFKC", name).casefold()))


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(f"{name!r:.60}" for name in names[:12])
    return shown + (f" and {len(names) - 12} more" if len(names) > 12 else "") or "none"


class Header:
    """A file's column names. `features` are all of the model's: a column that is one's is never taken for another."""

    def __init__(self, names: Sequence[str], features: Sequence[Feature]) -> None:
        self.names = names
        self._owned = {feature.name for feature in features}
        self._owners: dict[str, list[str]] = {}
        for feature in features:
            self._owners.setdefault(simplified(feature.name), []).append(feature.name)
        self._simple: dict[str, list[int]] = {}
        self._nested: dict[
            str, list[int]
        ] = {}  # by the last part of a name like "features.age", but not "term(0).weight"
        for position, name in enumerate(names):
            self._simple.setdefault(simplified(name), []).append(position)
            if "." in name and "(" not in name and not (last := name.rpartition(".")[2]).isdigit():
                self._nested.setdefault(simplified(last), []).append(position)

    def column(self, name: str) -> int | None:
        simple = simplified(name)
        alike = self._simple.get(simple, [])
        found = [position for position in alike if self.names[position].strip() == name or self.names[position] == name]
        if not found and simple:
            loose = alike or self._nested.get(simple, [])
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
        return self._numbered(feature) if feature.shape or feature.is_list else []

    def _numbered(self, feature: Feature) -> list[int]:
        stem = simplified(feature.name)
        found: list[tuple[tuple[int, ...], int]] = []
        for simple, positions in self._simple.items():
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
