"""A Program scores one document. It has no batch dimension."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from tf2rank.ir.nodes import Node


class Limit(StrEnum):
    """Why a check refuses rows on which TensorFlow goes on."""

    LIST_LENGTH = "list_length"  # a list is longer than the cap
    BATCH = "batch"  # TensorFlow's answer for the row depends on the other rows of the batch
    INEXACT = "inexact"  # Vespa would compute something else, as where an integer overflows


@dataclass(frozen=True)
class Program:
    # The numbers behind the model's outputs. Row-major cells are in TensorFlow's order.
    results: dict[str, Node]

    # Scalars that are 0 for a row on which TensorFlow raises, each under the message to give. Ranking never runs them.
    checks: dict[str, Node] = field(default_factory=dict)

    # Values that the encoder computes from other fields before anything is fed. Vespa never sees them.
    precomputed: dict[str, Node] = field(default_factory=dict)

    # What each field adds to the score, for Vespa to return as summary-features.
    explanations: dict[str, Node] = field(default_factory=dict)

    # The scalar to rank by, if there is one.
    score: Node | None = None

    # The checks that stand for a limit of ours and not for an error of TensorFlow's, by their keys in `checks`.
    limits: dict[str, Limit] = field(default_factory=dict)

    def roots(self) -> list[Node]:
        groups = (self.results, self.checks, self.precomputed, self.explanations)
        return [node for group in groups for node in group.values()] + ([] if self.score is None else [self.score])

    def with_roots(self, roots: Sequence[Node]) -> Program:
        """The same program with other nodes in the places of `roots()`."""
        remaining = iter(roots)
        return replace(
            self,
            results={name: next(remaining) for name in self.results},
            checks={message: next(remaining) for message in self.checks},
            precomputed={name: next(remaining) for name in self.precomputed},
            explanations={name: next(remaining) for name in self.explanations},
            score=next(remaining, None),
        )
