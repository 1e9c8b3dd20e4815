"""Short ways to run a step and to build an interface."""

import math

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tf2rank.encoding.column import DTYPES, Column, list_column
from tf2rank.encoding.compiled.steps import compiled_compute_of
from tf2rank.encoding.encoder import Encoder
from tf2rank.encoding.interface import Feature, Field, Form, Interface
from tf2rank.encoding.steps import make, run
from tf2rank.errors import InputError
from tf2rank.ir.nodes import Side
from tf2rank.ir.types import parse_type


def examples(count):
    return settings(max_examples=count, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


_PIECES = [
    *(c.encode() for c in "aAb,. \t\n\x0b\x1c\0éİΣß€😀\ufffd\uffff"),
    b"\xff",
    b"\x80",
    b"\xe2\x82",
    b"\xed\xa0\x80",
]
awkward_strings = st.lists(st.sampled_from(_PIECES), max_size=8).map(b"".join)


def fixed(rows, dtype="string"):
    """An operand with the same number of values in each row. A flat list is one value a row."""
    values = np.array(rows, DTYPES[dtype])
    values = values.reshape(-1, 1) if values.ndim == 1 else values
    return make("feature", name="x", dtype=dtype, width=values.shape[1]), Column(values)


def ragged(rows, dtype="string"):
    return make("feature", name="x", dtype=dtype, is_list=True), list_column(rows, DTYPES[dtype])


def apply(op, *operands, **options):
    """The step's values, row by row, after checking that they are laid out as it promises, and the same compiled."""
    step = make(op, *[step for step, _ in operands], **options)
    column = run(step, dict(operands))
    in_machine_code = compiled_compute_of(step)(*[column for _, column in operands])
    assert in_machine_code.values.dtype == column.values.dtype
    assert repr(in_machine_code.by_row()) == repr(column.by_row())
    assert (in_machine_code.splits is not None) == step.is_list
    assert column.values.dtype == DTYPES[step.dtype]
    assert column.values.shape[1] == step.width
    assert (column.splits is not None) == step.is_list
    return column.by_row()


def apply_to_each(op, values, dtype="string", /, **options):
    return [value for [value] in apply(op, fixed(values, dtype), **options)]


def assert_agree(ours, theirs):
    """Both functions give the same, or both refuse the input."""
    tf = pytest.importorskip("tensorflow")
    try:
        expected = theirs()
    except (tf.errors.InvalidArgumentError, UnicodeDecodeError):  # the second, if its complaint quotes invalid text
        with pytest.raises(InputError):
            ours()
    else:
        assert repr(ours()) == repr(expected)


def sparse_rows(indices, values, shape):
    rows = [[] for _ in range(int(shape[0]))]
    for (row, *_), value in zip(indices.numpy().tolist(), values.numpy().tolist(), strict=True):
        rows[row].append(value)
    return rows


def feature(name, dtype="float32", shape=(), side=Side.DOCUMENT, **others):
    if others.get("source"):
        others.setdefault("key", name)
    if "default" in others:
        others["default"] = np.array(others["default"], DTYPES[dtype])
    return Feature(name, dtype, shape, side, **others)


def step_of(given):
    return make("feature", name=given.name, dtype=given.dtype, width=math.prod(given.shape), is_list=given.is_list)


def field(name, step, type="double", form=Form.DENSE, **others):
    return Field(name, step, form, parse_type(type), Side.DOCUMENT, **others)


def encoder(inputs, features, fields=(), outputs=(), precomputed=None):
    return Encoder(Interface(tuple(inputs), tuple(features), tuple(fields), tuple(outputs)), precomputed or {})


def rows_of(batch):
    return {name: column.with_row_count(batch.row_count).by_row() for name, column in batch.features.items()}
