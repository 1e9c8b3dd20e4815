"""The match-features that return a model's inputs with each hit."""

from collections.abc import Mapping
from typing import NamedTuple

from tf2rank.encoding.interface import Form
from tf2rank.vespa.package.fields import UNSENT, Wiring


class Logged(NamedTuple):
    feature: str  # as a hit names it: "bm25(title)", "attribute(price)", or a function's name
    field: str
    cell: int | None = None  # which of the field's cells it is, row-major; None is all of them

    # It is what Vespa provides, so null stands for the model's default, if it has one, and a tensor may have other
    # dimension names than the field. Otherwise it is the field's function, which has the field's own type.
    is_source: bool = True


def logged_features(wirings: Mapping[str, Wiring], functions: Mapping[str, str]) -> list[Logged]:
    """Every cell of every field, once. `functions` has the function or feature that gives each field."""
    logged: list[Logged] = []
    for name, wiring in wirings.items():
        if wiring.is_bare or _is_made_of_its_sources(wiring):
            logged += [Logged(source.feature, name, source.cell) for source in wiring.sources]
        elif name in functions:
            logged.append(Logged(functions[name], name, is_source=False))
    return logged


def features_to_log(wirings: Mapping[str, Wiring], functions: Mapping[str, str]) -> list[str]:
    """Those, and the numbers that a binding does arithmetic on, which a next model may be trained on."""
    dense = [wiring for wiring in wirings.values() if wiring.field.form is Form.DENSE]
    operands = [source.feature for wiring in dense for source in wiring.sources if source.type != "string"]
    return list(dict.fromkeys([*(logged.feature for logged in logged_features(wirings, functions)), *operands]))


def _is_made_of_its_sources(wiring: Wiring) -> bool:
    are_cells = all(source.is_fed and source.default != UNSENT for source in wiring.sources)
    return wiring.field.form is Form.DENSE and bool(wiring.sources) and are_cells
