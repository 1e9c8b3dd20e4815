"""What `verify` found, and the verdict on it."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from tf2rank.agreement.findings import FirstDifference, OutputAgreement, Reached, Refusals, WorstRow
from tf2rank.agreement.ranking import RankAgreement

# Rounding matters in few cells by nature. An output that needs it for a greater share is not verified.
MOST_EXCUSED = 0.05
_MOST_OF_GRADIENT = 0.25  # a derivative cancels wherever a unit saturates
_MOST_ON_EDGES = 0.45  # of the cells may need it on top of that, in rows that were drawn on a threshold


@dataclass(frozen=True, repr=False)
class Outcome:
    """True if the package agrees with TensorFlow."""

    model: str
    package: str | None  # None if it was converted for the occasion
    engine: str
    reference: str
    row_source: str
    rows: int  # that were compared
    differing_rows: int
    refused: dict[str, Refusals]  # by the side that raised: "both", "tensorflow" or "ours"
    outputs: list[OutputAgreement]
    gradients: list[OutputAgreement]
    ranking: RankAgreement | None
    worst_rows: list[WorstRow]
    first_difference: FirstDifference | None
    coverage: dict[str, Reached]  # by kind of goal, if the rows were drawn
    edits: list[str]  # to the package, that change what Vespa does and that the compared rows do not show
    warnings: list[str]
    strict: bool  # a warning fails the verification

    _rows_on_edges: int | None = field(compare=False)  # drawn there on purpose; None if the rows are the user's

    # The package stores rounded tables or vectors, so the errors and the order are also what that costs.
    stores_bfloat16: bool = field(default=False, kw_only=True)

    @property
    def verdict(self) -> Literal["agree", "differ", "inconclusive"]:
        if self.has_differences or (self.strict and self.warnings):
            return "differ"
        return "agree" if self.rows and not self.undecided_outputs else "inconclusive"

    @property
    def has_differences(self) -> bool:
        one_sided = self.refused["ours"].count or self.refused["tensorflow"].count
        return bool(one_sided or self.edits) or not all(output.agrees for output in (*self.outputs, *self.gradients))

    @property
    def undecided_outputs(self) -> list[str]:
        """Those that are NaN throughout, or that hang on rounding too often or, in the user's own rows, too far."""
        share = MOST_EXCUSED + min((self._rows_on_edges or 0) / max(self.rows, 1), _MOST_ON_EDGES)
        shares = [*((output, share) for output in self.outputs), *((g, _MOST_OF_GRADIENT) for g in self.gradients)]
        return [
            output.name
            for output, share in shares
            if 0 < output.cells == output.nan_cells
            or output.excused_cells + output.unstable_cells > max(1, share * output.cells)
            or (output.unstable_cells and self._rows_on_edges is None)
        ]

    def __bool__(self) -> bool:
        return self.verdict == "agree"

    def to_json(self) -> dict[str, Any]:
        """Strict JSON: NaN and the infinities are the strings "nan", "inf" and "-inf"."""
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return {"agrees": bool(self), "verdict": self.verdict, **as_json(public)}


def as_json(value: Any) -> Any:
    if hasattr(value, "__dataclass_fields__"):
        value = asdict(value)
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(as_json, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
