"""Answers that TensorFlow gave elsewhere: in a file of rows, or as whole tensors in a folder."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf2rank.agreement.calls import Call
from tf2rank.datafiles import read_rows
from tf2rank.encoding.arrays import as_array
from tf2rank.encoding.batch import Batch
from tf2rank.encoding.column import DTYPES
from tf2rank.encoding.interface import Feature, Interface, Output, SignatureInput, is_listwise, row_shape
from tf2rank.encoding.outputs import Arranger
from tf2rank.encoding.records.messages import RECORDS, FeatureList, serialized_feature
from tf2rank.errors import InputError
from tf2rank.ir.nodes import Side
from tf2rank.ir.tensor import Array


class RecordedTensors:
    """The outputs of one call, as TensorFlow returned them."""

    def __init__(self, tensors: Mapping[str, Any], interface: Interface) -> None:
        if missing := [output.name for output in interface.outputs if output.name not in tensors]:
            raise InputError(
                f"the recorded answers lack {missing}; they have {list(tensors)}. Pick outputs with --output."
            )
        self._tensors = {o.name: as_array(tensors[o.name], o.dtype, o.name) for o in interface.outputs}

    def answers(self, call: Call, batch: Batch) -> dict[str, Array]:
        return self._tensors

    def finish(self, row_count: int) -> None:
        """Their shapes were compared with ours."""


class RecordedRows:
    """A data file with a column for each output, read in step with the inputs."""

    def __init__(self, path: Path, interface: Interface) -> None:
        self._path = path
        self._arrangers = {output.name: Arranger(output, is_listwise(interface)) for output in interface.outputs}
        features = [Feature(o.name, o.dtype, tuple(row_shape(o)), Side.DOCUMENT) for o in interface.outputs]
        self._chunks = read_rows(path, Interface(tuple(map(_as_input, interface.outputs)), tuple(features), (), ()))
        self._held = {f.name: np.empty((0, *f.shape), DTYPES[f.dtype]) for f in features}
        self._start = self._end = 0

    def answers(self, call: Call, batch: Batch) -> dict[str, Array]:
        first, last = int(call.numbers.min()), int(call.numbers.max())
        while self._end <= last:
            if not self._read_more(first):
                raise InputError(f"{self._path} has answers for {self._end} rows, and there are more rows of input")
        places = call.numbers - self._start
        return {
            name: arranger.as_tensorflow(self._held[name][places], batch) for name, arranger in self._arrangers.items()
        }

    def finish(self, row_count: int) -> None:
        while self._read_more(self._end):
            pass
        if self._end != row_count:
            raise InputError(f"{self._path} has answers for {self._end} rows, but there are {row_count} rows of input")

    def _read_more(self, first_needed: int) -> bool:
        chunk = next(self._chunks, None)
        if chunk is not None:
            dropped = min(first_needed, self._end) - self._start
            self._held = {name: np.concatenate([old[dropped:], chunk.values[name]]) for name, old in self._held.items()}
            self._start, self._end = self._start + dropped, self._end + chunk.row_count
        return chunk is not None


def _as_input(output: Output) -> SignatureInput:
    axes = [next((part for part in axis if isinstance(part, str)), None) for axis in output.shape]
    sizes = [int(np.prod([part for part in axis if isinstance(part, int)])) for axis in output.shape]
    shape: list[Any] = [axis or size for axis, size in zip(axes, sizes, strict=True)]
    return SignatureInput(output.name, output.dtype, tuple(shape))


def is_recorded(folder: Path) -> bool:
    """As opposed to a folder of parts."""
    names = ("inputs.npz", "inputs.json", "examples.json", "expected.npz", "expected.json")
    return any((folder / name).exists() for name in names)


def read_folder(folder: Path, stem: str) -> dict[str, Any]:
    """The tensors in `stem`.npz and `stem`.json and, for the inputs, the records in examples.json."""
    numbers, strings, examples = folder / f"{stem}.npz", folder / f"{stem}.json", folder / "examples.json"
    tensors: dict[str, Any] = {}
    try:
        if numbers.exists():
            with np.load(numbers, allow_pickle=False) as arrays:
                tensors.update(arrays)
        if strings.exists():
            tensors.update(json.loads(strings.read_text(encoding="utf-8-sig")))
        if stem == "inputs" and examples.exists():
            described = json.loads(examples.read_text(encoding="utf-8-sig"))
            kind, types = described.get("proto") or "Example", described.get("types", {})
            tensors[described["input"]] = np.array([_record(row, kind, types) for row in described["rows"]], object)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read the {stem} in {folder} ({error!r}); record them again") from None
    if not tensors:
        raise InputError(f"{folder} holds no {numbers.name} or {strings.name}; pass a file, or a folder with those")
    return tensors


def _record(row: Mapping[str, Any], kind: str, types: Mapping[str, str]) -> bytes:
    def feature(name: str, values: list[Any]) -> bytes:
        if not values:
            return b""
        if isinstance(values[0], str):
            return serialized_feature("string", [value.encode() for value in values])
        return serialized_feature(
            "float32" if types.get(name) == "float" or float in map(type, values) else "int64", values
        )

    def fill(message: Any, named: Mapping[str, list[Any]]) -> None:
        message.feature.update({name: feature(name, values) for name, values in named.items()})

    record = RECORDS[kind]()
    if kind == "ExampleListWithContext":
        fill(record.context.features, row["context"])
        for example in row["examples"]:
            fill(record.examples.add().features, example)
    elif kind == "SequenceExample":
        fill(record.context, row["context"])
        for name, frames in row["feature_lists"].items():
            cells = [feature(name, frame) for frame in frames]
            record.feature_lists.feature[name] = FeatureList(feature=cells).SerializeToString()
    else:
        fill(record.features, row)
    return bytes(record.SerializeToString(deterministic=True))
