"""An Interface as JSON, with large arrays in files beside it. What is loaded is untrusted, so all of it is checked."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from tf2rank.encoding.column import DTYPES
from tf2rank.encoding.forms import fits_form
from tf2rank.encoding.interface import Feature, Field, Form, Interface, Output, SignatureInput, Step
from tf2rank.encoding.nested import stored_feature
from tf2rank.encoding.steps import make, steps_below
from tf2rank.encoding.steps.kinds import need, one_of, whole
from tf2rank.encoding.stored import dump_value, load_value
from tf2rank.encoding.validation import validated
from tf2rank.errors import ConversionError, ExpressionError, PackageError
from tf2rank.ir.nodes import Side
from tf2rank.ir.types import parse_type

_Part = TypeVar("_Part", SignatureInput, Feature, Field, Output)


def dump_interface(interface: Interface) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The JSON form, and the files to which it refers by name. Steps are listed, and referred to by their place."""
    files: dict[str, bytes] = {}
    steps: list[dict[str, Any]] = []
    places: dict[Step, int] = {}
    place_of_text: dict[str, int] = {}
    for step in steps_below([field.step for field in interface.fields] + [output.step for output in interface.outputs]):
        entry: dict[str, Any] = {"op": step.op}
        if step.operands:
            entry["operands"] = [places[operand] for operand in step.operands]
        if step.options:
            entry["options"] = {name: dump_value(step.options[name], files) for name in sorted(step.options)}
        places[step] = place_of_text.setdefault(json.dumps(entry), len(steps))
        if places[step] == len(steps):
            steps.append(entry)

    special: dict[str, Callable[[Any], Any]] = {
        "step": places.__getitem__,
        "side": lambda side: Side(side).name.lower(),
        "form": str,
        "type": str,
    }

    def dump(part: SignatureInput | Feature | Field | Output) -> dict[str, Any]:
        entry = {}
        for field in fields(part):
            value = getattr(part, field.name)
            if isinstance(value, np.ndarray) or value != field.default:
                entry[field.name] = special[field.name](value) if field.name in special else dump_value(value, files)
        return entry

    return {
        "inputs": list(map(dump, interface.inputs)),
        "features": list(map(dump, interface.features)),
        "steps": steps,
        "fields": list(map(dump, interface.fields)),
        "outputs": list(map(dump, interface.outputs)),
    }, files


def load_interface(stored: Mapping[str, Any], read: Callable[[str], bytes]) -> Interface:
    """The inverse of `dump_interface`. `read` gives the content of a file by its name."""
    try:
        interface = _load(stored, read)
        _check(interface)
    except (ConversionError, ExpressionError, OSError) as error:
        raise _damaged(str(error)) from error
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise _damaged(f"an entry is missing or of the wrong kind: {error}") from error
    return interface


def _damaged(cause: str) -> PackageError:
    return PackageError(
        f"the manifest's description of inputs and outputs is damaged ({cause}); convert the model again"
    )


def _load(stored: Mapping[str, Any], read: Callable[[str], bytes]) -> Interface:
    steps: list[Step] = []

    def step_at(place: object) -> Step:
        return steps[whole(place, "a step's place", high=len(steps) - 1)]

    for entry in stored["steps"]:
        options = {name: load_value(value, read) for name, value in entry.get("options", {}).items()}
        steps.append(make(entry["op"], *map(step_at, entry.get("operands", [])), **options))

    special: dict[str, Callable[[Any], Any]] = {
        "step": step_at,
        "side": lambda name: Side[name.upper()],
        "form": Form,
        "type": parse_type,
    }

    def load(part: type[_Part], entries: Iterable[Mapping[str, Any]]) -> tuple[_Part, ...]:
        parts = tuple(
            validated(
                part,
                {
                    key: special[key](value) if key in special else load_value(value, read)
                    for key, value in entry.items()
                },
            )
            for entry in entries
        )
        names = [loaded.name for loaded in parts]
        need(len(set(names)) == len(names), "names must differ")
        return parts

    return Interface(
        load(SignatureInput, stored["inputs"]),
        load(Feature, stored["features"]),
        load(Field, stored["fields"]),
        load(Output, stored["outputs"]),
    )


def _check(interface: Interface) -> None:
    inputs = {given.name: given for given in interface.inputs}
    for given in interface.inputs:
        one_of(given.dtype, "dtype", ["string"] if given.records else DTYPES)
        _width(given.shape)
        counts = {"sparse": [3], "ragged": [2, 2 + (given.partition in ("rowids", "splits"))]}.get(
            given.composite or "", []
        )
        need(len(given.parts) in (0, *counts), f"{given.name!r} has the wrong parts")
        if given.columns is not None:
            fits = given.columns in inputs and given.composite == inputs[given.columns].composite == "sparse"
            need(fits, f"{given.name!r} has the wrong columns")
    for feature in interface.features:
        _check_feature(feature, inputs)

    layouts = {f.name: (f.dtype, _width(f.shape), f.is_list) for f in map(stored_feature, interface.features)}
    for step in steps_below([field.step for field in interface.fields] + [output.step for output in interface.outputs]):
        if step.op == "feature":
            name = step.options["name"]
            need(
                layouts.get(name) == (step.dtype, step.width, step.is_list), f"a step does not fit the feature {name!r}"
            )
    need(all(step.op != "result" for step in steps_below(f.step for f in interface.fields)), "a field reads a result")
    for field in interface.fields:
        need(fits_form(field), f"the field {field.name!r} does not fit its step")
        need(field.raw is None or field.raw in layouts, f"the field {field.name!r} names an unknown feature")
    for output in interface.outputs:
        one_of(output.dtype, "dtype", DTYPES)
        step, width = output.step, _width(tuple(part for axis in output.shape for part in axis))
        fits = width == step.width and not step.is_list and (output.dtype == "string") == (step.dtype == "string")
        need(fits, f"the output {output.name!r} does not fit its step")


def _check_feature(feature: Feature, inputs: Mapping[str, SignatureInput]) -> None:
    one_of(feature.dtype, "dtype", DTYPES)
    width = whole(math.prod(whole(size, "a size") for size in feature.shape), "a feature's size")
    given = inputs[feature.source or feature.name]
    if feature.source is None:
        fits = given.dtype == feature.dtype and not given.records and bool(given.composite) == feature.is_list
        fits = fits and (feature.is_list or _width(given.shape) == width)
    else:
        fits = bool(given.records) and feature.dtype in ("string", "int64", "float32")
    need(fits and feature.is_list >= feature.is_nested, f"the feature {feature.name!r} does not fit its input")
    if feature.default is not None:
        fits = feature.default.size == width and (feature.default.dtype == object) == (feature.dtype == "string")
        need(fits, f"the default of {feature.name!r} does not fit it")


def _width(shape: tuple[object, ...]) -> int:
    """The number of values that a tensor of this shape has for each row."""
    need(shape.count("batch") <= 1 and shape.count("list") <= 1, "a shape is malformed")
    return whole(math.prod(whole(size, "a size") for size in shape if size not in ("batch", "list")), "a row's size")
