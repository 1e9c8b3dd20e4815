"""Fields that come from what an application already has: its attributes, query inputs and rank features."""

import re
from collections.abc import Mapping
from dataclasses import replace

from tf2rank.encoding.interface import Field, Form
from tf2rank.errors import ConversionError, ExpressionError
from tf2rank.ir.build import cast, rename, rounded_to_float
from tf2rank.ir.nodes import Call, Create, If, Input, Node, Number, Side
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import SCALAR, TensorType, parse_type, tensor_type
from tf2rank.ir.walk import postorder, substitute
from tf2rank.vespa.expression.portable import portable
from tf2rank.vespa.expression.printer import Printer
from tf2rank.vespa.package.fields import Source, Wiring, attribute_type, is_float_scalar, wire

_FED = re.compile(r"(attribute|query)\(([A-Za-z_]\w*)\)", re.ASCII)
_OF_ARRAY = re.compile(r"attribute\(([A-Za-z_]\w*)(,\d+\)|\)\.count)", re.ASCII)
_FROM_LABELS = re.compile(r"tensorFrom(Labels|WeightedSet)\(attribute\((\w+)\)(?:,(\w+))?\)", re.ASCII)
_OF_TEXT = re.compile(
    r"(?:bm25|elementCompleteness|elementSimilarity|fieldLength|fieldMatch|fieldTermMatch|matchCount|matches|"
    r"nativeFieldMatch|nativeProximity|nativeRank|termDistance|textSimilarity)\(([A-Za-z_]\w*)[,)].*",
    re.ASCII,
)
_NEEDS_NO_FIELD = re.compile(
    r"(firstPhase|nativeAttributeMatch|nativeFieldMatch|nativeProximity|nativeRank|now|queryTermCount|random|term)\b.*"
)
_NUMBERS = ("float", "double", "int", "long", "byte", "bool")


def bind(field: Field, text: str, known: Mapping[str, str], default: Array | None) -> Wiring:
    """`known` has the Vespa type of each feature whose type is settled. The others get the type that fits."""
    try:
        wiring = _bind(field, text.strip(), known, default)
    except ExpressionError as error:
        raise ConversionError(f"cannot bind {field.name!r} to {text!r}: {error}") from error
    if field.raw is None and field.step.op != "precomputed":
        warning = f"{field.name!r} is bound, so what it is bound to must hold the value that `tf2rank encode` makes"
        return replace(wiring, warnings=(*wiring.warnings, warning))
    return wiring


def _bind(field: Field, text: str, known: Mapping[str, str], default: Array | None) -> Wiring:
    if bare := _FED.fullmatch(re.sub(r"\s*([()])\s*", r"\1", text)):
        declared, side = known.get(bare[0]), Side.QUERY if bare[1] == "query" else Side.DOCUMENT
        wiring = wire(field, bare[2], side, default, as_array=(declared or "").startswith("array<"))
        if can_stand_for(declared, wiring.sources[0].type):
            is_recent = "tensorFromLabelsWithOffset" in wiring.expression
            warning = f"reading {field.name!r} from an array needs a Vespa release of July 2026 or later"
            return replace(wiring, warnings=(*wiring.warnings, warning)) if is_recent else wiring
        if field.form is not Form.DENSE and not (declared or "").startswith("tensor"):
            raise ExpressionError(f"it is of type {declared}, but the model takes {wiring.sources[0].type}")
    # Where the field's cells are just features, `fed` says which cell each feature holds; None is all of them.
    fed: dict[str, int | None] = {}
    cells: tuple[str, ...] = ()
    if text.startswith("[") and text.endswith("]"):
        cells = tuple(item.strip() for item in _items(text[1:-1]))
        items = [_parsed(item, known) for item in cells]
        node = _from_list(field, items)
        fed = {item.name: cell for cell, item in enumerate(items) if isinstance(item, Input)}
        fed = fed if len(fed) == len(items) else {}
    else:
        parsed = _parsed(text, known)
        unknown = [name for name in _features(parsed) if name not in known and _FED.fullmatch(name)]
        if parsed.type.is_scalar and field.type.block_size > 1 and len(unknown) == 1 and field.form is Form.DENSE:
            known = {**known, unknown[0]: str(field.type)}
            parsed = _parsed(text, known)
        node = _fitted(field, parsed)
        if isinstance(parsed, Input) and field.form is Form.DENSE:
            fed = {parsed.name: None}
    number = attribute_type(field) if fed else "double"
    sources = tuple(_source(name, known, number, name in fed, fed.get(name)) for name in _features(node))
    if default is not None and field.form is Form.DENSE:
        node = _with_defaults(node, fed, default)
    warnings = tuple(
        f"{field.name!r} is bound to {source.feature}, which tf2rank does not know; it must be a number, and your "
        "schema must provide what it reads"
        for source in sources
        if not source.name and not _NEEDS_NO_FIELD.fullmatch(source.feature)
    )
    expression = _text(rounded_to_float(node) if is_float_scalar(field) else node)
    return Wiring(field, expression, sources, warnings=warnings, cells=cells)


