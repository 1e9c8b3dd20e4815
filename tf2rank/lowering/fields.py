"""The fields that a Program reads, each made once and named after the features behind it."""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import KEY, POSITION, Field, Form, Step
from tf2rank.hir.dtypes import cell_of
from tf2rank.hir.memo import Memo
from tf2rank.hir.nodes import Feature, hashable
from tf2rank.hir.refusal import Refusal
from tf2rank.ir import build
from tf2rank.ir.nodes import Input, Node, Number, Reduce, Side, originating_in
from tf2rank.ir.types import SCALAR, TensorType, tensor_type
from tf2rank.ir.walk import postorder, substitute

_LABEL_DIMENSIONS = {Form.LABEL: [KEY], Form.BAG: [KEY], Form.SEQUENCE: [KEY, POSITION]}
_SUFFIXES = {"cross_state": "hash_bits", "cross_share": "hash_bits", "count": "count", "range": "position"}

_fed_in_order: Memo[Step, None] = Memo()


def feed_in_order(value: Node) -> None:
    """Earlier releases fed the value's lists in order, though that may not matter. Documents hold them so."""
    _fed_in_order().update(dict.fromkeys(node.step for node in postorder([value]) if isinstance(node, Feature)))


class Present(Node):
    """1 at each position of a list, or, `counted`, how many there are. The field is chosen once all are known."""

    __slots__ = ("counted", "source")

    def __init__(self, source: Step, side: Side, counted: bool = False) -> None:
        super().__init__(SCALAR if counted else tensor_type("float", {POSITION: None}))
        self.source, self.side, self.counted = source, side or Side.QUERY, counted

    def attributes(self) -> Hashable:
        return self.source, self.counted


