"""What the check of hits finds, as plain data. Hits are counted from 1, through the whole file."""

import enum
import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

_WORST_HITS = 10


class Fault(enum.Enum):
    """The likely reason for a difference. Several may go under one name."""

    NOT_DEPLOYED = "stale model", 0
    NOT_CONVERTED = "stale model", 1
    STALE_FIELDS = "stale stored fields", 0
    UNSET = "unset attribute", 0
    REFUSED = "invalid input", 0
    OTHER_RANKING = "other ranking", 0

    @property
    def cause(self) -> str:
        return self.value[0]


@dataclass(frozen=True)
class WorstHit:
    row: int
    response: int | None
    position: int  # in its response
    id: str
    relevance: float
    expected: float
    against: str  # "TensorFlow" or "the package"
    error: float
    allowed: float
    differs: bool
    cause: str | None


@dataclass(frozen=True)
class Cause:
    cause: str
    rows: int
    explanation: str


@dataclass
class Tally:
    hits: int = 0
    compared: int = 0
    against_package: int = 0
    past_rerank_count: int = 0
    undecided: int = 0  # where rounding moves the reference itself as far, or it is NaN on both sides
    nans: int = 0
    unlogged: int = 0
    first_unlogged: str = ""
    max_error: float = 0.0
    score_range: tuple[float, float] = (float("inf"), float("-inf"))

    causes: Counter[Fault] = field(default_factory=Counter)
    culprits: dict[Fault, dict[str, None]] = field(default_factory=dict)  # features, constants or messages, in order
    worst: list[WorstHit] = field(default_factory=list)
    encoded_features: set[str] = field(default_factory=set)
    notes: Sequence[str] = ()

    # Hits that agree all the same, by feature.
    zeros: Counter[str] = field(default_factory=Counter)
    unset: Counter[str] = field(default_factory=Counter)
    stale: Counter[str] = field(default_factory=Counter)

    def add_fault(self, fault: Fault, culprits: Sequence[str]) -> None:
        self.causes[fault] += 1
        self.culprits.setdefault(fault, {}).update(dict.fromkeys(culprits))

    def add_worst(self, hits: Sequence[WorstHit]) -> None:
        self.worst = heapq.nsmallest(_WORST_HITS, [*self.worst, *hits], key=lambda hit: (not hit.differs, -hit.error))
