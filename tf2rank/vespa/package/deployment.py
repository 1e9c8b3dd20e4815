"""How a model is to be laid out in Vespa."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tf2rank.errors import ConversionError
from tf2rank.ir.nodes import Node
from tf2rank.vespa.expression.names import BUILT_IN, LONGEST, is_identifier
from tf2rank.vespa.schema.profiles import PHASES

DISTANCE_METRICS = ("dotproduct", "angular", "prenormalized-angular", "euclidean")

# What the first release knows. It refuses any other entry, so a manifest keeps the later ones apart.
FIRST_ENTRIES = (
    "name",
    "bindings",
    "stateless",
    "json_constants",
    "rerank_count",
    "distance_metric",
    "schema",
    "declared",
)
_NOT_STORED = ("nearest_neighbor", "is_added", "unfed", "document_fields")


@dataclass(frozen=True)
class Deployment:
    name: str = "model"  # of the rank profile, and the prefix of its functions and constants
    bindings: Mapping[str, str] = field(default_factory=dict)  # field name → ranking expression, or "[a, b, ...]"
    stateless: bool = False
    json_constants: bool = False
    rerank_count: int | None = None  # the hits that a later phase scores

    # A document field to index, and the vector, computed from the query's fields, that is to be near it.
    nearest_neighbor: tuple[str, Node] | None = None
    distance_metric: str = "dotproduct"

    schema: str = "doc"

    # The types that an application gives its features and functions, such as {"attribute(price)": "float"}.
    declared: Mapping[str, str] = field(default_factory=dict)

    log_features: bool = False  # return the model's inputs as match-features
    cloud: bool = False  # services.xml is one for Vespa Cloud
    inherits: str | None = None
    phase: str | None = None  # see `ranks_in`
    first_phase: str | None = None  # the expression that picks the hits to rerank
    bind_by_name: bool = False
    named: Sequence[str] = field(default_factory=list)  # the bindings that `bind_by_name` made

    # The rest is found in the application that the model is added to; see application/fitting.py.
    is_added: bool = False
    adapted: Sequence[str] = field(default_factory=list)  # the bindings that only adapt to a declared type
    field_names: Mapping[str, str] = field(default_factory=dict)  # in place of names that other models have taken
    heirs: Sequence[str] = field(default_factory=list)  # the other schemas whose documents have this one's fields
    unfed: Sequence[str] = field(default_factory=list)  # attributes that are imported, or computed by indexing
    document_fields: Sequence[str] = field(default_factory=list, compare=False)  # of the schema, as it is read back

    # What the parent profile has: settings such as "second-phase.rerank-count", the lists "match-features" and
    # "summary-features", and each of our inputs that it reads, with its default.
    inherited: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for what, name in (("model", self.name), ("schema", self.schema)):
            if not is_identifier(name) or len(name) > LONGEST:
                raise ConversionError(
                    f"{name!r} cannot name a {what} in Vespa; start with a letter, and use at most {LONGEST} letters, "
                    "digits and underscores"
                )
        if self.name in BUILT_IN or self.name == "unranked":
            raise ConversionError(f"Vespa has its own use for the name {self.name!r}; give the model another --name")
        if self.rerank_count is not None and not 0 < self.rerank_count < 2**31:
            raise ConversionError(f"the rerank count must be a positive number of hits, not {self.rerank_count}")
        if self.distance_metric not in DISTANCE_METRICS:
            raise ConversionError(f"the distance metric must be one of {', '.join(DISTANCE_METRICS)}")
        self._check_ranking()

    def _check_ranking(self) -> None:
        ranking = (self.rerank_count, self.nearest_neighbor, self.inherits, self.phase, self.first_phase)
        if self.stateless and (self.bindings or self.bind_by_name or self.log_features or any(ranking)):
            raise ConversionError(
                "a stateless model has no documents, rank features or phases; leave out --stateless, or else the "
                "options for bindings, phases, logged features and the nearest-neighbour index"
            )
        if self.phase not in (None, *PHASES):
            raise ConversionError(f"the phase is one of {', '.join(PHASES)}, not {self.phase!r}")
        if self.phase == "first" and (self.rerank_count or self.first_phase is not None):
            raise ConversionError(
                "--rerank-count and --first-phase are for a model that reranks; leave them out, or pass --phase second"
            )
        if self.inherits is not None and not re.fullmatch(r"[A-Za-z_][\w-]*", self.inherits, re.ASCII):
            raise ConversionError(f"--inherits takes the name of one rank profile, not {self.inherits!r}")
        if self.inherits == self.name:
            raise ConversionError(f"the profile {self.name} cannot inherit itself; give the model another --name")

    @property
    def ranks_in(self) -> str:
        return self.phase or ("second" if self.rerank_count or self.first_phase is not None else "first")

    @property
    def parent(self) -> str | None:
        """The application's own first phase, if it has one, picks the hits to rerank."""
        return self.inherits or (None if self.ranks_in == "first" else "default")

    def as_asked(self) -> "Deployment":
        """Without what an application or the features' names have added to the options."""
        bindings = {name: text for name, text in self.bindings.items() if name not in (*self.named, *self.adapted)}
        blank = vars(Deployment())
        keys = ("named", "is_added", "adapted", "field_names", "heirs", "unfed", "inherited")
        found = {key: blank[key] for key in keys}
        return replace(self, bindings=bindings, **found)

    def later_entries(self) -> dict[str, Any]:
        """For the manifest: those that the first release lacks, where they are set."""
        blank, left_out = vars(Deployment()), (*FIRST_ENTRIES, *_NOT_STORED)
        return {key: value for key, value in vars(self).items() if key not in left_out and value != blank[key]}
