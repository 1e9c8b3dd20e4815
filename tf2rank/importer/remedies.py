"""What to try when a model does not convert as asked. A remedy is named only after it has been seen to work."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tf2rank.errors import Error
from tf2rank.hir.refusal import Problem, Unconvertible
from tf2rank.importer.request import Request
from tf2rank.importer.tensorflow import pipeline
from tf2rank.importer.tensorflow.endpoints import Source, find_endpoints
from tf2rank.savedmodel import SavedModel

_MOST_TRIED = 4  # inputs, as each costs an import

# With one row these would convert, but they show that the model expects several.
_OVER_ROWS = frozenset(
    {"All", "Any", "ArgMax", "ArgMin", "Cumsum", "Max", "Mean", "Min", "Prod", "Sum", "TopKV2", "Softmax"}
    | {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}
    | {f"stablehlo.{name}" for name in ("reduce", "mean", "softmax", "sort", "reduce_window", "dot_general")}
)


def import_model(saved: SavedModel, request: Request) -> pipeline.Imported:
    try:
        return pipeline.import_model(saved, request)
    except Unconvertible as error:
        refusal = error
    sources = [source for source in find_endpoints(saved, request).sources if source.value is None]
    batched = [source for source in sources if _has_open_batch(source) and source.name not in request.shapes]
    if len(batched) > 1 and _OVER_ROWS.isdisjoint(problem.op for problem in refusal.problems):
        if in_query := [source for source in batched if source.name in request.query]:
            with suppress(Unconvertible):
                return pipeline.import_model(saved, _with_one_row(request, in_query))
        elif any(problem.op in ("Tile", "BroadcastTo") for problem in refusal.problems):
            tried = batched[:_MOST_TRIED]
            if names := [repr(one.name) for one in tried if not _left(saved, _with_one_row(request, [one]), refusal)]:
                remedy = f"If {' or '.join(names)} is sent with one row for all candidates, name it with --query."
                raise _with_remedy(refusal, refusal.problems, remedy)
    lists = [source for source in sources if not source.composite and (source.shape or ()).count(None) == 1]
    if (of_query := [source for source in lists if source.name in request.query]) and len(of_query) < len(lists):
        with suppress(Unconvertible):
            return pipeline.import_model(saved, request, has_one_query=True)
    for constants in _constants_to_try([source for source in sources if _is_setting(source)][:_MOST_TRIED]):
        left = _left(saved, replace(request, constants={**request.constants, **constants}), refusal)
        if cured := [problem for problem in refusal.problems if problem.node not in left]:
            options = " ".join(f"--constant {name}={_as_option(value)}" for name, value in constants.items())
            raise _with_remedy(refusal, cured, f"Or fix what it depends on when converting: {options}.")
    if wide := [source for source in sources if not source.composite and (source.shape or ()).count(None) > 1]:
        options = " ".join(f"--shape '{source.name}={_with_sizes(source)}'" for source in wide)
        if not any("--shape '" in problem.reason for problem in refusal.problems):
            raise _with_remedy(refusal, refusal.problems[-1:], f"To give the open axes a size, pass {options}.")
    raise refusal


def _with_sizes(source: Source) -> str:
    shape = source.shape or ()
    return ",".join("None" if axis == shape.index(None) else str(size or "SIZE") for axis, size in enumerate(shape))


def _left(saved: SavedModel, request: Request, refusal: Unconvertible) -> set[str]:
    """The nodes that are still refused."""
    try:
        pipeline.import_model(saved, request)
    except Error as error:
        return {problem.node for problem in (error if isinstance(error, Unconvertible) else refusal).problems}
    return set()


def _with_remedy(refusal: Unconvertible, cured: Sequence[Problem], remedy: str) -> Unconvertible:
    problems = [one._replace(reason=f"{one.reason} {remedy}") if one in cured else one for one in refusal.problems]
    return Unconvertible(refusal.model, problems)


def _has_open_batch(source: Source) -> bool:
    return not source.composite and source.shape is not None and source.shape[:1] == (None,)


def _with_one_row(request: Request, sources: Sequence[Source]) -> Request:
    shapes = {source.name: (1, *(source.shape or ())[1:]) for source in sources}
    return replace(request, shapes={**request.shapes, **shapes})


def _is_setting(source: Source) -> bool:
    """One value for the whole call."""
    if source.shape is None:
        return source.dtype == "bool" and not source.composite
    return source.shape in ((), (1,)) and source.dtype != "string"


def _constants_to_try(settings: Sequence[Source]) -> Iterator[dict[str, Any]]:
    """All together, as a flag and a rate of dropout may both be needed; but first each alone."""
    usual = {source.name: _likely_values(source.dtype) for source in settings}
    for name, values in usual.items():
        yield from ({name: value} for value in values)
    if len(usual) > 1:
        yield {name: values[0] for name, values in usual.items()}


def _likely_values(dtype: str) -> Sequence[Any]:
    return (False, True) if dtype == "bool" else (1.0, 0.0) if "float" in dtype else (2,)


def _as_option(value: Any) -> str:
    return "N" if type(value) is int else str(value).lower()
