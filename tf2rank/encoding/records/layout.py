"""Where features stand in a record, and what parsing gives."""

from collections.abc import Sequence
from typing import NamedTuple

from tf2rank.encoding.column import Column
from tf2rank.encoding.interface import Feature, SignatureInput
from tf2rank.ir.tensor import Array


class Parsed(NamedTuple):
    of_records: dict[str, Column]  # with a row for each record
    of_list_items: dict[str, Column]  # in a listwise model, with a row for each item of each record's list
    list_sizes: Array | None


def holds_list_items(given: SignatureInput, feature: Feature, listwise: bool) -> bool:
    """Whether a record has the feature once for each row of a list, and not just once."""
    if given.records == "SequenceExample":
        return listwise and feature.part == "feature_lists"
    return given.records == "ExampleListWithContext" and feature.part != "context"


def outer_and_inner(
    given: SignatureInput, features: Sequence[Feature], listwise: bool
) -> tuple[list[Feature], list[Feature]]:
    """The features that a record holds once, and those of its examples or frames."""
    inner = [f for f in features if f.part == "feature_lists" or holds_list_items(given, f, listwise)]
    return [feature for feature in features if feature not in inner], inner
