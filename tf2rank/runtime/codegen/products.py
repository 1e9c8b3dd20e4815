"""Code for `Product`: blocks of the result are summed in registers, and the formula is applied on the way out.

Every cell is summed in the same order whatever block it falls in, so a row's place in its batch does not round it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tf2rank.machine.builder import Function, Value, Variable
from tf2rank.machine.target import Target
from tf2rank.runtime.codegen.cursor import Cursor
from tf2rank.runtime.codegen.formulas import evaluate
from tf2rank.runtime.kernels import Product

_LEFT, _RIGHT = 1, 2
_TALLEST_BLOCK = 12
_SHORT_BLOCK = 4
_SUMS_IN_FLIGHT = 8  # two units that each take four cycles for a multiply-add


def write_product(code: Function, kernel: Product, target: Target) -> None:
    with Cursor.at_start(code, kernel.kinds).along(kernel.outer) as cursor:
        _Writer(code, kernel, target).write(cursor)


@dataclass(frozen=True)
class _Writer:
    code: Function
    kernel: Product
    target: Target

    @property
    def lanes(self) -> int:
        return self.target.lanes(self.kernel.kinds[_RIGHT])

    @property
    def panel_vectors(self) -> int:
        return self.kernel.panel_width // self.lanes

    def write(self, start: Cursor) -> None:
        """Tall blocks while they fit, then shorter ones."""
        spare_registers = self.target.vector_registers - self.panel_vectors - 1
        tallest = min(_TALLEST_BLOCK, spare_registers // self.panel_vectors)
        rows = start.turns(self.kernel.height)
        if isinstance(rows, int):
            heights = [height for height in (tallest, rows % tallest) if 0 < height <= rows]
        else:
            heights = [tallest, _SHORT_BLOCK, 1]
        done: Value | int = 0
        for height in heights:
            stop = rows - (rows - done) % height  # type: ignore[operator]
            if height == 1 and self.kernel.skips_zeros:
                with self.code.loop(stop, done) as row:
                    cursor = start.moved(self.kernel.height.strides, row)
                    self._sweep(cursor, 0, 1, 1, self._find_nonzeros(cursor))
            else:
                self._sweep(start, done, stop, height, None)
            done = stop

    def _sweep(
        self, start: Cursor, first: Value | int, stop: Value | int, height: int, nonzeros: tuple[Value, Value] | None
    ) -> None:
        """Panel by panel, so that a panel stays in cache for all rows. Low blocks take several panels at once."""
        panels = max(1, _SUMS_IN_FLIGHT // (height * self.panel_vectors))
        columns = panels * self.kernel.panel_width
        strides = [stride * columns for stride in self.kernel.width.strides]
        strides[_RIGHT] = panels * self.kernel.panel_stride

        def blocks(cursor: Cursor, width: int) -> None:
            with self.code.loop(stop, first, height) as row:
                self._block(cursor.moved(self.kernel.height.strides, row), height, width, nonzeros)

        groups, remainder = divmod(self.kernel.width.size, columns)
        if groups:
            with self.code.loop(groups) as group:
                blocks(start.moved(strides, group), columns)
        if remainder:
            blocks(start.moved(strides, groups), remainder)

    def _block(self, start: Cursor, height: int, width: int, nonzeros: tuple[Value, Value] | None) -> None:
        kernel, kind = self.kernel, self.kernel.kinds[_RIGHT]
        vectors = {column: min(self.lanes, width - column) for column in range(0, width, self.lanes)}
        sums = {
            (row, column): Variable(self.code.number(0, kind, lanes))
            for row in range(height)
            for column, lanes in vectors.items()
        }
        with self._along_depth(start, nonzeros) as cursor:
            right = {}
            for column, lanes in vectors.items():
                panel, within = divmod(column, kernel.panel_width)
                place = cursor.pointers[_RIGHT].moved(panel * kernel.panel_stride + within, kind)
                right[column] = place.load(kind, lanes)
            for row in range(height):
                left = cursor.pointers[_LEFT].moved(row * kernel.height.strides[_LEFT], kind).load(kind)
                spread = {lanes: left.spread(lanes) for lanes in dict.fromkeys(vectors.values())}
                for column, lanes in vectors.items():
                    total = sums[row, column]
                    total.set(spread[lanes].times_plus(right[column], total.get()))

        for (row, column), total in sums.items():
            strides = zip(kernel.height.strides, kernel.width.strides, strict=True)
            cursor = start.moved([row * down + column * along for down, along in strides], 1)
            cursor = cursor.across(kernel.width, vectors[column])
            cursor.write(evaluate(kernel.formula, cursor, total.get()))

    @contextmanager
    def _along_depth(self, start: Cursor, nonzeros: tuple[Value, Value] | None) -> Iterator[Cursor]:
        if nonzeros is None:
            with start.along(self.kernel.depth) as cursor:
                yield cursor
        else:
            positions, count = nonzeros
            with self.code.loop(count) as index:
                yield start.moved(self.kernel.depth[0].strides, positions.moved(index, "i32").load("i32").to("i64"))

    def _find_nonzeros(self, start: Cursor) -> tuple[Value, Value]:
        """Their positions in one row, and how many. One row is bound by reading weights, and a 0 needs none."""
        code, (depth,) = self.code, self.kernel.depth
        positions = code.allocate(f"[{depth.size} x i32]")
        count = Variable(code.number(0))
        in_vectors = depth.size - depth.size % 16 if self.target.has_avx512 else 0
        if in_vectors:
            with code.loop(in_vectors, step=16) as index:
                found = start.moved(depth.strides, index).across(depth, 16).read(_LEFT).differs(0).spread(16)
                candidates = code.ramp(16, 1, "i32") + index.to("i32")
                compress = "llvm.experimental.vector.compress.v16i32"
                packed = code.call(compress, "i32", candidates, found, candidates, lanes=16)
                positions.moved(count.get(), "i32").store(packed)
                count.set(count.get() + code.call("llvm.vector.reduce.add.v16i32", "i32", found.to("i32")).to("i64"))
        with code.loop(depth.size, in_vectors) as index:
            positions.moved(count.get(), "i32").store(index.to("i32"))
            count.set(count.get() + start.moved(depth.strides, index).read(_LEFT).differs(0).to("i64"))
        return positions, count.get()
