"""The agreement test from end to end: rows → both sides → comparison → cause → report."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, overload

import numpy as np

from tf2rank.agreement import subject as subjects
from tf2rank.agreement import warnings
from tf2rank.agreement.calls import Call
from tf2rank.agreement.changes import changed_roles
from tf2rank.agreement.comparison import Comparison
from tf2rank.agreement.diagnosis import EDITED, first_difference, first_difference_in_package
from tf2rank.agreement.engines import Engine
from tf2rank.agreement.findings import FirstDifference, OutputAgreement
from tf2rank.agreement.gradients import GradientComparison
from tf2rank.agreement.hits import HitsReport, check_hits
from tf2rank.agreement.live import LiveTensorFlow
from tf2rank.agreement.recorded import RecordedRows, RecordedTensors, read_folder
from tf2rank.agreement.report import Report
from tf2rank.agreement.row_source import RowOptions, RowSource, is_in_memory, is_whole
from tf2rank.agreement.subject import Subject
from tf2rank.agreement.tensorflow_engine import Raises
from tf2rank.agreement.tensorflow_engine.library import load_op_libraries
from tf2rank.agreement.tolerance import Tolerance, precision_of
from tf2rank.encoding.batch import Batch
from tf2rank.errors import InputError
from tf2rank.model import FilePath, Model, Table, runner_of
from tf2rank.options import Options, as_path
from tf2rank.savedmodel.in_memory import described, on_disk
from tf2rank.vespa.package.edits import find_edits
from tf2rank.vespa.package.saving import save

_ROWS_IN_VESPA = 32  # its Java evaluator can take seconds for a row of a large model


@overload
def verify(saved_model: FilePath | Any, *, hits: FilePath, **keywords: Any) -> HitsReport: ...
@overload
def verify(saved_model: FilePath | Any, *, hits: None = None, **keywords: Any) -> Report: ...
def verify(
    saved_model: FilePath | Any,
    *,
    package: FilePath | Model | None = None,
    engine: str = "numpy",
    rows: int | None = None,
    seed: int = 0,
    inputs: FilePath | Sequence[FilePath] | Table | None = None,
    expected: FilePath | Mapping[str, Any] | None = None,
    hits: FilePath | None = None,
    query_id: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    gradients: bool = False,
    strict: bool = False,
    op_libraries: Sequence[FilePath] = (),
    cuts: Sequence[str] | None = None,
    progress: Callable[[int], None] | None = None,
    **conversion: Any,
) -> Report | HitsReport:
    """Run TensorFlow and a package on the same rows, and compare every cell. docs/verify.md has the details.

    The model is a SavedModel's path, a Keras model or a tf.Module, and the package a folder or a `Model`.
    Without `package`, the model is converted with the other keywords, which are those of `convert`. As `inputs` are
    the rows here, the tensors to cut the graph at are `cuts`. `progress` is told how many bytes of a file are read.
    With `hits`, a file of Vespa's responses, the scores that were served are compared instead; see docs/production.md.
    """
    _require_kinds(locals())
    if hits is not None and package is None:
        raise InputError("--hits checks what a deployed package has served; name that package with --package")
    if hits is not None and (
        gradients or engine != "numpy" or any(v is not None for v in (inputs, expected, rows, query_id))
    ):
        raise InputError(
            "with --hits, the rows and scores are Vespa's; leave out --inputs, --expected, --rows, --query-id, "
            "--engine and --gradients"
        )
    if inputs is None and expected is not None and not isinstance(expected, Mapping) and Path(expected).is_dir():
        inputs = expected
    if rows is None and engine == "vespa":
        rows = _ROWS_IN_VESPA
    data = RowOptions(inputs, query_id, rows, seed, progress)
    _require_fitting(data, expected, gradients)
    conversion["inputs"] = cuts
    with ExitStack() as stack:
        path = stack.enter_context(on_disk(saved_model))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tf2rank-")))
        label = None if package is None else "the Model in memory" if isinstance(package, Model) else str(package)
        edits: list[str] = []
        if package is None:
            subject = subjects.converted(path, Options.of(**conversion), scratch)
        elif isinstance(package, Model):
            subject = subjects.of_package(
                path, runner_of(package).package, scratch / "package", conversion, "the Model"
            )
            if engine == "vespa":
                save(subject.package, subject.folder)
        else:
            subject = subjects.opened(path, Path(package), conversion)
            edits += map(str, find_edits(package, subject.package))
        edits += changed_roles(subject.package, subject.fresh) if subject.fresh else ()
        stack.enter_context(np.errstate(all="ignore"))  # drawn rows may overflow
        dtypes = {output.name: output.dtype for output in subject.package.interface.outputs}
        stored = "bfloat16" if subject.options.bfloat16 and subject.package.stores_bfloat16 else None
        tolerances = {
            sink.name: Tolerance(stored or precision_of(subject.saved, sink.location, dtypes[sink.name]), rtol, atol)
            for sink in subject.endpoints.sinks
        }
        if op_libraries and expected is None:
            libraries = [op_libraries] if isinstance(op_libraries, str | Path) else op_libraries
            load_op_libraries([as_path(library, "each of op_libraries=") for library in libraries])
        if hits is not None:
            served = check_hits(described(saved_model), subject, hits, tolerances, strict, progress)
            return replace(served, package=str(label))
        comparison = Comparison(subject, Engine(engine, subject.package, subject.folder), tolerances)
        source = RowSource(subject, data, tolerances)
        if expected is None:
            live = stack.enter_context(closing(LiveTensorFlow(subject, comparison.engine.model)))
            outcome = _against_tensorflow(subject, comparison, source, gradients, live)
        else:
            outcome = _against_recorded(subject, comparison, source, expected)
    outputs, is_drawn = list(comparison.outputs.values()), inputs is None
    noticed = [
        *subject.saved.notes,
        *source.warnings,
        *outcome.warnings,
        *warnings.about_outputs(outputs, outcome.gradients),
    ]
    if is_drawn:
        noticed += warnings.about_undefined_rows(source.sampler.trial.undefined)
    if outcome.first_difference is None:
        noticed += warnings.about_changes(subject)
    return Report(
        model=described(saved_model),
        package=label,
        engine=engine,
        reference=outcome.reference,
        row_source=source.description,
        rows=comparison.rows_compared,
        differing_rows=comparison.rows_differing,
        refused=comparison.raised,
        outputs=outputs,
        gradients=outcome.gradients,
        ranking=comparison.rankings.finish() if comparison.rankings else None,
        worst_rows=comparison.worst,
        first_difference=outcome.first_difference,
        coverage=source.sampler.coverage() if is_drawn else {},
        edits=[*edits, *outcome.edits],
        warnings=noticed,
        strict=strict,
        stores_bfloat16=stored is not None,
        _rows_on_edges=source.sampler.rows_on_edges if is_drawn else None,
        _scores=comparison.scores,
        _package=subject.package,
    )


@dataclass(frozen=True)
class _Outcome:
    reference: str
    first_difference: FirstDifference | None
    gradients: list[OutputAgreement] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _require_kinds(given: Mapping[str, Any]) -> None:
    path: Any = str | os.PathLike
    kinds: dict[str, tuple[Any, str]] = {
        "package": (path | Model | None, "a package's folder or a Model"),
        "engine": (str, "'numpy', 'compiled' or 'vespa'"),
        "rows": (Integral | None, "a whole number"),
        "seed": (Integral, "a whole number"),
        "expected": (path | Mapping | None, "a path or a dict of arrays"),
        "hits": (path | None, "a path"),
        "query_id": (str | None, "a column's name"),
        "rtol": (Real | None, "a number"),
        "atol": (Real | None, "a number"),
        "op_libraries": (path | Iterable | None, "paths"),
    }
    for name, (kind, wanted) in kinds.items():
        if not isinstance(given[name], kind):
            raise InputError(f"{name}= takes {wanted}, not {given[name]!r:.60}")
    if given["progress"] is not None and not callable(given["progress"]):
        raise InputError(f"progress= takes a function, not {given['progress']!r:.60}")


def _require_fitting(data: RowOptions, expected: FilePath | Mapping[str, Any] | None, gradients: bool) -> None:
    if isinstance(data.inputs, list | tuple):
        are_paths = all(
            isinstance(one, os.PathLike) or (isinstance(one, str) and os.path.exists(one)) for one in data.inputs
        )
        if not (data.inputs and are_paths):
            raise InputError(
                "inputs are rows here: files, a table or a dict of arrays. Name tensors to cut at with cuts="
            )
    elif data.inputs is not None and not is_in_memory(data.inputs):
        as_path(data.inputs, "inputs=, unless it is a table or a dict of arrays,")
    if (data.rows is not None and data.rows < 1) or data.seed < 0:
        raise InputError(f"it takes 1 or more rows and a seed of 0 or more, not {data.rows} and {data.seed}")
    if data.query_id is not None and not data.is_file:
        raise InputError("--query-id names a column of a file; pass that file with --inputs")
    if expected is not None and data.inputs is None:
        raise InputError("recorded answers need the rows that they were recorded for; pass those with --inputs")
    if expected is not None and is_whole(expected) and data.is_file:
        raise InputError("with rows from a file, the recorded answers must be a file too; or pass the folder alone")
    if expected is not None and gradients:
        raise InputError("--gradients needs TensorFlow itself; leave out --expected")


def _against_tensorflow(
    subject: Subject, comparison: Comparison, rows: RowSource, gradients: bool, live: LiveTensorFlow
) -> _Outcome:
    slopes = None
    if gradients:
        if comparison.ranked is None:
            raise InputError("--gradients needs a number to differentiate, and the outputs are labels; leave it out")
        tolerance = comparison.tolerances[comparison.ranked.output]
        slopes = GradientComparison(subject, comparison.ranked, live, tolerance)

    def compare_slopes(call: Call, batch: Batch) -> None:
        if slopes and not rows.is_directing:  # directed rows lie on kinks and ties, where there is no one gradient
            slopes.add(call, batch)

    comparison.run(rows.calls(), live, compare_slopes)
    if not (comparison.failing or comparison.refused_by_one):
        comparison.run(rows.directed_calls(comparison.rows_given), live)
    noticed, cause = list(warnings.about_hidden_nans(live.hidden_nans)), None
    if (call := comparison.failing) is not None:
        try:
            expected = live.answers(call, comparison.engine.encoder.read(call.inputs))
            cause = first_difference(subject, call, comparison.engine.name, comparison.tolerances, expected)
        except Raises as error:  # some models cannot run a batch in which every list is empty
            unknown = f"Inner tensors cannot be compared, as TensorFlow refuses the row by itself: {error}"
            cause = first_difference_in_package(subject, call) or FirstDifference("unknown", unknown)
    elif (call := comparison.refused_by_one) is not None:
        cause = first_difference_in_package(subject, call)
    found = list(slopes.found.values()) if slopes else []
    return _Outcome(f"TensorFlow {live.runner.version}", cause, found, warnings=noticed)


def _against_recorded(
    subject: Subject, comparison: Comparison, rows: RowSource, expected: FilePath | Mapping[str, Any]
) -> _Outcome:
    interface = subject.package.interface
    recorded: RecordedTensors | RecordedRows
    if isinstance(expected, Mapping):
        recorded, reference = RecordedTensors(expected, interface), "recorded answers"
    else:
        path, reference = Path(expected), f"the answers recorded in {expected}"
        recorded = (
            RecordedTensors(read_folder(path, "expected"), interface)
            if path.is_dir()
            else RecordedRows(path, interface)
        )
    comparison.run(rows.calls(), recorded)
    recorded.finish(comparison.rows_given)
    if (call := comparison.failing) is not None:
        return _Outcome(reference, first_difference(subject, call, comparison.engine.name, comparison.tolerances, None))
    if (call := comparison.refused_by_one) is not None:
        return _Outcome(reference, first_difference_in_package(subject, call))

    # No answers are recorded for directed rows, so there the new conversion stands in for TensorFlow.
    if (divergent := rows.divergent(may_scale=False)) and divergent.example:
        return _Outcome(reference, FirstDifference("package", EDITED), edits=[divergent.example])
    return _Outcome(reference, None)
