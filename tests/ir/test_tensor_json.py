import json

import numpy as np
import pytest

from tf2rank import Error, Tensor
from tf2rank.ir.tensor import read_tensor
from tf2rank.ir.tensor_json import write_short
from tf2rank.ir.types import parse_type

MATRIX, MIXED = "tensor<float>(x[2],y[2])", "tensor<int8>(k{},x[2])"


@pytest.mark.parametrize(
    ("type_text", "value", "cells", "labels"),
    [
        (MATRIX, {"values": [[1, 2], [3, 4]]}, [[1, 2], [3, 4]], ()),
        (MATRIX, {"values": [1, 2, 3, 4]}, [[1, 2], [3, 4]], ()),
        (MATRIX, [[1, 2], [3, 4]], [[1, 2], [3, 4]], ()),
        (MATRIX, {"cells": [{"address": {"x": "1", "y": 0}, "value": 5}]}, [[0, 0], [5, 0]], ()),
        ("tensor<float>(x[2])", {"values": "3F80000040000000"}, [1, 2], ()),
        ("tensor<bfloat16>(x[2])", "3F80C000", [1, -2], ()),
        ("tensor(x[3])", ["nan", "-inf", "Infinity"], [np.nan, -np.inf, np.inf], ()),
        ("tensor(k{})", {"cells": {"blå": 2}}, [2], (["blå"],)),
        ("tensor(k{})", {"cells": 1, "type": 2}, [1, 2], (["cells", "type"],)),
        (MIXED, {"blocks": {"a": [1, 2], "b": "FF03"}}, [[1, 2], [-1, 3]], (["a", "b"],)),
        ("tensor(j{},k{},x[1])", {"blocks": [{"address": {"k": "a", "j": 7}, "values": [1]}]}, [[1]], (["7"], ["a"])),
        ("double", {"cells": [{"address": {}, "value": 3}]}, 3, ()),
    ],
)
def test_each_form_is_read_and_written_back(type_text, value, cells, labels):
    tensor = read_tensor(value, parse_type(type_text))
    short = json.loads(json.dumps(write_short(tensor), allow_nan=False))
    for same in (tensor, Tensor.from_json(tensor.to_json()), Tensor.from_json({"type": type_text, **short})):
        np.testing.assert_array_equal(same.cells, cells)
        assert (str(same.type), same.labels) == (type_text, labels)


def test_short_forms_are_those_that_constant_files_take():
    assert write_short(read_tensor([0.1, 2, 3, "inf"], parse_type(MATRIX))) == {"values": [[0.1, 2], [3, "inf"]]}
    assert write_short(read_tensor({"a": 1}, parse_type("tensor(k{})"))) == {"cells": {"a": 1}}
    assert write_short(read_tensor({"a": [1, 2]}, parse_type(MIXED))) == {"blocks": {"a": [1, 2]}}


def test_floats_are_written_exactly():
    cells = np.random.default_rng(0).integers(0, 0x7F800000, 5000, np.uint32).view(np.float32)
    tensor = Tensor(parse_type("tensor<float>(x[5000])"), cells)
    np.testing.assert_array_equal(read_tensor(write_short(tensor), tensor.type).cells, cells)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"values": [1]}, 'with a "type"'),
        ({"type": MATRIX, "values": [1, 2, 3]}, "needs 4 values"),
        ({"type": MATRIX, "values": [[1, 2, 3], [4]]}, "do not have the shape"),
        ({"type": MATRIX, "values": [1, 2, 3, "x"]}, "not a number"),
        ({"type": MATRIX, "values": "3F80"}, "32 hexadecimal digits"),
        ({"type": MATRIX, "cells": [{"address": {"x": "2", "y": "0"}, "value": 1}]}, "not a position"),
        ({"type": MATRIX, "cells": [{"address": {"x": "0"}, "value": 1}]}, "exactly these dimensions"),
        ({"type": MIXED, "values": [1, 2]}, "has mapped dimensions"),
        ({"type": "tensor(x[999999999999])", "cells": []}, "limit"),
    ],
)
def test_malformed_tensors_are_refused(value, message):
    with pytest.raises(Error, match=message):
        Tensor.from_json(value)
