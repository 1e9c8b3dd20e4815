"""Fields that come from what an application already has: its attributes, query inputs and rank features."""

import re
from collections.abc import Mapping
from dataclasses import replace

from tf2rank.encoding.interface import Field, Form
from tf2rank.errors import ConversionError, ExpressionError
from tf2rank.ir.build import broadcast, cast, rename, rounded_to_float
from tf2rank.ir.nodes import Call, Create, If, Input, Member, Node, Number, Side, Slice
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import SCALAR
from tf2rank.ir.walk import inputs_of, postorder, substitute, users
from tf2rank.vespa.expression.portable import portable
from tf2rank.vespa.expression.printer import Printer
from tf2rank.vespa.package.fields import INTEGERS, Accessor, Source, attribute_type, field_accessor, is_float_scalar
from tf2rank.vespa.schema.features import OF_TEXT, RankFeature, split_at_commas, type_of

_FED = re.compile(r"(attribute|query)\(([A-Za-z_]\w*)\)", re.ASCII)
_OF_ARRAY = re.compile(r"attribute\(([A-Za-z_]\w*)(,\d+\)|\)\.count)", re.ASCII)
_FROM_LABELS = re.compile(r"tensorFrom(Labels|WeightedSet)\(attribute\((\w+)\)(?:,(\w+))?\)", re.ASCII)
_NUMBERS = ("float", "double", "bool", *INTEGERS)


def bind(field: Field, text: str, known: Mapping[str, str], default: Array | None) -> Accessor:
    """`known` has the Vespa type of each feature whose type is settled. The others get the type that fits."""
    reading = Reading(known)
    try:
        accessor = _bind(field, text.strip(), reading, default)
    except ExpressionError as error:
        problem = f"cannot bind {field.name!r} to {text!r}: {error}"
        if not reading.guessed:
            raise ConversionError(problem) from error
        sources = tuple(source_of(feature, known) for feature in reading.guessed)
        return Accessor(field, f"{field.type}:{{}}", sources, problem=problem)
    if field.raw is None and field.step.op != "precomputed":
        warning = f"{field.name!r} is bound, so what it is bound to must hold the value that `tf2rank encode` makes"
        return replace(accessor, warnings=(*accessor.warnings, warning))
    return accessor


class Reading:
    """Parses a user's expressions. A feature whose type is not known is taken for a number, and noted."""

    def __init__(self, known: Mapping[str, str]) -> None:
        self.known = known
        self.guessed: list[str] = []

    def parse(self, text: str) -> Node:
        from tf2rank.vespa.expression.parser import parse_expression

        node = parse_expression(text, self._feature)
        for part, readers in users([node]).items():
            declared = self.known.get(part.name, "double") if isinstance(part, Input) else "double"
            is_compared = declared == "string" and bool(readers) and all(map(_tests_equality, readers))
            if isinstance(part, Input) and part.type.is_scalar and declared not in _NUMBERS and not is_compared:
                raise ExpressionError(f"{part.name} is of type {declared}, where numbers are needed")
        return node

    def _feature(self, reference: str) -> Node:
        found = type_of(reference, self.known)
        if found is None and reference not in self.guessed:
            self.guessed.append(reference)
        return Input(reference, found or SCALAR)


def _tests_equality(node: Node) -> bool:
    return isinstance(node, Member) or (isinstance(node, Call) and node.function in ("==", "!="))


def _bind(field: Field, text: str, reading: Reading, default: Array | None) -> Accessor:
    if bare := _FED.fullmatch(re.sub(r"\s*([()])\s*", r"\1", text)):
        declared, side = reading.known.get(bare[0]), Side.QUERY if bare[1] == "query" else Side.DOCUMENT
        stored = replace(field, as_tensor=False) if (declared or "").startswith("weightedset<") else field
        accessor = field_accessor(stored, bare[2], side, default, as_array=(declared or "").startswith("array<"))
        if can_stand_for(declared, accessor.sources[0].type):
            is_recent = "tensorFromLabelsWithOffset" in accessor.expression
            warning = f"reading {field.name!r} from an array needs a Vespa release of July 2026 or later"
            return replace(accessor, warnings=(*accessor.warnings, warning)) if is_recent else accessor
        if field.form is not Form.DENSE and not (declared or "").startswith("tensor"):
            raise ExpressionError(f"it is of type {declared}, but the model takes {accessor.sources[0].type}")
    # Where the field's cells are just features, `fed` says which cell each feature holds; None is all of them.
    fed: dict[str, int | None] = {}
    cells: tuple[str, ...] = ()
    if text.startswith("[") and text.endswith("]"):
        cells = tuple(split_at_commas(text[1:-1]))
        _check_list(field, len(cells))
        items = [reading.parse(item) for item in cells]
        node = _from_list(field, items)
        fed = {item.name: cell for cell, item in enumerate(items) if isinstance(item, Input)}
        fed = fed if len(fed) == len(items) else {}
    else:
        parsed = reading.parse(text)
        is_vector = field.form is Form.DENSE and field.type.block_size > 1
        if parsed.type.is_scalar and is_vector and len(reading.guessed) == 1:
            reading.known = {**reading.known, reading.guessed[0]: str(field.type)}
            parsed = reading.parse(text)
        node = _fitted(field, parsed)
        if isinstance(parsed, Input) and field.form is Form.DENSE:
            fed = {parsed.name: None}
    number = attribute_type(field) if fed else "double"
    sources = tuple(
        replace(source_of(name, reading.known, number), cell=fed.get(name), is_fed=name in fed)
        for name in inputs_of([node])
    )
    if default is not None and field.form is Form.DENSE:
        node = _with_defaults(node, fed, default)
    return Accessor(field, text_of(rounded_to_float(node) if is_float_scalar(field) else node), sources, cells=cells)


