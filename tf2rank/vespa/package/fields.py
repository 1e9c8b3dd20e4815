"""How each field of the model reaches its expressions: the feature that carries it, and what is done on the way in."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tf2rank.encoding.column import Column
from tf2rank.encoding.forms import former
from tf2rank.encoding.interface import Field, Form, Interface
from tf2rank.encoding.labels import MARKER
from tf2rank.evaluator import row_of
from tf2rank.ir.nodes import Side
from tf2rank.ir.tensor import Array, Tensor
from tf2rank.vespa.expression.printer import number_text, shortest

# What is fed for an empty string where an unset field would get a default, since Vespa cannot tell the two apart.
EMPTY_STRING = MARKER

# Stands for a query input that was not sent, where the default cannot be declared because it is not finite.
UNSENT = "-987654321098765.4"

# In an accessor's expression, the place of the constant that holds its default.
DEFAULT_CONSTANT = "constant(default)"

INTEGERS = ("byte", "int", "long")

_ATTRIBUTE_TYPES = {"float64": "double", "uint64": "double", "int64": "long", "uint32": "long", "bool": "bool"}


@dataclass(frozen=True)
class Source:
    """A feature that Vespa provides."""

    feature: str  # "attribute(price)", "query(user)", "bm25(title)", or the name of a stateless model's input
    type: str  # as a schema spells it; "text" is an indexed string
    name: str = ""  # of the document field or query input, if the feature reads one
    cell: int | None = None  # which of the field's cells it holds, if only one
    is_fed: bool = True  # its value is the field's own; otherwise only Vespa knows it
    default: str | None = None
    is_computed: bool = False  # an attribute that is imported, or that indexing fills, so that no feed may hold it

    @property
    def is_sent(self) -> bool:
        """A feed or a request can carry it."""
        return not self.is_computed and self.feature in (self.name, f"attribute({self.name})", f"query({self.name})")

    @property
    def is_query(self) -> bool:
        return self.feature.startswith("query(")

    def declaration(self, attribute_settings: str = "", is_text_too: bool = False) -> str:
        if self.is_query:
            return f"{self.feature} {self.type}" + ("" if self.default is None else f": {self.default}")
        if self.type == "text":
            return f"field {self.name} type string {{\n    indexing: index\n    index: enable-bm25\n}}"
        indexing = "attribute | index" if attribute_settings or is_text_too else "attribute"
        if "{}" in self.type:  # without it, Vespa indexes the labels anew for each document that it ranks
            attribute_settings = "fast-rank"
        settings = f"    attribute {{\n        {attribute_settings}\n    }}\n" if attribute_settings else ""
        settings += "    index: enable-bm25\n" if is_text_too else ""
        return f"field {self.name} type {self.type} {{\n    indexing: {indexing}\n{settings}}}"


@dataclass(frozen=True, eq=False)
class Accessor:
    field: Field
    expression: str  # gives a value of exactly the field's type
    sources: tuple[Source, ...]
    default: Tensor | None = None  # what DEFAULT_CONSTANT stands for
    warnings: tuple[str, ...] = ()
    cells: tuple[str, ...] = ()  # what each cell is bound to, if the binding is a list

    # Why the binding does not fit, where that rests on a guessed type. An application's types may yet make it fit.
    problem: str = ""

    def is_narrow(self, source: Source) -> bool:
        """The source's type cannot hold every value of the field, as an int attribute for a float input."""
        if source.type.startswith(("tensor<float>", "float")):
            return self.field.type.cell == "double" and self.field.step.dtype != "float32"
        if source.type.startswith("tensor"):
            return source.type.startswith(("tensor<int8>", "tensor<bfloat16>"))
        return source.type in (*INTEGERS, "bool") and "float" in self.field.step.dtype

    @property
    def is_bare(self) -> bool:
        return len(self.sources) == 1 and self.expression == self.sources[0].feature


def default_of(field: Field, interface: Interface) -> Array | None:
    features = (feature for feature in interface.features if feature.name == field.raw and not feature.is_list)
    return next((feature.default for feature in features), None) if field.raw is not None else None


def stateless_accessor(field: Field, name: str) -> Accessor:
    expression = _rounded(name) if is_float_scalar(field) else name
    return Accessor(field, expression, (Source(name, str(field.type), name),))


