"""How a model meets the world, as plain data.

    signature inputs ─→ features ─→ steps ─→ fields ─→ the Program ─→ results ─→ steps ─→ outputs

A row is one query-document pair. Dtypes have TensorFlow's names: "float32", "int64", "bool", "string" and so on.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from tf2rank.ir.nodes import Side
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import TensorType

# An axis of a signature's tensor. Rows run along "batch", or in a listwise model along "batch" and "list" together:
# a tensor with "batch" alone then holds one value for a whole list. One with neither holds one value for all rows.
Axis: TypeAlias = int | Literal["batch", "list"]

RecordFormat: TypeAlias = Literal["Example", "SequenceExample", "ExampleListWithContext"]

# How flat values are divided into lists, as for tf.RaggedTensor.from_row_splits, from_row_starts and so on.
Partition: TypeAlias = Literal["splits", "starts", "limits", "lengths", "rowids"]


@dataclass(frozen=True)
class SignatureInput:
    """A tensor that the signature takes. Unless it holds records, it is also the feature of the same name."""

    name: str
    dtype: str
    shape: tuple[Axis, ...]  # for a sparse or ragged input, only the axes along which rows run
    records: RecordFormat | None = None
    composite: Literal["sparse", "ragged"] | None = None  # a list of any length for each row

    # The names of a composite's tensors, if the signature takes them one by one: indices, values and dense shape; or
    # values, partition and perhaps a third: with row ids the number of rows, and with splits those of inner lists.
    # Several inputs may share a partition.
    parts: tuple[str, ...] = ()
    is_ignored: bool = False  # the model does not read it, and its shape is not known
    gapless: bool = False  # the model reads a sparse value's positions, so in each row they must count 0, 1, 2...
    fixed: tuple[Any, ...] | None = None  # the cells that --constant gave it. It is ignored too, but may not differ.
    base64: bool = False  # its records are in web-safe base64

    # The model scores empty examples past the end of a short list: up to `list_size`, or else the batch's longest.
    pads_lists: bool = False
    list_size: int | None = None  # longer lists are cut

    partition: Partition = "splits"

    # A sparse vector, whose positions are data. They are the values of a second input of this name, which the
    # signature does not have. `width` is the vector's, if the model fixes it.
    columns: str | None = None
    width: int | None = None

    # An ExampleListWithContext that is written as an Example, with its context and its examples under these keys.
    nested_keys: tuple[str, str] | None = None


@dataclass(frozen=True, eq=False)
class Feature:
    """A named value of each row. Only features that the model reads are listed."""

    name: str
    dtype: str
    shape: tuple[int, ...]  # of one row's value, or of one item if it is a list
    side: Side
    is_list: bool = False  # any number of items, also none
    default: Array | None = None  # of `shape`: what an absent value becomes. Without one, only a list may be absent.

    # Where it is parsed from: the signature input that holds the records, the part of the record, and its key there.
    # An Example has only "features". The context of an ExampleListWithContext is "context", its examples "features".
    source: str | None = None
    part: Literal["features", "context", "feature_lists"] = "features"
    key: str = ""
    required: bool = False  # a feature list that a SequenceExample must have, if only an empty one

    is_nested: bool = False  # a list whose entries are lists of items, which `nested.py` packs

    @cached_property
    def width(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Step:
    """One operation of the encoder, done for each row; `steps/` defines them. Steps form a graph.

    The result is `width` values for each row or, if `is_list`, any number of items with `width` values each.
    Options are JSON values, bytes or arrays.
    """

    op: str
    operands: tuple[Step, ...]
    dtype: str
    width: int = 1
    is_list: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)


KEY, POSITION = "key", "position"  # the mapped dimensions of fields


class Form(enum.StrEnum):
    """How a step's values become a tensor. Strings and integers become labels by `labels.to_labels`."""

    DENSE = "dense"  # a number, or a dense tensor with the values as its row-major cells
    LABEL = "label"  # tensor<float>(key{}): 1 under the one value; no cell for the empty string
    BAG = "bag"  # tensor<float>(key{}): how often each value occurs
    SEQUENCE = "sequence"  # tensor<float>(key{},position{}): 1 for each value at its position, counted from 0
    LIST = "list"  # tensor(position{}), with indexed dimensions if the width is over 1: each item's numbers


@dataclass(frozen=True, eq=False)
class Field:
    """An `Input` of the Program, by name: a document attribute or a query input in Vespa."""

    name: str  # a legal Vespa field name
    step: Step
    form: Form
    type: TensorType
    side: Side

    # The feature whose value can be fed to Vespa as it is. None if the field must go through `encode`.
    raw: str | None = None

    # The model reads it from row 0 for all rows, so all rows of one call must agree on it.
    same_in_all_rows: bool = False

    # An integer that a double cannot hold is rounded, because that cannot change the result. Otherwise it is an error.
    approximate: bool = False

    # A bag that is stored as a tensor, which Vespa reads in place, and not as a weighted set.
    as_tensor: bool = False


@dataclass(frozen=True, eq=False)
class Output:
    """A tensor that the signature returns: the step's values, arranged as TensorFlow does."""

    name: str
    step: Step  # most often just the "result" step, which reads one of the Program's results
    dtype: str

    # Each axis is the row-major product of its parts: (("batch",), (3,)) is [batch, 3]; (("batch", 3),) is [batch * 3].
    shape: tuple[tuple[Axis, ...], ...]

    # Where lists differ in length, what stands past the end of the shorter ones: a value, or their own items again.
    padding: bool | float | Literal["repeat"] | None = None


@dataclass(frozen=True, eq=False)
class Interface:
    inputs: tuple[SignatureInput, ...]
    features: tuple[Feature, ...]
    fields: tuple[Field, ...]  # also those that only the Program's precomputed values read, which Vespa never sees
    outputs: tuple[Output, ...]


def row_shape(output: Output) -> list[int]:
    """The shape of one row of the output."""
    axes = [[part for part in axis if isinstance(part, int)] for axis in output.shape]
    return [math.prod(parts) for parts in axes if parts]


def is_listwise(interface: Interface) -> bool:
    return any("list" in given.shape or given.records == "ExampleListWithContext" for given in interface.inputs) or any(
        "list" in axis for output in interface.outputs for axis in output.shape
    )