class Fields:
    def __init__(self) -> None:
        self.by_name: dict[str, Field] = {}
        self.has_lists = False
        self._inputs: dict[tuple[int, Form], Input] = {}
        self._numbers: dict[Hashable, int] = {}
        self._number_of: dict[Step, int] = {}

    def numbers(self, step: Step, dims: Mapping[str, int], side: Side) -> Node:
        """The step's values, row-major over `dims`."""
        names = build.first_names(len(dims))
        listed = {POSITION: None} if step.is_list else {}
        field_type = tensor_type(cell_of(step.dtype), {**dict(zip(names, dims.values(), strict=True)), **listed})
        node = self._input(step, Form.LIST if step.is_list else Form.DENSE, field_type, side, is_plain=True)
        if node.type != field_type:
            node_as_asked = build.reshape(node, list(node.type.indexed), field_type.indexed)
            return build.rename(node_as_asked, dict(zip(names, dims, strict=True)))
        return build.rename(node, dict(zip(names, dims, strict=True)))

    def labels(self, step: Step, form: Form, side: Side, is_plain: bool) -> Node:
        """The step's values as labels. `is_plain` tells that those which matter need no escaping."""
        if form is Form.BAG and step in _fed_in_order():
            return Reduce(self.labels(step, Form.SEQUENCE, side, is_plain), "sum", [POSITION])
        return self._input(step, form, tensor_type("float", dict.fromkeys(_LABEL_DIMENSIONS[form])), side, is_plain)

    def _input(self, step: Step, form: Form, field_type: TensorType, side: Side, is_plain: bool) -> Input:
        if side == Side.BOTH:
            raise Refusal(
                f"it works on text or 64-bit ids from both the query and the document ({_features(step)}), which "
                "neither side can encode alone. Put all of those on one side with --query."
            )
        key = (self._identity(step), form)
        if key not in self._inputs:
            name = f"field {len(self.by_name)}"  # until `final_names`
            raw = step.options["name"] if step.op == "feature" else None
            side = side or Side.QUERY
            self.by_name[name] = Field(name, step, form, field_type, side, raw)
            self._inputs[key] = Input(name, field_type, side)
        node = self._inputs[key]
        if not is_plain:
            self.by_name[node.name] = replace(self.by_name[node.name], raw=None)
        return node

    def final_names(self, used: Iterable[str]) -> dict[str, str]:
        """Name the fields after their features. Where two want the same name, the earlier gets it."""
        names: dict[str, str] = {}
        taken: set[str] = set()
        for provisional in used:
            stem = _stem(self.by_name[provisional].step)
            candidates = (f"{stem}_{number}" if number > 1 else stem for number in itertools.count(1))
            names[provisional] = next(name for name in candidates if name not in taken)
            taken.add(names[provisional])
        return names

    def _identity(self, step: Step) -> int:
        """A number that equal steps share."""
        for below in steps.steps_below([step], known=self._number_of):
            options = tuple((name, hashable(option)) for name, option in sorted(below.options.items()))
            key = (below.op, tuple(self._number_of[operand] for operand in below.operands), options)
            self._number_of[below] = self._numbers.setdefault(key, len(self._numbers))
        return self._number_of[step]

    def shared(self, roots: Sequence[Node]) -> list[Node]:
        """Now that all fields are known, have each serve as many purposes as it can."""
        if all(form in (Form.DENSE, Form.LABEL) for _, form in self._inputs) and not self.has_lists:
            return list(roots)
        present: dict[Node, Node] = {
            node: self._present(node) for node in postorder(roots) if isinstance(node, Present)
        }
        return substitute(substitute(roots, present), self._bags_from_sequences())

    def present(self, source: Step, side: Side, counted: bool = False) -> Node:
        self.has_lists = True
        return Present(source, side, counted)

    def _present(self, node: Present) -> Node:
        source = node.source
        field = self._of_same_list(source, (Form.SEQUENCE, Form.LIST, *([Form.BAG] if node.counted else [])))
        if field is None and node.counted:
            return self.numbers(steps.make("count", source), {}, node.side)
        with originating_in(node.origin):
            if field is None:
                first = steps.make("take", steps.make("equal", source, source), indices=np.zeros(1, np.int64))
                items = self.numbers(first, {}, node.side)
            else:
                items = build.reduce(field, "sum", [name for name in field.type.names if name != POSITION])
            if field is None or KEY not in field.type.mapped:
                items = build.cast(build.cellwise(lambda _: Number(1), items), "float")
            return Reduce(items, "sum") if node.counted and items.type.mapped else items

    def _bags_from_sequences(self) -> dict[Node, Node]:
        """Where a list is fed in order anyway, its bag needs no field of its own."""
        replacements: dict[Node, Node] = {}
        for (number, form), node in list(self._inputs.items()):
            if form == Form.BAG and (sequence := self._inputs.get((number, Form.SEQUENCE))):
                replacements[node] = Reduce(sequence, "sum", [POSITION])
                if self.by_name[node.name].raw is None:
                    self.by_name[sequence.name] = replace(self.by_name[sequence.name], raw=None)
                del self._inputs[number, form]
        return replacements

    def _of_same_list(self, source: Step, forms: tuple[Form, ...]) -> Input | None:
        """A field that has an item wherever the list has one."""
        wanted = self._identity(root_list(source))
        for (_, form), node in self._inputs.items():
            step = self.by_name[node.name].step
            if form in forms and step.is_list and self._identity(root_list(step)) == wanted:
                return node
        return None


def root_list(step: Step) -> Step:
    """The list whose items the step's values correspond to."""
    while True:
        if step.op == "gather":
            step = step.operands[1]
        elif step.op == "range" and step.operands[0].op == "count":
            step = step.operands[0].operands[0]
        elif step.op == "take" or (step.operands and steps.is_pointwise(step.op)):
            step = next(operand for operand in step.operands if operand.is_list)
        else:
            return step


def _stem(step: Step) -> str:
    stem = "_x_".join(_features(step)[:3]) or "computed"
    suffix = _SUFFIXES.get(step.op, "id" if step.dtype.startswith("int") else "encoded")
    return stem if step.op == "feature" else f"{stem}_{suffix}"


def _features(step: Step) -> list[str]:
    return list(dict.fromkeys(below.options["name"] for below in steps.steps_below([step]) if below.op == "feature"))