def field_accessor(field: Field, name: str, side: Side, default: Array | None, as_array: bool = False) -> Accessor:
    """Read the field from a query input or an attribute of its own. `as_array` takes a list of labels from an array."""
    if field.form is not Form.DENSE:
        return _mapped_accessor(field, name, side, default, as_array)
    cells = None if default is None else np.asarray(default, field.type.dtype).reshape(field.type.shape)
    if side == Side.QUERY:
        return _query_accessor(field, name, cells)
    feature = f"attribute({name})"
    if field.type.is_scalar:
        stored_as = attribute_type(field)
        if cells is None or (stored_as == "bool" and not cells):
            return Accessor(field, feature, (Source(feature, stored_as, name),))
        expression = feature if np.isnan(cells) else f"if(isNan({feature}), {number_text(float(cells))}, {feature})"
        # An unset bool is false, but an unset byte is NaN.
        return Accessor(field, expression, (Source(feature, "byte" if stored_as == "bool" else stored_as, name),))
    warnings = (_lost_default(feature),) if cells is not None and cells.any() else ()
    return Accessor(field, feature, (Source(feature, str(field.type), name),), warnings=warnings)


def attribute_type(field: Field) -> str:
    dtype = field.step.dtype
    return _ATTRIBUTE_TYPES.get(dtype, "int" if "int" in dtype else "float")


def is_float_scalar(field: Field) -> bool:
    return field.type.is_scalar and attribute_type(field) == "float"


def _rounded(scalar: str) -> str:
    return f"reduce(tensor<float>(d0[1]):[{scalar}], sum)"


def _lost_default(feature: str) -> str:
    return (
        f"{feature} reads as zeros when it is not set, not as the model's default; "
        "`tf2rank encode` fills in the default, and other feeders must do so too"
    )


def _query_accessor(field: Field, name: str, default: Array | None) -> Accessor:
    feature = expression = f"query({name})"
    literal, warnings = None, []
    if is_float_scalar(field):
        expression = _rounded(feature)
    if default is not None and np.isfinite(default).all():
        literal = _declared_value(shortest(default).reshape(default.shape))
    elif default is not None and field.type.is_scalar:
        literal = UNSENT
        expression = f"if({feature} == {UNSENT}, {number_text(float(default))}, {expression})"
    elif default is not None:
        warnings.append(_lost_default(feature))
    source = Source(feature, str(field.type), name, default=literal)
    return Accessor(field, expression, (source,), warnings=tuple(warnings))


def _declared_value(values: Array) -> str:
    """Numbers in a declaration cannot have exponents."""
    if values.ndim:
        return f"[{', '.join(_declared_value(np.asarray(part)) for part in values)}]"
    return np.format_float_positional(float(values), trim="0")


def _mapped_accessor(field: Field, name: str, side: Side, default: Array | None, as_array: bool) -> Accessor:
    feature = f"query({name})" if side == Side.QUERY else f"attribute({name})"
    stored_as, expression = (str(field.type), feature) if side == Side.QUERY else _stored(field, feature, as_array)
    sources = (Source(feature, stored_as, name),)
    fallback = None if default is None else row_of(former(field)(Column(default.reshape(1, -1))), field.type, 0)
    if fallback is None or not len(fallback.cells):
        return Accessor(field, expression, sources)
    if field.form is Form.LABEL and field.step.dtype == "string":
        given = f"if({expression}{{{field.type.mapped[0]}:{EMPTY_STRING}}} == 1.0, {field.type}:{{}}, {expression})"
    else:
        given = expression
    return Accessor(field, f"if(reduce({expression}, count) == 0.0, {DEFAULT_CONSTANT}, {given})", sources, fallback)


def _stored(field: Field, attribute: str, as_array: bool) -> tuple[str, str]:
    """The attribute's type, and the expression that makes the field's tensor from it.

    Only tensorFromLabelsWithOffset keeps an array's repeats and order. Vespa has had it since June 2026, so lists
    are stored as weighted sets and tensors, which every release reads, unless an array is there already.
    """
    item = "string" if field.step.dtype in ("string", "uint64") else "long"
    key, cell = field.type.mapped[0], field.type.cell
    if field.form is Form.LABEL:
        return item, f"cell_cast(tensorFromLabels({attribute}, {key}), {cell})"
    if field.form is Form.BAG and not as_array and not field.as_tensor:
        return f"weightedset<{item}>", f"cell_cast(tensorFromWeightedSet({attribute}, {key}), {cell})"
    if field.form is Form.LIST or not as_array:
        return str(field.type), attribute
    position = field.type.mapped[1] if field.form is Form.SEQUENCE else f"{key}_position"
    labels = f"tensorFromLabelsWithOffset({attribute}, {key}, {position})"
    if field.form is Form.BAG:
        labels = f"reduce({labels}, sum, {position})"
    return f"array<{item}>", labels if cell == "float" else f"cell_cast({labels}, {cell})"
