"""What one import may spend in all, so that many small requests cannot add up to an enormous one."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from tf2rank import limits
from tf2rank.errors import ConversionError
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Known, Value
from tf2rank.ir.tensor import Array
from tf2rank.savedmodel import Body, SavedModel

# The attributes that name the functions which an op runs once, or chooses among.
_CALLED = {"PartitionedCall": ("f",), "If": ("then_branch", "else_branch"), "Case": ("branches",)}
_NEGLIGIBLE_BYTES = 1 << 12

# Lowering an op on a tensor may take a table of its cells' positions, which for one this large takes a while.
_NEGLIGIBLE_CELLS = 1 << 23


class OverBudget(ConversionError):
    """Ends the import at once. After a `Refusal` it goes on, to find more."""


class Budget:
    def __init__(self, saved: SavedModel) -> None:
        self._saved = saved
        self._spare_nodes = limits.MAX_INLINED_NODES
        self._bytes = 0
        self._counted: dict[int, Array] = {}
        self._inlined_sizes: dict[str, int] = {}

    def enter(self, function: Body, depth: int) -> None:
        """Pay for one run of a function, before any of it is worked out."""
        if depth >= limits.MAX_CALL_DEPTH:
            raise OverBudget(
                f"calls of {function.label} nest over {limits.MAX_CALL_DEPTH} deep. "
                "Rewrite the model without recursion."
            )
        self._require_nodes(self._inlined_size(function.name))
        self.add_nodes(len(function.nodes) + 1)

    def add_nodes(self, count: int) -> None:
        self._require_nodes(count)
        self._spare_nodes -= count

    def add_pieces(self, count: int) -> None:
        """Each piece that a tensor is cut into costs as much as a node."""
        if count > limits.MAX_LIST_ITEMS:
            raise Refusal(f"it makes {count:,} pieces, and the limit is {limits.MAX_LIST_ITEMS:,}. Use fewer.")
        self.add_nodes(max(count, 0))

    def add_outputs(self, path: str, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        for value in outputs:
            if isinstance(value, Known):
                self._bytes += self._new_bytes(value, inputs)
            elif isinstance(value, Computed):
                self._require_cells(cells := value.node.type.block_size)
                self._bytes += 8 * cells if cells > _NEGLIGIBLE_CELLS else 0
        excess = self._bytes - limits.MAX_COMPUTED_BYTES
        if excess > 0 and excess > limits.COMPUTED_PER_STORED_BYTE * self._stored_bytes:
            raise OverBudget(
                f"by node {path!r} the model has computed {self._bytes:,} bytes of tensors from the "
                f"{self._stored_bytes:,} that it stores, which is over the limit. Make them smaller."
            )

    def _new_bytes(self, value: Known, inputs: Sequence[Value]) -> int:
        """A broadcast counts in full, since it may be written out. A variable or a part of an input is free."""
        array = value.array
        size = array.nbytes
        if value.dtype == "string" and array.size:
            size += sum(map(len, array.flat)) if any(array.strides) else array.size * len(array.flat[0])
        if size < _NEGLIGIBLE_BYTES or id(array) in self._counted:
            return 0
        self._counted[id(array)] = array  # a constant in a loop is the same array in each turn
        sources = [given.array for given in inputs if isinstance(given, Known)]
        is_part = any(array.size <= source.size and np.may_share_memory(array, source) for source in sources)
        return 0 if is_part or (value.variable is not None and not sources) else size

    def _require_cells(self, cells: int) -> None:
        if cells > limits.MAX_COMPUTED_CELLS and cells > self._stored_bytes:
            raise Refusal(
                f"it makes a tensor of {cells} cells, and the limit is {limits.MAX_COMPUTED_CELLS}. Make it smaller."
            )

    def _require_nodes(self, count: int) -> None:
        if count > self._spare_nodes:
            raise OverBudget(
                f"{self._saved.folder} grows by over {limits.MAX_INLINED_NODES:,} nodes once its calls and loops are "
                "written out, as Vespa needs them. Shorten its loops, or call its functions less often."
            )

    @cached_property
    def _stored_bytes(self) -> int:
        return self._saved.stored_bytes

    def _inlined_size(self, root: str) -> int:
        """The nodes of a function with its calls written out. A recursive call counts for nothing."""
        sizes = self._inlined_sizes
        waiting: list[tuple[str, list[str] | None]] = [(root, None)]
        while waiting:
            name, called = waiting.pop()
            if called is not None:
                own = len(self._saved.functions[name].nodes)
                self._spare_nodes += own  # its first run is in the file already
                sizes[name] = min(own + sum(sizes[other] for other in called), sys.maxsize)
            elif name not in sizes:
                sizes[name], called = 0, list(self._called_by(self._saved.functions[name]))
                waiting += [(name, called), *((other, None) for other in called)]
        return sizes[root]

    def _called_by(self, body: Body) -> Iterator[str]:
        for node in body.nodes.values():
            names: list[object] = [node.op]
            for attribute in _CALLED.get(node.op.removeprefix("Stateful").removeprefix("Stateless"), ()):
                named = node.attrs.get(attribute)
                names += named if isinstance(named, list) else [named]
            yield from (name for name in names if isinstance(name, str) and name in self._saved.functions)
