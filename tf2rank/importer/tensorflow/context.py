"""What one conversion has found so far."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Feature, SignatureInput, Step
from tf2rank.encoding.nested import stored_feature
from tf2rank.hir import nodes as hir
from tf2rank.hir.values import Resource, Value
from tf2rank.importer.tensorflow.assumptions import Assumptions
from tf2rank.importer.tensorflow.budget import Budget
from tf2rank.importer.tensorflow.grappler import Grappler
from tf2rank.importer.tensorflow.readings import is_same_reading
from tf2rank.ir.nodes import Node, Side
from tf2rank.ir.program import Limit
from tf2rank.limits import DEFAULT_MAX_LIST_LENGTH
from tf2rank.lowering.assembly import Check
from tf2rank.savedmodel import SavedModel

if TYPE_CHECKING:
    from tf2rank.importer.tensorflow.registry import Op


@dataclass
class Context:
    saved: SavedModel
    query: Collection[str]
    load_lowerings: Callable[[str], None]  # registers those of an op type

    assumed: Assumptions = field(default_factory=Assumptions)
    max_list_length: int = DEFAULT_MAX_LIST_LENGTH

    inputs: dict[str, SignatureInput] = field(default_factory=dict)
    features: dict[str, Feature] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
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
    module_ops: dict[str, str] = field(default_factory=dict)  # by path, those inside modules from JAX
    turns: int = 0  # of all loops

    sparse_inputs: dict[Node, str] = field(default_factory=dict)  # each one's list, and its name
    partitions: dict[tuple[str, int], Node] = field(default_factory=dict)  # each one's tensor, and its lists' length
    open_lengths: dict[Node, tuple[str, tuple[int | None, ...]]] = field(default_factory=dict)  # input and shape
    suggested: Assumptions = field(default_factory=Assumptions)  # another way to read the inputs
    sets: set[Value] = field(default_factory=set)  # the values of sparse tensors whose lists have no repeats

    # If each row is a record with a list of examples: how many it has, and which input that is.
    example_count: Node | None = None
    example_source: str = ""
    frame_counts: dict[Step, Node] = field(default_factory=dict)  # a feature that may end early, and after how many

    _feature_steps: dict[str, Step] = field(default_factory=dict)

    @cached_property
    def budget(self) -> Budget:
        return Budget(self.saved)

    @cached_property
    def grappler(self) -> Grappler:
        return Grappler(self.assumed.shared_ops)

    def side_of(self, name: str) -> Side:
        return Side.QUERY if name in self.query else Side.DOCUMENT

    def add_check(self, message: str, holds: Node, limit: Limit | None = None) -> None:
        self.checks.append(Check(message, holds, limit))

    def add_feature(
        self, feature: Feature, dims: dict[str, int], rows: Sequence[hir.Var], at: Sequence[Node] | None = None
    ) -> hir.Feature:
        """Declare a feature, and give the node of its values, row-major over `dims`."""
        name, number = feature.name, 1
        while name in self.features and not is_same_reading(self.features[name], feature):
            number += 1
            name = f"{feature.name}_{number}"
        if name not in self.features:
            self.features[name] = replace(feature, name=name)
            stored = stored_feature(feature)
            step = steps.make("feature", name=name, dtype=stored.dtype, width=stored.width, is_list=stored.is_list)
            self._feature_steps[name] = steps.make("lengths", step, name=name) if name in self.assumed.lengths else step
        return hir.Feature(self._feature_steps[name], dims, feature.side, rows, at)
