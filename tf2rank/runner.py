"""A package with what runs it. `Model` is its public face; the commands use it directly."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tf2rank.errors import ConversionError
from tf2rank.ir.nodes import Side
from tf2rank.vespa import Package

if TYPE_CHECKING:
    from tf2rank.encoding.encoder import Encoder
    from tf2rank.runtime.scorer import Scorer
    from tf2rank.vespa.application.feeder import Feeder

Engine = Literal["compiled", "numpy"]


class Runner:
    """The encoder, the scorer and the feeders are each imported and made on first use."""

    def __init__(self, package: Package, engine: Engine = "compiled", threads: int = 1) -> None:
        if engine not in ("compiled", "numpy") or not hasattr(threads, "__index__") or threads < 1:
            raise ConversionError(
                f"the engine is 'compiled' or 'numpy', with 1 or more threads; not {engine!r}, {threads}"
            )
        self.package, self.engine, self.threads = package, engine, threads
        self._feeders: dict[tuple[Side, Package], Feeder] = {}

    @staticmethod
    def open(folder: str, name: str | None, threads: int = 1) -> Runner:
        from tf2rank.vespa.package.reader import read_package

        return Runner(read_package(Path(folder), name), threads=threads)

    @cached_property
    def encoder(self) -> Encoder:
        from tf2rank.encoding.encoder import Encoder

        package = self.package
        return Encoder(package.interface, package.program.precomputed if package.listing.outline.precomputed else {})

    @cached_property
    def scorer(self) -> Scorer:
        from tf2rank.runtime.scorer import Scorer

        program = self.package.program_to_compile if self.engine == "compiled" else self.package.program
        return Scorer(program, self.encoder, self.engine, self.threads)

    def feeder(self, side: Side, fitted: Package | None = None) -> Feeder:
        """`fitted` is the package as it was added to an application, whose documents it then feeds."""
        from tf2rank.vespa.application.feeder import Feeder

        package = fitted or self.package
        if (side, package) not in self._feeders:
            # Compiling takes a moment, and pays only for records.
            compiles = self.engine == "compiled" and any(given.records for given in package.interface.inputs)
            self._feeders[side, package] = Feeder(package, self.encoder.compiled() if compiles else self.encoder, side)
        return self._feeders[side, package]
