"""A model as a Vespa application package, in memory."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tf2rank.encoding.interface import Interface
from tf2rank.encoding.manifest import dump_interface, load_interface
from tf2rank.encoding.steps import steps_below
from tf2rank.errors import ConversionError, ExpressionError, PackageError
from tf2rank.ir.nodes import Constant, Input, Node, Number, Side, originating_in
from tf2rank.ir.program import Program
from tf2rank.vespa.expression.set_tests import ROUNDER, as_memberships
from tf2rank.vespa.package.accessors import Picker, accessors_of, read_picker, sources_to_declare, types_of
from tf2rank.vespa.package.deployment import Deployment
from tf2rank.vespa.package.fields import Accessor, Source
from tf2rank.vespa.package.functions import Listing, list_functions
from tf2rank.vespa.package.logged import Logged, features_to_log, logged_features
from tf2rank.vespa.package.naming import with_named_bindings
from tf2rank.vespa.package.phases import phase_settings
from tf2rank.vespa.package.recipes import Stored, stored_fields
from tf2rank.vespa.schema.features import RankFeature

if TYPE_CHECKING:
    from tf2rank.passes.cost import Cost

_NOT_COMPUTED = Number(float("nan"))


def build_package(program: Program, interface: Interface, deployment: Deployment, source: Mapping[str, Any]) -> Package:
    """Print the program. `source` is any JSON that says how it was made.

    Bindings that rest on types which only an application knows are checked by `Package.require_bindings`.
    """
    if (deployment.phase or deployment.ranks_in != "first") and program.score is None:
        raise ConversionError(f"a {deployment.ranks_in} phase needs one number to rank by; choose it with --score")
    if deployment.nearest_neighbor:
        _check_index(interface, *deployment.nearest_neighbor)
    name = deployment.name.lower() if deployment.stateless else deployment.name  # as the API reads its path
    deployment = replace(deployment, name=name, phase=None if deployment.ranks_in == "first" else deployment.ranks_in)
    listing = list_functions(program, interface, deployment)
    indexed_field = deployment.nearest_neighbor[0] if deployment.nearest_neighbor else None
    plain = replace(deployment, nearest_neighbor=None)
    package = Package(listing, interface, plain, indexed_field, json.loads(json.dumps(dict(source))))
    package.printed, package.deployment = program, deployment
    sources_to_declare(package.sources)
    return package


def _check_index(interface: Interface, name: str, vector: Node) -> None:
    field = next((field for field in interface.fields if field.name == name), None)
    is_vector = field is not None and len(field.type.dimensions) == 1 and not field.type.mapped
    if field is None or not is_vector or field.side != Side.DOCUMENT:
        raise ConversionError(f"a nearest-neighbour index needs a document field that is a vector, and {name!r} is not")
    if vector.side & Side.DOCUMENT or vector.type.mapped or vector.type.block_size != field.type.block_size:
        raise ConversionError(f"the query vector must come from the query alone, and be as long as {field.type}")


class Package:
    """The text of the functions, the constants, and how they meet the world. Everything else is derived from them."""

    def __init__(
        self,
        listing: Listing,
        interface: Interface,
        options: Deployment,
        indexed_field: str | None,
        source: Mapping[str, Any],
    ) -> None:
        self.listing = listing
        self.interface = interface
        self.options = options  # the deployment without its query vector, which needs parsing
        self.indexed_field = indexed_field  # the field with a nearest-neighbour index
        self.source = source

        outline = listing.outline
        self.name = options.name
        self.schema = options.schema
        self.functions = listing.functions
        self.origins = outline.origins
        self.vespa_names = outline.vespa_names
        self.result_functions = outline.results
        self.explanation_functions = outline.explanations
        self.score_function = outline.score

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (
            self.listing,
            *dump_interface(self.interface),
            self.options,
            self.indexed_field,
            self.source,
        )

    @cached_property
    def deployment(self) -> Deployment:
        vector = self.listing.outline.query_vector
        if self.indexed_field is None or vector is None:
            return self.options
        return replace(self.options, nearest_neighbor=(self.indexed_field, self.function_nodes[vector]))

    def with_deployment(self, **changes: Any) -> Package:
        """The same model laid out otherwise. The keywords are those of `Deployment`."""
        return build_package(self.printed, self.interface, replace(self.deployment, **changes), self.source)

    def with_options(self, options: Deployment) -> Package:
        """The same, but the functions are printed again only if their text depends on what has changed."""
        if any(getattr(options, key) != getattr(self.options, key) for key in ("bindings", "declared", "field_names")):
            return self.with_deployment(**vars(options) | {"nearest_neighbor": self.deployment.nearest_neighbor})
        package = Package(self.listing, self.interface, options, self.indexed_field, self.source)
        package.printed, package.cost = self.printed, self.cost
        package.deployment = replace(options, nearest_neighbor=self.deployment.nearest_neighbor)
        return package

    def standing_alone(self) -> Package:
        """As the only model of an application of its own."""
        if self.options.inherits not in (None, "default"):
            raise ConversionError(
                f"a new application has no profile {self.options.inherits} to inherit; add to yours with --into"
            )
        alone = with_named_bindings(self.options.as_asked(), self.interface)
        package = self.with_options(alone) if self.options.is_added else self
        package.require_bindings()
        package.require_outside_sources()
        return package

    def require_outside_sources(self) -> None:
        for source in self.sources:
            if not source.name and (name := RankFeature.of(source.feature).called) in self.functions:
                raise ConversionError(
                    f"{name} is a function of the model's own profile, so it cannot give the model an input or pick "
                    "its hits; to use an earlier version's, give this one another --name, and pass --inherits"
                )

    def require_bindings(self) -> None:
        for part in (*self.accessors.values(), self.picker):
            if part and part.problem:
                raise ConversionError(part.problem)

    @cached_property
    def accessors(self) -> dict[str, Accessor]:
        """How each field that Vespa sees reaches the expressions."""
        return accessors_of(self.interface, self.options, self.vespa_names, set(self.listing.outline.offline_fields))

    @cached_property
    def picker(self) -> Picker | None:
        text = self.options.first_phase
        return (
            None if text is None else read_picker(text, types_of(self.accessors.values()) | dict(self.options.declared))
        )

    @property
    def sources(self) -> list[Source]:
        """All that the profile reads from Vespa."""
        return [source for part in (*self.accessors.values(), self.picker) if part for source in part.sources]

    @cached_property
    def phases(self) -> dict[str, dict[str, str]]:
        """The settings of each phase that the profile has, by "first", "second" and "global"."""
        options, picker = self.options, self.picker.expression if self.picker else None
        inherits_one = options.inherits and "first-phase.expression" in options.inherited
        if picker is None and options.ranks_in != "first" and self.indexed_source and not inherits_one:
            picker = f"closeness(field, {self.indexed_source.name})"
        return {} if options.stateless else phase_settings(options, self.score_function, picker)

    @cached_property
    def stored(self) -> dict[str, Stored]:
        return stored_fields(self.listing, self.interface, self.options, self.accessors, self.indexed_field)

    @property
    def features(self) -> dict[str, str]:
        """For each field that Vespa sees: its feature, such as attribute(x), or what it is bound to."""
        bindings = self.options.bindings
        return {name: bindings.get(name) or accessor.sources[0].feature for name, accessor in self.accessors.items()}

    @property
    def logged(self) -> list[Logged]:
        """Which match-feature holds which field or cell. Any profile that lists these logs the model's inputs."""
        return [] if self.options.stateless else logged_features(self.accessors, self.listing.outline.inputs)

    @property
    def features_to_log(self) -> list[str]:
        """Beside a later phase's relevance, the score tells the hits that were reranked from the others."""
        if not self.options.log_features:
            return []
        score = [self.score_function] if self.score_function and self.options.ranks_in != "first" else []
        return [*features_to_log(self.accessors, self.listing.outline.inputs), *score]

    @property
    def indexed_source(self) -> Source | None:
        if self.indexed_field is None:
            return None
        sources = self.accessors[self.indexed_field].sources
        if len(sources) != 1 or sources[0].is_query or not sources[0].is_fed or sources[0].cell is not None:
            raise ConversionError(f"{self.indexed_field!r} has a nearest-neighbour index; bind it to one attribute")
        return sources[0]

    @property
    def vector_source(self) -> Source | None:
        """The query input that the nearestNeighbor operator reads."""
        indexed, name = self.indexed_source, self.listing.outline.query_vector
        return Source(f"query({name})", indexed.type, name) if indexed and name else None

    @property
    def document_sources(self) -> list[Source]:
        sources = [] if self.options.stateless else sources_to_declare(self.sources)
        return [source for source in sources if not source.is_query]

    @property
    def query_sources(self) -> list[Source]:
        """The declared inputs of the rank profile, or of the stateless model."""
        sources = [s for s in sources_to_declare(self.sources) if s.is_query or self.options.stateless]
        return sources + ([self.vector_source] if self.vector_source else [])

    @property
    def field_declarations(self) -> dict[str, str]:
        """The text that declares each document field in a schema, by the field's name there."""
        indexed = self.indexed_source
        metric = f"distance-metric: {self.options.distance_metric}"
        texts = {source.name: source.declaration() for source in self.document_sources if source.type == "text"}
        attributes = {
            source.name: source.declaration(
                metric if indexed and source.name == indexed.name else "",
                source.name in texts and "string" in source.type,
            )
            for source in self.document_sources
            if source.type != "text"
        }
        return {source.name: attributes.get(source.name) or texts[source.name] for source in self.document_sources}

    @property
    def stores_bfloat16(self) -> bool:
        types = [tensor.type for tensor in self.listing.constants.values()] + [f.type for f in self.interface.fields]
        return any(stored.cell == "bfloat16" for stored in types)

    @cached_property
    def cost(self) -> Cost:
        from tf2rank.passes.cost import Cost  # loading a package needs no passes

        return Cost(self.printed, self.interface.fields)

    @cached_property
    def slow_forms(self) -> list[str]:
        from tf2rank.passes.slow_forms import slow_forms

        return slow_forms(self.cost)

    @cached_property
    def constants(self) -> dict[str, Node]:
        nodes: dict[str, Node] = {}
        for name, tensor in self.listing.constants.items():
            with originating_in(self.origins.get(name, "")):
                nodes[name] = Constant(tensor)
        return nodes

    @cached_property
    def function_nodes(self) -> dict[str, Node]:
        """Each function as parsed from its text. One that stands for a field is that field's `Input`."""
        from tf2rank.vespa.expression.parser import parse_expression

        return self._parsed(parse_expression)

    @property
    def outside_functions(self) -> list[str]:
        """The user's own, which only Vespa can compute."""
        return [name for name, node in self.function_nodes.items() if node is _NOT_COMPUTED]

    def _parsed(self, parse_expression: Callable[[str, Callable[[str], Node]], Node]) -> dict[str, Node]:
        fields = {field.name: field for field in self.interface.fields}
        known: dict[str, Node] = {f"constant({name})": node for name, node in self.constants.items()}
        for name, reference in self.listing.outline.inputs.items():
            known[reference] = Input(name, fields[name].type, fields[name].side)

        outside: dict[str, str] = {}  # the functions that cannot be computed here, each with the first cause
        unknown: list[str] = []

        def resolve(reference: str) -> Node:
            node = known.get(reference) or known.get(reference.removeprefix("rankingExpression(").removesuffix(")"))
            if node is None:
                unknown.append(reference)
                raise ExpressionError(f"{reference} is no function, constant or field of the model")
            return node

        for name, text in self.functions.items():
            if name not in known:
                try:
                    with originating_in(self.origins.get(name, "")):
                        node = parse_expression(text, resolve)
                    known[name] = as_memberships(node) if repr(ROUNDER) in text else node
                except ExpressionError as error:
                    cause = f"function {name} is damaged ({error}); convert the model again"
                    if not unknown:
                        raise PackageError(cause) from error
                    outside[name] = outside.get(RankFeature.of(unknown[-1]).called, cause)
                    unknown.clear()
        # A function of the user's may read what only Vespa has, as long as the model does not call it.
        outline = self.listing.outline
        groups = (outline.results, outline.checks, outline.precomputed, outline.explanations)
        for root in (outline.score, outline.query_vector, *(name for group in groups for name in group.values())):
            if root and root in outside:
                raise PackageError(outside[root])
        return {name: known.get(name) or _NOT_COMPUTED for name in self.functions}

    @cached_property
    def program(self) -> Program:
        """The model, parsed from the package's own text: what is verified is what is deployed."""
        return self._program_of(self.function_nodes)

    @cached_property
    def program_to_compile(self) -> Program:
        """The same for the compiled engine, which takes a forest as one node. That is much quicker to read."""
        from tf2rank.vespa.expression.parser.forests import may_be_forest, parse_with_forests

        if self.listing.outline.precomputed or not any(map(may_be_forest, self.functions.values())):
            return self.program
        return self._program_of(self._parsed(parse_with_forests))

    def _program_of(self, nodes: Mapping[str, Node]) -> Program:
        outline = self.listing.outline
        groups = (outline.results, outline.checks, outline.precomputed, outline.explanations)
        results, checks, precomputed, explanations = ({key: nodes[name] for key, name in g.items()} for g in groups)
        score = None if outline.score is None else nodes[outline.score]
        if any(not node.type.is_scalar for node in [*checks.values(), *([score] if score else [])]):
            raise PackageError("the score or a check is a tensor where a number is needed; convert the model again")
        for step in steps_below(output.step for output in self.interface.outputs):
            if step.op == "result":
                result = results.get(name := step.options["name"])
                if result is None or result.type.mapped or result.type.block_size != step.width:
                    raise PackageError(f"the result {name!r} does not have {step.width} cells; convert the model again")
        return Program(results, checks, precomputed, explanations, score, self.listing.limits)

    @cached_property
    def printed(self) -> Program:
        """The program that was printed, if it is at hand: for describing the package without parsing it."""
        return self.program


def _unpickled(
    listing: Listing,
    interface: dict[str, Any],
    files: dict[str, bytes],
    options: Deployment,
    indexed_field: str | None,
    source: Mapping[str, Any],
) -> Package:
    return Package(listing, load_interface(interface, files.__getitem__), options, indexed_field, source)
