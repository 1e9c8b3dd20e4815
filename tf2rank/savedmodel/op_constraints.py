"""What TensorFlow's registry demands of a node: its attributes, and the number and types of its inputs."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tf2rank.savedmodel.dtypes import DTYPE_NAMES

_KINDS: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "float": (float,),
    "bool": (bool,),
    "string": (bytes,),
    "type": (str,),
    "func": (str,),
    "shape": (tuple, type(None)),
    "tensor": (np.ndarray,),
}


def violations(op: str, attrs: Mapping[str, Any], input_dtypes: Sequence[str | None]) -> Iterator[str]:
    """Why TensorFlow would not load such a node. A dtype of None is one that is not known."""
    if (constraints := _table().get(op)) is None:
        return
    faults = [fault for name, rule in constraints["attrs"].items() if (fault := _attribute_fault(name, attrs, *rule))]
    if faults:
        yield from faults
        return
    runs = [_input_run(attrs, *argument) for argument in constraints["inputs"]]
    if (count := sum(len(dtypes) * repeats for dtypes, repeats in runs)) != len(input_dtypes):
        yield f"it has {len(input_dtypes)} inputs, and the op takes {count}"
        return
    wanted = (dtype for dtypes, repeats in runs for dtype in dtypes * repeats)
    for index, (given, dtype) in enumerate(zip(input_dtypes, wanted, strict=True)):
        if given is not None and given.removeprefix("q") != dtype.removeprefix("q"):
            yield f"its input {index} is {given}, and the op takes {dtype}"


def _attribute_fault(name: str, attrs: Mapping[str, Any], kind: str, rule: Mapping[str, Any]) -> str | None:
    if name not in attrs:
        return f"it lacks the attribute {name!r}"
    value, is_list = attrs[name], kind.startswith("list")
    items = value if isinstance(value, list) else [value]
    item_kind = kind.removeprefix("list(").removesuffix(")")
    fits = isinstance(value, list) == is_list and all(type(item) in _KINDS[item_kind] for item in items)
    if not fits or (item_kind == "type" and not set(items) <= set(DTYPE_NAMES)):
        return f"its attribute {name!r} is no {kind}"
    if "minimum" in rule and (len(value) if is_list else value) < rule["minimum"]:
        return f"its attribute {name!r} is {value}, below the {'length' if is_list else 'minimum'} {rule['minimum']}"
    for item in items if "allowed" in rule else ():
        if (text := item.decode(errors="replace") if isinstance(item, bytes) else item) not in rule["allowed"]:
            return f"its attribute {name!r} is {text!r}, and the op takes {', '.join(rule['allowed'])}"
    return None


def _input_run(attrs: Mapping[str, Any], dtype: str, dtype_attr: str, count_attr: str) -> tuple[list[str], int]:
    """The dtypes that one named input stands for, and how often they repeat."""
    dtypes = attrs[dtype_attr] if dtype_attr else dtype
    return dtypes if isinstance(dtypes, list) else [dtypes], max(attrs[count_attr], 0) if count_attr else 1


@cache
def _table() -> dict[str, Any]:
    """As scripts/make_op_definitions.py wrote it."""
    table: dict[str, Any] = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return table
