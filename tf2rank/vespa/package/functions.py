"""A Program as named functions and constants: the only form in which a package keeps the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tf2rank.encoding.interface import Interface
from tf2rank.errors import ConversionError
from tf2rank.ir.nodes import Constant, Generate, Input, Node, Number, Side, Slice, WithLambda
from tf2rank.ir.program import Limit, Program
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.trees import gathered
from tf2rank.ir.walk import inputs_of, postorder
from tf2rank.vespa.expression.forests import is_exact_in_float, is_sum_of_trees, printable, with_set_tests
from tf2rank.vespa.expression.names import (
    BUILT_IN,
    Namer,
    constant_stem,
    field_names,
    function_stem,
    layer_of,
    numbered,
    word,
)
from tf2rank.vespa.expression.nesting import shallow_walk
from tf2rank.vespa.expression.outlining import chain_length, choose_functions
from tf2rank.vespa.expression.printer import Printer, fits_in_text
from tf2rank.vespa.expression.stateless import StatelessPrinter
from tf2rank.vespa.package.accessors import accessors_of
from tf2rank.vespa.package.deployment import Deployment
from tf2rank.vespa.package.depth import LongLoop, long_loop
from tf2rank.vespa.package.fields import DEFAULT_CONSTANT, Accessor, is_float_scalar

COMFORTABLE_CHAIN, LONG_CHAIN, MAX_CHAIN = 100, 200, 255


class TooDeep(ConversionError):
    """The model needs a longer chain of functions than Vespa allows."""

    def __init__(self, depth: int, limit: int = MAX_CHAIN, loop: LongLoop | None = None) -> None:
        super().__init__(depth, limit, loop)
        self.loop = loop
        self.depth = depth
        self.limit = limit

    def __str__(self) -> str:
        cause = f"the model needs a chain of {self.depth} functions, and Vespa allows {self.limit}"
        if self.loop is None:
            return f"{cause}; use shorter sequences or fewer layers"
        return (
            f"loop {self.loop.path!r} takes {self.loop.steps} steps, so {cause}. "
            f"Sequences of up to {self.loop.steps_that_fit} steps would fit: export the model for that length."
        )


@dataclass
class Outline:
    """What each function is for. All of it is JSON, and is kept in the manifest."""

    results: dict[str, str] = field(default_factory=dict)  # as in a Program, with function names for nodes
    checks: dict[str, str] = field(default_factory=dict)
    precomputed: dict[str, str] = field(default_factory=dict)
    explanations: dict[str, str] = field(default_factory=dict)
    score: str | None = None
    query_vector: str | None = None  # for the nearest-neighbour index

    vespa_names: dict[str, str] = field(default_factory=dict)  # of each field
    inputs: dict[str, str] = field(default_factory=dict)  # the feature or function that gives each field
    origins: dict[str, str] = field(default_factory=dict)  # the TensorFlow node of each function and constant

    offline_fields: list[str] = field(default_factory=list)  # what only precomputed values need
    offline: list[str] = field(default_factory=list)  # functions and constants, likewise
    fast_forest: bool = False
    chain: int = 0


@dataclass
class Listing:
    outline: Outline
    functions: dict[str, str]  # each after those that it calls
    constants: dict[str, Tensor]
    limits: dict[str, Limit] = field(default_factory=dict)  # as in a Program
    nesting: int = 0  # how deeply Vespa's Java code recurses on them; known only of a new listing


def list_functions(program: Program, interface: Interface, deployment: Deployment) -> Listing:
    vector = [deployment.nearest_neighbor[1]] if deployment.nearest_neighbor else []

    def listed(roots: list[Node]) -> Listing:
        count = len(roots) - len(vector)
        return _Lister(program.with_roots(roots[:count]), roots[count:], deployment).run(interface)

    roots = printable([*program.roots(), *vector])
    if not deployment.stateless:  # Java has an evaluator of its own for trees with `in`
        roots = with_set_tests(roots)
    try:
        return listed(roots)
    except TooDeep as error:
        if error.loop is None:
            raise
    from tf2rank.vespa.expression.rematerialisation import shortened

    order = postorder(roots)
    return listed(gathered(shortened(roots, order, choose_functions(roots, order, sparing=True))))


class _Lister:
    def __init__(self, program: Program, vector: list[Node], deployment: Deployment) -> None:
        self.program, self.vector, self.deployment = program, vector, deployment
        self.order = postorder([*program.roots(), *vector])
        self.score = [] if program.score is None else [program.score]
        self.ranked = [*self.score, *program.results.values(), *program.explanations.values()]
        self.offline: set[Node] = set()
        if program.precomputed or program.checks or vector:
            # A check that reads a field which ranking does not need stays out of Vespa, as that field does.
            in_vespa = inputs_of(self.ranked).keys()
            checks = [check for check in program.checks.values() if inputs_of([check]).keys() <= in_vespa]
            self.offline = set(self.order).difference(postorder([*self.ranked, *checks]))
        self.listing = Listing(Outline(), {}, {}, dict(program.limits))
        self.outline = self.listing.outline
        self.namer = Namer(BUILT_IN)
        self.names: dict[Node, str] = {}  # of the nodes that are functions
        self.references: dict[Node, str] = {}  # how the text refers to functions, constants and inputs
        self.aliases: dict[str, Node] = {}  # functions that only pass on a value that has another name, or needs none

    def run(self, interface: Interface) -> Listing:
        order = self.order
        inputs = [node for node in order if isinstance(node, Input)]
        dimensions = _dimension_names(order)
        accessors = self._accessors(interface, inputs, dimensions)
        self._name_roots()
        adapted_inputs = self._list_fields(accessors, inputs)
        cuts = self._cut(adapted_inputs)
        self._list_constants()
        unnamed = [node for node in order if node in cuts and node not in self.names]
        stems = numbered([self._stem(node) for node in unnamed], "step", last_is_bare=True)
        for node, stem in zip(unnamed, stems, strict=True):
            self._name(node, self._new_name(stem))
        self.listing.nesting, swapped = shallow_walk(self.ranked, self.order, cuts)
        printer = self._printer(dimensions, swapped)
        for node in order:
            if node in cuts:
                self._add(self.names[node], printer.function_body(node, printer.definition(node)), node)
        for name, node in self.aliases.items():
            self._add(name, printer.function_body(node, printer.reference(node)), node)
        floats = {name for name, accessor in accessors.items() if is_float_scalar(accessor.field)}
        self.outline.fast_forest = is_exact_in_float(self.order, floats)
        return self.listing

    def _printer(self, dimensions: set[str], swapped: frozenset[Node]) -> Printer:
        if not self.deployment.stateless:
            return Printer(self.references, dimensions, swapped)
        taken = {*dimensions, *self.outline.vespa_names.values()}
        return StatelessPrinter(self.references, taken, set(self.ranked), swapped)

    def _accessors(self, interface: Interface, inputs: Sequence[Input], dimensions: set[str]) -> dict[str, Accessor]:
        fields = {field.name: field for field in interface.fields}
        for node in inputs:
            if node.name not in fields or fields[node.name].type != node.type:
                raise ConversionError(f"the program reads {node.name!r} as {node.type}, but there is no such field")
        # A stateless model's inputs are bare names, in the same space as dimensions and built-in functions.
        taken = {*BUILT_IN, *dimensions} if self.deployment.stateless else set()
        outline = self.outline
        outline.vespa_names = field_names(fields, taken)
        outline.vespa_names |= {name: new for name, new in self.deployment.field_names.items() if name in fields}
        if self.deployment.stateless:
            self.namer = Namer([*BUILT_IN, *outline.vespa_names.values()])
        offline = {node.name for node in inputs if node in self.offline}
        offline.difference_update(node.name for node in inputs if node not in self.offline)
        if self.deployment.nearest_neighbor:
            offline.discard(self.deployment.nearest_neighbor[0])
        outline.offline_fields = [name for name in fields if name in offline]
        return accessors_of(interface, self.deployment, outline.vespa_names, offline)

    def _new_name(self, stem: str) -> str:
        name = f"{self.deployment.name}_{stem}"
        return self.namer.unique(name.lower() if self.deployment.stateless else name)  # as the API reads its path

    def _stem(self, node: Node) -> str:
        """One cell of an input, as a tree reads it, is named after the input and the position."""
        if isinstance(node, Slice) and isinstance(source := node.operands[0], Input):
            numbers = [str(int(position.value)) for position in node.operands if isinstance(position, Number)]
            if len(numbers) == len(node.address):
                return "_".join([word(self.outline.vespa_names[source.name]), *numbers])
        if node.side == Side.QUERY and not layer_of(node.origin):
            return f"query_{function_stem(node.origin)}"
        return "forest" if is_sum_of_trees(node) else function_stem(node.origin)

    def _call(self, function: str) -> str:
        return f"rankingExpression({function})" if self.deployment.stateless else function

    def _name(self, node: Node, name: str) -> None:
        self.names[node] = name
        self.references[node] = self._call(name)

    def _name_root(self, node: Node, stem: str) -> str:
        name = self._new_name(stem)
        if node.operands and node not in self.names:
            self._name(node, name)
        else:
            self.aliases[name] = node
        return name

    def _name_roots(self) -> None:
        program, outline = self.program, self.outline
        outline.results = {key: self._name_root(node, word(key) or "output") for key, node in program.results.items()}
        if program.score is not None:
            same = [outline.results[key] for key, node in program.results.items() if node is program.score]
            outline.score = same[0] if same else self._name_root(program.score, "score")
        for key, node in program.explanations.items():
            outline.explanations[key] = self._name_root(node, f"contribution_{word(key) or 'input'}")
        outline.checks = {message: self._name_root(node, "check") for message, node in program.checks.items()}
        for key, node in program.precomputed.items():
            outline.precomputed[key] = self._name_root(node, f"precomputed_{word(key) or 'value'}")
        outline.query_vector = next((self._name_root(node, "query_vector") for node in self.vector), None)

    def _list_fields(self, accessors: Mapping[str, Accessor], inputs: Sequence[Input]) -> set[Node]:
        """Returns the inputs that have a function of their own."""
        outline, read = self.outline, {node.name for node in inputs}
        for key, vespa_name in outline.vespa_names.items():
            accessor = accessors.get(key)
            if key not in read:
                continue
            if accessor is None:
                outline.inputs[key] = f"input({vespa_name})"
            elif accessor.is_bare and key not in self.deployment.bindings:
                outline.inputs[key] = accessor.expression
            else:
                name = outline.inputs[key] = self._new_name(word(vespa_name))
                text = accessor.expression
                if accessor.default is not None:
                    constant = self._new_name(f"{word(vespa_name)}_default")
                    self.listing.constants[constant] = accessor.default
                    text = text.replace(DEFAULT_CONSTANT, f"constant({constant})")
                self.listing.functions[name] = text
        adapted_inputs: set[Node] = {node for node in inputs if outline.inputs[node.name] in self.listing.functions}
        for node in inputs:
            self.references[node] = (
                self._call(outline.inputs[node.name]) if node in adapted_inputs else outline.inputs[node.name]
            )
        return adapted_inputs

    def _cut(self, adapted_inputs: set[Node]) -> set[Node]:
        roots = [*self.program.roots(), *self.vector]
        for sparing in (False, True):
            cuts = choose_functions(roots, self.order, sparing)
            if self.deployment.stateless:  # there is no way to tell Deploy that a function has mapped dimensions
                cuts = {node for node in cuts if not node.type.mapped or node in self.names}
            self.outline.chain = chain_length(self.order, cuts | adapted_inputs, self.ranked) + bool(self.aliases)
            if self.outline.chain <= COMFORTABLE_CHAIN:
                break
        if self.outline.chain > MAX_CHAIN:
            loop = long_loop(self.order, cuts | adapted_inputs, self.ranked, MAX_CHAIN - bool(self.aliases))
            raise TooDeep(self.outline.chain, MAX_CHAIN, loop)
        return cuts

    def _list_constants(self) -> None:
        order = self.order
        sliced = {node.operands[0] for node in order if isinstance(node, Slice)}
        per_cell = {operand for node in order if node.free for operand in node.operands}
        constants = [node for node in order if isinstance(node, Constant)]
        filed = [node for node in constants if node in sliced or node in per_cell or not fits_in_text(node.tensor)]
        stems = numbered([constant_stem(node.origin) for node in filed], "part", last_is_bare=False)
        for node, stem in zip(filed, stems, strict=True):
            name = self._new_name(stem)
            self.listing.constants[name] = node.tensor
            self.references[node] = f"constant({name})"
            self._note(name, node, node in self.offline)

    def _add(self, name: str, text: str, node: Node) -> None:
        self.listing.functions[name] = text
        is_offline_alias = name in self.aliases and name in (
            self.outline.query_vector,
            *self.outline.precomputed.values(),
        )
        self._note(name, node, node in self.offline or is_offline_alias)

    def _note(self, name: str, node: Node, is_offline: bool) -> None:
        if node.origin:
            self.outline.origins[name] = str(node.origin)
        if is_offline:
            self.outline.offline.append(name)


def _dimension_names(order: Sequence[Node]) -> set[str]:
    names: set[str] = set()
    for node in order:
        if node.type.dimensions:
            names.update(node.type.names)
        if isinstance(node, WithLambda):
            names.update(
                name for part in postorder([node.body]) if isinstance(part, Generate) for name in part.type.names
            )
    return names