def _with_defaults(node: Node, fed: Mapping[str, int | None], default: Array) -> Node:
    """Give each attribute that holds one cell that cell's default when it is unset."""
    replacements: dict[Node, Node] = {
        part: If(Call("isNan", part), Number(default.flat[fed[part.name] or 0]), part)
        for part in postorder([node])
        if isinstance(part, Input) and part.name in fed and part.name.startswith("attribute(") and part.type.is_scalar
    }
    return substitute([node], replacements)[0]


def _text(node: Node) -> str:
    """Printed anew, since Deploy would mangle some of what people write, such as a - 4 - 3."""
    order = postorder(portable([node]))
    names: dict[Node, str] = {part: part.name for part in order if isinstance(part, Input)}
    taken = {*names.values(), *(name for part in order for name in part.type.names)}
    return Printer(names, taken=taken).definition(order[-1])


def can_stand_for(declared: str | None, wanted: str) -> bool:
    """Whether a feature of the declared type, if it is declared, reads just like one of the wanted type."""
    if declared is None or declared == wanted:
        return True
    integers = ("byte", "int", "long")
    for collection in ("array<", "weightedset<"):
        if wanted.startswith(collection) and declared.startswith(collection):
            return can_stand_for(declared[len(collection) : -1], wanted[len(collection) : -1])
    return declared in integers and wanted in (*integers, "bool")


def _items(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items, depth, start = [], 0, 0
    for token in re.finditer(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[][(){},]""", text):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token[0] == "," and not depth:
            items.append(text[start : token.start()])
            start = token.end()
    return [*items, text[start:]] if text[start:].strip() else items


def _parsed(text: str, known: Mapping[str, str]) -> Node:
    from tf2rank.vespa.expression.parser import parse_expression

    return parse_expression(text, lambda feature: Input(feature, _type_of(feature, known)))


def _features(node: Node) -> list[str]:
    return list(dict.fromkeys(part.name for part in postorder([node]) if isinstance(part, Input)))


def _type_of(feature: str, known: Mapping[str, str]) -> TensorType:
    if labels := _FROM_LABELS.fullmatch(feature):
        return tensor_type("double", {labels[3] or labels[2]: None})
    declared = known.get(feature, "double")
    if declared.startswith("tensor"):
        return parse_type(declared)
    if declared not in _NUMBERS:
        raise ExpressionError(f"{feature} is of type {declared}, where numbers are needed")
    return SCALAR


def _from_list(field: Field, items: list[Node]) -> Node:
    if field.form is not Form.DENSE:
        raise ExpressionError(f"it takes labels or a list of any length, as {field.type}; bind it to one attribute")
    if len(items) != field.type.block_size:
        raise ExpressionError(f"the list has {len(items)} values, but the model takes {field.type.block_size}")
    for number, item in enumerate(items, 1):
        if not item.type.is_scalar:
            raise ExpressionError(f"value {number} of the list is a {item.type}, but each must be a number")
    return items[0] if field.type.is_scalar else Create(field.type, items)


def _fitted(field: Field, node: Node) -> Node:
    """The value under the field's own dimension names and cell type."""
    given, wanted = node.type, field.type
    if given.is_scalar and not wanted.is_scalar and not wanted.mapped and wanted.block_size == 1:
        return Create(wanted, [node])
    if given.shape != wanted.shape or len(given.mapped) != len(wanted.mapped):
        remedy = "; give a list such as [a, b, c]" if given.is_scalar and field.form is Form.DENSE else ""
        raise ExpressionError(f"it is a {given}, but the model takes a {wanted}{remedy}")
    names = dict(zip([*given.mapped, *given.indexed], [*wanted.mapped, *wanted.indexed], strict=True))
    return cast(rename(node, names), wanted.cell)


def _source(feature: str, known: Mapping[str, str], number: str, is_fed: bool, cell: int | None) -> Source:
    """The feature, with the declaration that a schema needs for it."""
    name, declared = "", "double"
    if fed := _FED.fullmatch(feature):
        name, declared = fed[2], known.get(feature, "double" if fed[1] == "query" else number)
    elif array := _OF_ARRAY.fullmatch(feature):
        name, declared = array[1], known.get(f"attribute({array[1]})", "array<double>")
    elif labels := _FROM_LABELS.fullmatch(feature):
        usual = "array<string>" if labels[1] == "Labels" else "weightedset<string>"
        name, declared = labels[2], known.get(f"attribute({labels[2]})", usual)
    elif text := _OF_TEXT.fullmatch(feature):
        name, declared = text[1], "text"
    return Source(feature, declared, name, cell, is_fed)
