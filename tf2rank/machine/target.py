"""Processors, and the kinds of value that they hold."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

# How a value is held, by LLVM's name for it. In memory, "i8" is a bool.
Kind: TypeAlias = Literal["float", "double", "i64", "i32", "i8", "i1", "ptr"]

BYTES: dict[Kind, int] = {"float": 4, "double": 8, "i64": 8, "i32": 4, "i8": 1, "ptr": 8}
DTYPES: dict[Kind, str] = {"float": "float32", "double": "float64", "i64": "int64", "i32": "int32", "i8": "bool"}
KINDS: dict[str, Kind] = {dtype: kind for kind, dtype in DTYPES.items()}


@dataclass(frozen=True)
class Target:
    """A processor, in LLVM's words."""

    triple: str
    cpu: str
    features: str

    @property
    def has_avx512(self) -> bool:
        return "+avx512f" in self.features.split(",")

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has_avx512 else 32 if "+avx" in self.features.split(",") else 16

    @property
    def vector_registers(self) -> int:
        return 32 if self.has_avx512 or self.triple.startswith(("aarch64", "arm64")) else 16

    def lanes(self, kind: Kind) -> int:
        return self.vector_bytes // BYTES[kind]
