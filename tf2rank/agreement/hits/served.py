"""Which hits were ranked by the model, and with what score."""

from dataclasses import dataclass

import numpy as np

from tf2rank.datafiles import Log
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array
from tf2rank.vespa import Package
from tf2rank.vespa.package.phases import LAST


@dataclass(frozen=True)
class Served:
    """Each array has an entry for each row of a chunk."""

    relevance: Array  # NaN where Vespa has moved a hit to the end because its score is no number
    score: Array  # as it was logged
    has_score: Array
    positions: Array  # from 1
    may_be_past: Array  # the rerank count; each hit before it has been reranked, on whichever node it lies


class Server:
    """Follows the hits of a file through its chunks."""

    def __init__(self, package: Package) -> None:
        settings = package.phases[package.options.ranks_in]
        self._score, self._is_shared = package.score_function, "total-rerank-count" in settings
        self._rerank_count = float(settings.get("rerank-count") or settings.get("total-rerank-count") or np.inf)
        self._last: tuple[str, float, int] = ("", -np.inf, 0)

    def served(self, log: Log) -> Served:
        if all(value is None for value in log.relevance):
            raise InputError("there is no relevance to compare; give Vespa's responses, or a column relevance_score")
        relevance = np.array(log.relevance, np.float64)
        logged = log.features.get(self._score or "", [None] * len(relevance))
        positions = np.array([self._position(log, row, value) for row, value in enumerate(relevance)])
        has_score = np.array([value is not None for value in logged])
        # Where nodes share the count, one may run out early. Only the logged score can tell that from a fault.
        surely_reranked = np.where(has_score & self._is_shared, 1, self._rerank_count)
        return Served(
            np.where(relevance <= LAST, np.nan, relevance),
            np.array(logged, np.float64),
            has_score,
            positions,
            positions > surely_reranked,
        )

    def _position(self, log: Log, row: int, relevance: float) -> int:
        """In a table, the next response starts with another query id, or where the relevance rises."""
        if origin := log.origins[row]:
            return origin.position
        query, previous, position = self._last
        position = position + 1 if log.queries[row] == query and not relevance > previous else 1
        self._last = (log.queries[row], relevance, position)
        return position
