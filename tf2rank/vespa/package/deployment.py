"""How a model is to be laid out in Vespa."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tf2rank.errors import ConversionError
from tf2rank.ir.nodes import Node
from tf2rank.vespa.expression.names import BUILT_IN, LONGEST, is_identifier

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


@dataclass(frozen=True)
class Deployment:
    name: str = "model"  # of the rank profile, and the prefix of its functions and constants
    bindings: Mapping[str, str] = field(default_factory=dict)  # field name → ranking expression, or "[a, b, ...]"
    stateless: bool = False
    json_constants: bool = False
    rerank_count: int | None = None  # rank in the second phase, this many hits on each content node

    # A document field to index, and the vector, computed from the query's fields, that is to be near it.
    nearest_neighbor: tuple[str, Node] | None = None
    distance_metric: str = "dotproduct"

    schema: str = "doc"

    # The types that an existing schema gives its features, such as {"attribute(price)": "float"}; see `fitted_to`.
    declared: Mapping[str, str] = field(default_factory=dict)

    log_features: bool = False  # return the model's inputs as match-features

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
        if self.stateless and (self.bindings or self.rerank_count or self.nearest_neighbor or self.log_features):
            raise ConversionError(
                "a stateless model has no documents, rank features or phases; leave out --stateless, or else the "
                "options for bindings, phases, logged features and the nearest-neighbour index"
            )
