"""Whose value a name like "item.price" holds: the row's own, or that of something else, as "competitor.price" does."""

from collections.abc import Iterator, Mapping, Sequence

from tf2rank.encoding.interface import Feature
from tf2rank.ir.nodes import Side

Path = tuple[str, ...]

# Simplified names of objects that only hold the row's values, and of those that hold one side's.
WRAPPERS = frozenset(
    {"fields", "features", "feature", "inputs", "input", "data", "attributes", "properties", "meta", "metadata"}
    | {"payload", "source", "row", "record", "example", "instance", "context", "values"}
)
_SIDES = {
    **dict.fromkeys(("query", "user", "request", "queryfeatures", "userfeatures"), Side.QUERY),
    **dict.fromkeys(("document", "doc", "item", "product", "candidate"), Side.DOCUMENT),
    **dict.fromkeys(("documentfeatures", "docfeatures", "itemfeatures"), Side.DOCUMENT),
}


def splits(name: str) -> Iterator[tuple[Path, str]]:
    """Each way to read a name as a key within objects, the longest key first. "term(0).weight" is a rank feature."""
    parts = [name] if "(" in name else name.split(".")
    for depth in range(len(parts)):
        if not depth or not parts[depth].isdigit():
            yield tuple(parts[:depth]), ".".join(parts[depth:])


class Owners:
    """`given` has, by the simplified path of each object, the features that it holds itself."""

    def __init__(self, given: Mapping[Path, set[Feature]], features: Sequence[Feature]) -> None:
        self._given = given
        self._has_query = any(feature.side == Side.QUERY for feature in features)

    def is_own(self, path: Path, feature: Feature | None) -> bool:
        """Whether the object describes the row, as far as this feature or another column goes."""
        return all(self._belongs(path[:depth], feature) for depth in range(1, len(path) + 1))

    def _belongs(self, path: Path, feature: Feature | None) -> bool:
        if path[-1] in WRAPPERS:
            return True
        if path[-1] in _SIDES and (feature.side & _SIDES[path[-1]] if feature and self._has_query else feature):
            return True
        outer = {found for depth in range(len(path)) for found in self._given.get(path[:depth], ())}
        inner = {found for at, held in self._given.items() if at[: len(path)] == path for found in held}
        if not outer or _SIDES.get(path[-1]) == Side.DOCUMENT:
            return not outer or feature is None
        if not inner.isdisjoint(outer):  # a second price is something else's
            return False
        is_other_side = feature is not None and not any(feature.side & found.side for found in outer)
        return len(inner) > len(outer) or (is_other_side and (len(inner) > 1 or Side.QUERY in {f.side for f in inner}))
