"""The file's tables of attributes and types. An entry is decoded when it is first asked for."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tf2rank.importer.stablehlo.bytecode.stream import Stream, entry
from tf2rank.importer.stablehlo.module import DamagedModule, Type
from tf2rank.ir.tensor import Array
from tf2rank.limits import MAX_DIMENSIONS, MAX_MODULE_NESTING

_Result = TypeVar("_Result")

_ELEMENT_TYPES = {
    0: "bool",
    2: "bfloat16",
    3: "float16",
    4: "float32",
    5: "float64",
    6: "float8_e4m3fn",
    7: "float8_e5m2",
    9: "int64",  # MLIR's index
    **{code: f"int{4 << place}" for place, code in enumerate(range(10, 15))},
    **{code: f"uint{4 << place}" for place, code in enumerate(range(15, 20))},
    22: "token",
    23: "tuple",
    24: "quantized",
    **dict.fromkeys([27, 28, 29, 35, 36, 40], "float8"),
    30: "quantized",
    31: "int2",
    32: "uint2",
    37: "float4",
    **dict.fromkeys([38, 39], "float6"),
}
_COMPLEX, _TENSOR, _BOUNDED_TENSOR, _UNRANKED_TENSOR = 1, 20, 21, 25

_STORED_AS = {
    **{f"{sign}int{bits}": f"<{sign or 'i'}{bits // 8}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    **{f"complex{bits}": f"<c{bits // 8}" for bits in (64, 128)},
    "bfloat16": "<u2",
    "bool": "u1",
}
_ENUMS = {
    3: ("==", "!=", ">=", ">", "<=", "<"),
    4: ("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"),
    7: ("FFT", "IFFT", "RFFT", "IRFFT"),
    16: ("TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"),
}
_MOST_REPEATS = 1 << 48  # of a constant's one stored cell; they take no memory


class Encoded(NamedTuple):
    dialect: str
    data: Stream | None  # None if it is stored as text, as VHLO's never are


class Entries:
    """An attribute becomes a Python value, or None if its kind says nothing about what the model computes."""

    def __init__(self, strings: Sequence[str], attributes: Sequence[Encoded], types: Sequence[Encoded]) -> None:
        self._strings, self._attributes, self._types = strings, attributes, types
        self._decoded: dict[tuple[str, int], Any] = {}
        self._depth = 0

    def attribute(self, index: int) -> Any:
        return self._once("attribute", index, self._attributes, self._attribute)

    def type(self, index: int) -> Type:
        return self._once("type", index, self._types, self._type)

    def location_name(self, index: int) -> str:
        """JAX names a location after the layers and the primitive. The files below that name are never read."""
        return self._once("location", index, self._attributes, self._location_name)

    def _once(
        self, kind: str, index: int, table: Sequence[Encoded], decode: Callable[[str, int, Stream], _Result]
    ) -> _Result:
        if (kind, index) not in self._decoded:
            dialect, data = entry(table, index, kind)
            if self._depth >= MAX_MODULE_NESTING:
                raise DamagedModule(f"its {kind}s nest over {MAX_MODULE_NESTING} deep")
            stream = Stream(b"") if data is None else data.copy()
            self._depth += 1
            self._decoded[kind, index] = decode(dialect, -1 if data is None else stream.number(), stream)
            self._depth -= 1
        result: _Result = self._decoded[kind, index]
        return result

    def _type(self, dialect: str, code: int, stream: Stream) -> Type:
        if dialect != "vhlo":
            return Type("unknown")
        if code == _COMPLEX:
            return Type("complex128" if self.type(stream.number()).dtype == "float64" else "complex64")
        if code == _UNRANKED_TENSOR:
            return Type(self.type(stream.number()).dtype)
        if code not in (_TENSOR, _BOUNDED_TENSOR):
            return Type(_ELEMENT_TYPES.get(code, "unknown"))
        if code == _BOUNDED_TENSOR:
            stream.number()
        shape = tuple(None if size < 0 else size for size in stream.many(stream.signed))
        if len(shape) > MAX_DIMENSIONS:
            raise DamagedModule(f"a tensor has {len(shape)} axes")
        return Type(self.type(stream.number()).dtype, shape)

    def _attribute(self, dialect: str, code: int, stream: Stream) -> Any:
        def inner() -> Any:
            return self.attribute(stream.number())

        match dialect, code:
            case ("vhlo", 1) | ("builtin", 0):
                return stream.many(inner)
            case ("vhlo", 6) | ("builtin", 1):
                return {key: value for key, value in stream.many(lambda: (inner(), inner())) if isinstance(key, str)}
            case ("vhlo", 14) | ("builtin", 2):
                return entry(self._strings, stream.number(), "string")
            case "vhlo", 2:
                return bool(stream.number())
            case "vhlo", 8 | 9:
                return _number(self.type(stream.number()).dtype, stream)
            case "vhlo", 15:
                return _tensor(self.type(stream.number()), stream.raw(stream.number()))
            case "vhlo", _ if code in _ENUMS:
                return entry(_ENUMS[code], stream.number(), "choice")
        return None

    def _location_name(self, dialect: str, code: int, stream: Stream) -> str:
        match dialect, code:
            case "builtin", 14:
                name = self.attribute(stream.number())
                if isinstance(name, str):  # one that ends in a colon is a primitive's, around the full name
                    return self.location_name(stream.number()) if name.endswith(":") else name
            case "builtin", 12 | 13:  # several fused into one
                return next(filter(None, map(self.location_name, stream.many(stream.number))), "")
        return ""


def _number(dtype: str, stream: Stream) -> Any:
    if dtype not in _STORED_AS or dtype.startswith("complex"):
        return None
    size = np.dtype(_STORED_AS[dtype]).itemsize
    bits = stream.byte() if size == 1 else stream.signed()
    return _cells(dtype, memoryview((bits % 256**size).to_bytes(size, "little"))).item()


def _tensor(declared: Type, data: memoryview) -> Array | None:
    if declared.dtype not in _STORED_AS:
        return None
    shape = [size for size in declared.shape or () if size is not None]
    count, size = math.prod(shape), np.dtype(_STORED_AS[declared.dtype]).itemsize
    if len(shape) == declared.rank and math.prod(filter(None, shape)) <= _MOST_REPEATS:
        is_packed = declared.dtype == "bool" and len(data) == -(-count // 8) != count
        if is_packed and bytes(data) != b"\xff":
            return (
                np.unpackbits(np.frombuffer(data, np.uint8), count=count, bitorder="little").view(bool).reshape(shape)
            )
        if len(data) == count * size:
            return _cells(declared.dtype, data).reshape(shape)
        if len(data) == size:
            return np.broadcast_to(_cells(declared.dtype, data).reshape(()), shape)
    raise DamagedModule(f"a constant of shape {list(declared.shape or ())} has {len(data):,} bytes")


def _cells(dtype: str, data: memoryview) -> Array:
    """Half-precision floats widen."""
    cells = np.frombuffer(data, _STORED_AS[dtype])
    if dtype == "bfloat16":
        return (cells.astype(np.uint32) << 16).view(np.float32)
    if dtype in ("bool", "float16"):
        return cells.astype(bool if dtype == "bool" else np.float32)
    return np.require(cells, requirements="A")
