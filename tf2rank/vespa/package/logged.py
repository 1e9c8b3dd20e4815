"""The match-features that return a model's inputs with each hit."""

from collections.abc import Mapping
from typing import NamedTuple

from tf2rank.encoding.interface import Form
from tf2rank.vespa.package.fields import UNSENT, Accessor


class Logged(NamedTuple):
    feature: str  # as a hit names it: "bm25(title)", "attribute(price)", or a function's name
    field: str
    cell: int | None = None  # which of the field's cells it is, row-major; None is all of them

    # It is what Vespa provides, so null stands for the model's default, if it has one, and a tensor may have other
    # dimension names than the field. Otherwise it is the field's function, which has the field's own type.
    is_source: bool = True


def logged_features(accessors: Mapping[str, Accessor], functions: Mapping[str, str]) -> list[Logged]:
    """Every cell of every field, once. `functions` has the function or feature that gives each field."""
    logged: list[Logged] = []
    for name, accessor in accessors.items():
        if accessor.is_bare or _is_made_of_its_sources(accessor):
            logged += [Logged(source.feature, name, source.cell) for source in accessor.sources]
        elif name in functions:
            logged.append(Logged(functions[name], name, is_source=False))
    return logged


def features_to_log(accessors: Mapping[str, Accessor], functions: Mapping[str, str]) -> list[str]:
    """Those, and the numbers that a binding does arithmetic on, which a next model may be trained on."""
    dense = [accessor for accessor in accessors.values() if accessor.field.form is Form.DENSE]
    operands = [source.feature for accessor in dense for source in accessor.sources if source.type != "string"]
    return list(dict.fromkeys([*(logged.feature for logged in logged_features(accessors, functions)), *operands]))


def _is_made_of_its_sources(accessor: Accessor) -> bool:
    are_cells = all(source.is_fed and source.default != UNSENT for source in accessor.sources)
    return accessor.field.form is Form.DENSE and bool(accessor.sources) and are_cells