def _with_defaults(node: Node, fed: Mapping[str, int | None], default: Array) -> Node:
    """Give each attribute that holds one cell that cell's default when it is unset."""
    replacements: dict[Node, Node] = {
        part: If(Call("isNan", part), Number(default.flat[fed[part.name] or 0]), part)
        for part in postorder([node])
        if isinstance(part, Input) and part.name in fed and part.name.startswith("attribute(") and part.type.is_scalar
    }
    return substitute([node], replacements)[0]


def text_of(node: Node) -> str:
    """Printed anew, since Deploy would mangle some of what people write, such as a - 4 - 3."""
    order = postorder(portable([node]))
    names: dict[Node, str] = {part: part.name for part in order if isinstance(part, Input)}
    taken = {*names.values(), *(name for part in order for name in part.type.names)}
    return Printer(names, taken=taken).definition(order[-1])


def can_stand_for(declared: str | None, wanted: str) -> bool:
    """Whether a feature of the declared type, if it is declared, reads just like one of the wanted type."""
    if declared is None or declared == wanted:
        return True
    for collection in ("array<", "weightedset<"):
        if wanted.startswith(collection) and declared.startswith(collection):
            return can_stand_for(declared[len(collection) : -1], wanted[len(collection) : -1])
    return declared in INTEGERS and wanted in (*INTEGERS, "bool")


def _check_list(field: Field, length: int) -> None:
    if field.form is not Form.DENSE:
        raise ExpressionError(f"it takes labels or a list of any length, as {field.type}; bind it to one attribute")
    if length != field.type.block_size:
        raise ExpressionError(f"the list has {length} values, but the model takes {field.type.block_size}")


def _from_list(field: Field, items: list[Node]) -> Node:
    cells = [_squeezed(item) for item in items]
    for number, cell in enumerate(cells, 1):
        if not cell.type.is_scalar:
            raise ExpressionError(f"value {number} of the list is a {cell.type}, but each must be a number")
    return cells[0] if field.type.is_scalar else Create(field.type, cells)


def _squeezed(node: Node) -> Node:
    """Without its axes of size 1."""
    single: dict[str, Node] = {name: Number(0) for name, size in node.type.indexed.items() if size == 1}
    return Slice(node, single) if single else node


def _fitted(field: Field, node: Node) -> Node:
    """The value under the field's own dimension names and cell type. Axes of size 1 come and go as needed."""
    given, wanted, axes = node.type, field.type, field.type.indexed
    if given.shape != wanted.shape:
        node, axes = _squeezed(node), {name: size for name, size in axes.items() if size > 1}
    if node.type.is_scalar and not wanted.is_scalar and not wanted.mapped and not axes:
        return Create(wanted, [node])
    if node.type.shape != tuple(axes.values()) or len(given.mapped) != len(wanted.mapped):
        remedy = "; give a list such as [a, b, c]" if given.is_scalar and field.form is Form.DENSE else ""
        raise ExpressionError(f"it is a {given}, but the model takes a {wanted}{remedy}")
    names = dict(zip([*given.mapped, *node.type.indexed], [*wanted.mapped, *axes], strict=True))
    return cast(broadcast(rename(node, names), wanted.indexed, "float"), wanted.cell)


def source_of(feature: str, known: Mapping[str, str], number: str = "double") -> Source:
    """The feature, with the declaration that a schema needs for it."""
    name, declared, parts = "", str(type_of(feature, known) or SCALAR), RankFeature.of(feature)
    if fed := _FED.fullmatch(feature):
        name, declared = fed[2], known.get(feature, "double" if fed[1] == "query" else number)
    elif array := _OF_ARRAY.fullmatch(feature):
        name, declared = array[1], known.get(f"attribute({array[1]})", "array<double>")
    elif labels := _FROM_LABELS.fullmatch(feature):
        usual = "array<string>" if labels[1] == "Labels" else "weightedset<string>"
        name, declared = labels[2], known.get(f"attribute({labels[2]})", usual)
    elif parts.name in OF_TEXT and parts.field and parts.field.isidentifier():
        name, declared = parts.field, "text"
    return Source(feature, declared, name, is_fed=False)
