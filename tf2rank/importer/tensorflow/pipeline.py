"""Importing a model: choose its endpoints, find out where its rows run, and assemble the Program."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

from tf2rank.encoding.interface import Feature, Interface
from tf2rank.errors import ConversionError, Error
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.memo import one_import
from tf2rank.hir.refusal import Unconvertible
from tf2rank.hir.values import Computed, Failed
from tf2rank.importer.request import Request
from tf2rank.importer.tensorflow import ops
from tf2rank.importer.tensorflow.assumptions import Assumptions, record_key
from tf2rank.importer.tensorflow.attempt import Attempt, assemble_all, attempt_import
from tf2rank.importer.tensorflow.context import Context
from tf2rank.importer.tensorflow.endpoints import Endpoints, possible_endpoints
from tf2rank.importer.tensorflow.feeding import columns_name
from tf2rank.importer.tensorflow.readings import competing_readings
from tf2rank.importer.tensorflow.rows import RowAxes, guesses, with_one_query
from tf2rank.importer.tensorflow.validation import BugWarning, blaming_the_right_party, with_true_causes
from tf2rank.ir.nodes import Reduce, Side
from tf2rank.ir.program import Program
from tf2rank.ir.trees import written_out
from tf2rank.ir.walk import postorder
from tf2rank.savedmodel import SavedModel


@dataclass(frozen=True)
class Imported:
    sealed: Program  # with each forest as one node, as the passes take them
    interface: Interface
    endpoints: Endpoints

    # A Program whose outputs are all inner tensors that can be, in the order of evaluation, each named PATH:INDEX.
    inner_tensors: Callable[[], tuple[Program, Interface]]

    # Also those that no output reads, which TensorFlow may still require of a record.
    all_features: tuple[Feature, ...] = ()

    @cached_property
    def program(self) -> Program:
        return _unsealed(self.sealed)


def _unsealed(program: Program) -> Program:
    return program.with_roots(written_out(program.roots()))


def import_model(saved: SavedModel, request: Request, has_one_query: bool = False) -> Imported:
    tried = []
    for endpoints in possible_endpoints(saved, request):
        tried.append((endpoints, _import(saved, request, endpoints, has_one_query)))
        if not tried[-1][1].problems:
            break
    is_too_deep = any(source.is_too_deep for source in endpoints.sources)
    endpoints, attempt = tried[-1] if is_too_deep else max(tried, key=lambda pair: _progress(pair[1]))
    context = attempt.context
    if attempt.problems or attempt.result is None:
        raise Unconvertible(str(saved.folder), with_true_causes(attempt.problems, context))
    _require_known_query(request, context)
    program, interface = attempt.result
    return Imported(program, interface, endpoints, partial(_inner_tensors, attempt), _one_for_each_key(context))


def _import(saved: SavedModel, request: Request, endpoints: Endpoints, has_one_query: bool) -> Attempt:
    def run(row_axes: RowAxes, assumed: Assumptions) -> Attempt:
        context = Context(saved, frozenset(request.query), ops.load, assumed, request.max_list_length)
        with blaming_the_right_party(context), one_import():
            return attempt_import(context, endpoints, row_axes)

    def under(assumed: Assumptions) -> tuple[RowAxes, Attempt]:
        tried = [with_one_query(endpoints, request.query)] if has_one_query else guesses(endpoints, request.query)
        return _first_that_holds(tried, partial(run, assumed=assumed))

    row_axes, attempt = under(Assumptions())
    for other_axes, other in map(under, _other_readings(attempt, endpoints)):
        if not other.problems or _progress(other) > _progress(attempt):
            row_axes, attempt = other_axes, other
        if not attempt.problems:
            break
    if not attempt.problems and (revised := _revised(attempt)):
        attempt = run(row_axes, revised)
    return attempt


def _progress(attempt: Attempt) -> tuple[bool, int]:
    """Of two readings that both fail, the one that gets further has the truer cause."""
    if not attempt.problems:
        return True, 0
    return False, sum(not isinstance(outputs[0], Failed) for _, _, outputs in attempt.context.trace if outputs)


def _other_readings(attempt: Attempt, endpoints: Endpoints) -> Iterator[Assumptions]:
    """The ways in which the graph's use of the inputs suggests reading them."""
    context, suggested = attempt.context, attempt.context.suggested
    vectors = {}
    for source in endpoints.sources:
        width = (source.shape or (None,))[-1]
        is_likely = attempt.problems or source.name in suggested.sparse_vectors or (width and source.dtype in FLOATS)
        if is_likely and context.inputs[source.name].gapless and columns_name(source) not in context.inputs:
            vectors[source.name] = width or suggested.sparse_vectors.get(source.name)
    assumed = replace(suggested if attempt.problems or suggested.list_size else Assumptions(), sparse_vectors=vectors)
    if assumed != Assumptions():
        yield assumed
    if assumed.framed:
        yield replace(assumed, are_frames_complete=True)


