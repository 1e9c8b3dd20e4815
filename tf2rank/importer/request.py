"""What to convert."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from tf2rank.limits import DEFAULT_MAX_LIST_LENGTH
from tf2rank.options import Options


@dataclass(frozen=True)
class Request:
    signature: str | None = None
    outputs: Sequence[str] = ()  # the signature's, or any tensors as NODE:0; by default all of the signature's
    inputs: Sequence[str] = ()  # tensors at which to cut the graph
    query: Sequence[str] = ()
    shapes: Mapping[str, Sequence[int | None]] = field(default_factory=dict)
    max_list_length: int = DEFAULT_MAX_LIST_LENGTH
    constants: Mapping[str, Any] = field(default_factory=dict)  # inputs to fix, each with its value as JSON

    @staticmethod
    def of(options: Options) -> "Request":
        return Request(**{option.name: getattr(options, option.name) for option in fields(Request)})
