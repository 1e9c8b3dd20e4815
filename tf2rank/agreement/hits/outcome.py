"""What `verify --hits` found, and the verdict on it."""

from dataclasses import dataclass
from typing import Any, Literal

from tf2rank.agreement.hits.findings import Cause, WorstHit
from tf2rank.agreement.outcome import as_json


@dataclass(frozen=True, repr=False)
class HitsOutcome:
    """True if the served scores are the model's."""

    model: str
    package: str
    row_source: str
    reference: str | None  # None if no hit has the features that TensorFlow takes
    rows: int  # the hits that were compared
    rows_against_package: int  # those of them for which the package stood in for TensorFlow
    encoded_features: list[str]  # for lack of which it did
    differing_rows: int
    past_rerank_count: int  # these hits are not among `rows`
    undecided_rows: int
    max_absolute_error: float
    causes: list[Cause]  # the most common first
    worst_rows: list[WorstHit]
    warnings: list[str]
    strict: bool  # a warning fails the check

    @property
    def verdict(self) -> Literal["agree", "differ", "inconclusive"]:
        if self.differing_rows or (self.strict and self.warnings):
            return "differ"
        return "agree" if self.rows > self.undecided_rows else "inconclusive"

    def __bool__(self) -> bool:
        return self.verdict == "agree"

    def to_json(self) -> dict[str, Any]:
        """Strict JSON: NaN and the infinities are the strings "nan", "inf" and "-inf"."""
        return {"agrees": bool(self), "verdict": self.verdict, **as_json(self)}
