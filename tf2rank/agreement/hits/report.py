"""What `verify --hits` returns."""

from tf2rank.agreement.hits.outcome import HitsOutcome
from tf2rank.agreement.hits.wording import as_text


class HitsReport(HitsOutcome):
    """True if the served scores are the model's. `str` gives it for people, and `to_json` for programs."""

    def __str__(self) -> str:
        return as_text(self)

    __repr__ = __str__
