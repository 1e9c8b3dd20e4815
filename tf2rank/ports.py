"""What a model takes and gives, as plain data."""

from typing import Any, Literal, NamedTuple

import numpy as np

from tf2rank.encoding.interface import Interface, row_shape
from tf2rank.ir.nodes import Side


class Input(NamedTuple):
    name: str
    dtype: str  # TensorFlow's name for it
    shape: tuple[int, ...]  # of one row's value, or of one item of a list
    is_list: bool
    side: Literal["query", "document"]
    default: Any  # what an absent value becomes, as Python's values; None if there is none
    records: str | None  # the signature's input that holds it in serialized records, if one does

    @property
    def is_nested(self) -> bool:
        """Whether it is a list of lists. It is no field, as programs unpack the tuple."""
        return isinstance(self, _NestedInput)

    def __str__(self) -> str:
        return f"{self.name}: {'list of ' * self.is_list}{'lists of ' * self.is_nested}{_type(self.dtype, self.shape)}"


class _NestedInput(Input):
    __slots__ = ()


class Output(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]  # of one row's value

    def __str__(self) -> str:
        return f"{self.name}: {_type(self.dtype, self.shape)}"


def inputs_of(interface: Interface) -> dict[str, Input]:
    inputs = {}
    for feature in interface.features:
        side: Literal["query", "document"] = "query" if feature.side == Side.QUERY else "document"
        default = None if feature.default is None else np.asarray(feature.default).tolist()
        inputs[feature.name] = (_NestedInput if feature.is_nested else Input)(
            feature.name, feature.dtype, feature.shape, feature.is_list, side, default, feature.source
        )
    return inputs


def outputs_of(interface: Interface) -> dict[str, Output]:
    return {output.name: Output(output.name, output.dtype, tuple(row_shape(output))) for output in interface.outputs}


def _type(dtype: str, shape: tuple[int, ...]) -> str:
    return f"{dtype}{list(shape)}" if shape else dtype