def _revised(attempt: Attempt) -> Assumptions | None:
    """What shows only once the whole graph is walked, if any of it would have changed the import."""
    assert attempt.result is not None
    context = attempt.context
    readings = competing_readings(context.features.values(), attempt.result[1].features)
    shared_ops = context.grappler.wrongly_opened(context.ops, attempt.values.values())
    return replace(context.assumed, readings=readings, shared_ops=shared_ops) if readings or shared_ops else None


def _one_for_each_key(context: Context) -> tuple[Feature, ...]:
    first: dict[object, Feature] = {}
    for feature in context.features.values():
        first.setdefault(record_key(feature) if feature.source else feature.name, feature)
    return tuple(first.values())


def _first_that_holds(tried: Iterable[RowAxes], run: Callable[[RowAxes], Attempt]) -> tuple[RowAxes, Attempt]:
    """Or else the last. A bug under a bold guess need not stop a model that converts under a plain one."""
    bugs: list[Exception] = []
    attempt = None
    for row_axes in tried:
        try:
            attempt = run(row_axes)
        except (Error, MemoryError):
            raise
        except Exception as bug:
            attempt = None
            bugs.append(bug)
        if attempt and not attempt.problems and _bears_out(row_axes, attempt):
            break
    if attempt is None or (bugs and attempt.problems):
        raise bugs[-1]
    for passed in bugs:
        warnings.warn(f"tf2rank got past a bug of its own; please report it: {passed!r}", BugWarning, stacklevel=1)
    return row_axes, attempt


def _bears_out(row_axes: RowAxes, attempt: Attempt) -> bool:
    """Whether the model really gives a score for each index of the axis that was guessed to hold rows."""
    assert attempt.result is not None
    program, interface = attempt.result
    parts = {part.name for by_axis in row_axes.by_input.values() for part in by_axis.values()}
    scores = [output for output in interface.outputs if parts <= {part for axis in output.shape for part in axis}]
    if not row_axes.is_doubtful:
        return "list" not in parts or bool(scores)
    has_vectors = any(feature.shape for feature in interface.features if feature.side == Side.DOCUMENT)
    combines = has_vectors or any(isinstance(node, Reduce) for node in postorder(program.results.values()))
    return combines and any(output.step.width == 1 for output in scores)


def _require_known_query(request: Request, context: Context) -> None:
    names = [*context.inputs, *context.features]
    if unknown := [name for name in request.query if name not in names]:
        choices = ", ".join(map(repr, dict.fromkeys(names)))
        raise ConversionError(f"--query names {unknown[0]!r}, which is no input or feature. There are: {choices}.")


def _inner_tensors(attempt: Attempt) -> tuple[Program, Interface]:
    values = {
        f"{path}:{index}": value
        for path, _, outputs in attempt.context.trace
        for index, value in enumerate(outputs)
        if isinstance(value, Computed) and value.node.side != Side.CONSTANT
    }
    with one_import(attempt.memos):
        program, interface = assemble_all(attempt.context, values)
    return _unsealed(program), interface
