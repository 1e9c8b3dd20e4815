"""What one conversion has found so far."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Feature, SignatureInput
from tf2rank.hir.axes import Entries
from tf2rank.hir.intervals import Ranges
from tf2rank.hir.nodes import Encoded
from tf2rank.hir.values import Computed, Resource, Value
from tf2rank.importer.tensorflow.assumptions import Assumptions
from tf2rank.importer.tensorflow.budget import Budget
from tf2rank.importer.tensorflow.grappler import Grappler
from tf2rank.importer.tensorflow.readings import is_same_reading
from tf2rank.ir.nodes import Node, Side
from tf2rank.limits import DEFAULT_MAX_LIST_LENGTH
from tf2rank.savedmodel import SavedModel

if TYPE_CHECKING:
    from tf2rank.importer.tensorflow.loops.batch_tests import BatchTest
    from tf2rank.importer.tensorflow.registry import Op


@dataclass
class Context:
    saved: SavedModel
    query: Collection[str]

    assumed: Assumptions = field(default_factory=Assumptions)
    max_list_length: int = DEFAULT_MAX_LIST_LENGTH

    inputs: dict[str, SignatureInput] = field(default_factory=dict)
    features: dict[str, Feature] = field(default_factory=dict)
    checks: dict[str, Node] = field(default_factory=dict)
    checks_of_nodes: list[tuple[Node, str, Node]] = field(default_factory=list)  # each counts if its node is used
    ranges: Ranges = field(default_factory=Ranges)
    resources: dict[str, Resource] = field(default_factory=dict)

    # Values that stand in for tensors, by node path and output number: the signature's inputs and the user's cuts.
    fed: dict[tuple[str, int], Value] = field(default_factory=dict)

    # Nodes that run for their side effects. They wait until the outputs are done.
    effects: deque[Value] = field(default_factory=deque)
    is_initialising: bool = False
    read: set[str] = field(default_factory=set)  # resources
    written: dict[str, tuple[str, str]] = field(default_factory=dict)  # resources, each with its writer's path and op

    # Each node's path, op and outputs, in the order that they were worked out.
    trace: list[tuple[str, str, list[Value]]] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)  # all that were begun
    turns: int = 0  # of all loops

    # The conditions of Switches that test the whole batch, by the node that stands for each in `Guarded`.
    batch_tests: dict[Node, BatchTest] = field(default_factory=dict)

    # The mask that results from narrowing a mask by a condition, and each partition's parts with their conditions.
    masks: dict[tuple[Node | None, Node], Node] = field(default_factory=dict)
    partitions: dict[tuple[Entries, Value], list[tuple[Entries, Computed]]] = field(default_factory=dict)

    # SparseFillEmptyRows' tests for an empty row, and the sums over its entries, each as it is without the filling.
    empty_rows: dict[Node, Entries] = field(default_factory=dict)
    unfilled_sums: dict[Node, tuple[Entries, Node]] = field(default_factory=dict)

    # Set when a padded list of examples is seen to be filled up with its own examples.
    pads_by_repeating: bool = False

    # For each test of the longest list of examples that the assumed widths leave open: the last width before it flips.
    width_edges: set[int] = field(default_factory=set)

    _feature_nodes: dict[str, Encoded] = field(default_factory=dict)

    @cached_property
    def budget(self) -> Budget:
        return Budget(self.saved)

    @cached_property
    def grappler(self) -> Grappler:
        return Grappler(self.assumed.shared_ops)

    @property
    def has_example_lists(self) -> bool:
        return any(given.records == "ExampleListWithContext" for given in self.inputs.values())

    def side_of(self, name: str) -> Side:
        return Side.QUERY if name in self.query else Side.DOCUMENT

    def add_check(self, message: str, holds: Node) -> None:
        self.checks[message] = self.checks[message] * holds if message in self.checks else holds

    def add_feature(self, feature: Feature, dims: dict[str, int]) -> Encoded:
        """Declare a feature, and give the node of its values, row-major over `dims`."""
        name, number = feature.name, 1
        while name in self.features and not is_same_reading(self.features[name], feature):
            number += 1
            name = f"{feature.name}_{number}"
        if name not in self.features:
            self.features[name] = replace(feature, name=name)
            step = steps.make("feature", name=name, dtype=feature.dtype, width=feature.width, is_list=feature.is_list)
            self._feature_nodes[name] = Encoded(step, dims, feature.side)
        return self._feature_nodes[name]
