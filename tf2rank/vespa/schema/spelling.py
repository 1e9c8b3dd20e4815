"""The nearest name to one that is misspelt."""

from collections.abc import Iterable

_SIMILAR = 0.72  # two letters swapped in a name of four


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """Words to add to a message, or none if no name is near."""
    from difflib import get_close_matches

    spellings = {other.lower(): other for other in names if other != name}
    near = get_close_matches(name.lower(), spellings, 1, _SIMILAR)
    return f" (did you mean {spellings[near[0]]}?)" if near else ""
