"""The agreement test from end to end: rows → both sides → comparison → cause → report."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tf2rank.agreement import subject as subjects
from tf2rank.agreement.calls import Call
from tf2rank.agreement.comparison import Comparison
from tf2rank.agreement.diagnosis import changed_constants, first_difference
from tf2rank.agreement.engines import Engine
from tf2rank.agreement.findings import FirstDifference, OutputAgreement
from tf2rank.agreement.gradients import GradientComparison
from tf2rank.agreement.layout import Layout
from tf2rank.agreement.live import LiveTensorFlow
from tf2rank.agreement.recorded import RecordedRows, RecordedTensors, read_folder
from tf2rank.agreement.report import Report
from tf2rank.agreement.sampling import sample_rows
from tf2rank.agreement.subject import Subject
from tf2rank.agreement.tensorflow_engine.library import load_op_libraries
from tf2rank.agreement.tolerance import Tolerance, precision_of
from tf2rank.datafiles import read_rows
from tf2rank.errors import InputError
from tf2rank.model import FilePath
from tf2rank.options import Options

_ROWS, _ROWS_IN_VESPA = 256, 32  # Vespa's Java evaluator can take seconds for a row of a large model


def verify(
    saved_model: FilePath,
    *,
    package: FilePath | None = None,
    engine: str = "numpy",
    rows: int | None = None,
    seed: int = 0,
    inputs: FilePath | Mapping[str, Any] | None = None,
    expected: FilePath | Mapping[str, Any] | None = None,
    query_id: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    gradients: bool = False,
    strict: bool = False,
    op_libraries: Sequence[FilePath] = (),
    cuts: Sequence[str] | None = None,
    progress: Callable[[int], None] | None = None,
    **conversion: Any,
) -> Report:
    """Run TensorFlow and a package on the same rows, and compare every cell. docs/verify.md has the details.

    Without `package`, the model is converted with the other keywords, which are those of `convert`. As `inputs` are
    the rows here, the tensors to cut the graph at are `cuts`. `progress` is told how many bytes of a file are read.
    """
    if inputs is None and expected is not None and not isinstance(expected, Mapping) and Path(expected).is_dir():
        inputs = expected
    if rows is None:
        rows = _ROWS_IN_VESPA if engine == "vespa" else _ROWS
    data = _Data(inputs, query_id, rows, seed, progress)
    _require_fitting(data, expected, gradients)
    conversion["inputs"] = cuts
    with ExitStack() as stack:
        if package is None:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tf2rank-")))
            subject = subjects.converted(Path(saved_model), Options.of(**conversion), scratch)
        else:
            subject = subjects.opened(Path(saved_model), Path(package), conversion)
        dtypes = {output.name: output.dtype for output in subject.package.interface.outputs}
        tolerances = {
            sink.name: Tolerance(precision_of(subject.saved, sink.location, dtypes[sink.name]), rtol, atol)
            for sink in subject.endpoints.sinks
        }
        comparison = Comparison(subject, Engine(engine, subject.package, subject.folder), tolerances)
        if expected is None:
            if op_libraries:
                load_op_libraries([op_libraries] if isinstance(op_libraries, str | Path) else op_libraries)
            live = stack.enter_context(closing(LiveTensorFlow(subject, comparison.engine.model)))
            outcome = _against_tensorflow(subject, comparison, data, gradients, live)
        else:
            outcome = _against_recorded(subject, comparison, data, expected)
    return Report(
        model=str(saved_model),
        package=None if package is None else str(package),
        engine=engine,
        reference=outcome.reference,
        row_source=data.description,
        rows=comparison.rows_compared,
        differing_rows=comparison.rows_differing,
        refused=comparison.raised,
        outputs=list(comparison.outputs.values()),
        gradients=outcome.gradients,
        ranking=comparison.rankings.finish() if comparison.rankings else None,
        worst_rows=comparison.worst,
        first_difference=outcome.first_difference,
        warnings=_warnings(subject, comparison, outcome),
        strict=strict,
        _scores=comparison.scores,
        _package=subject.package,
    )


@dataclass(frozen=True)
class _Data:
    inputs: FilePath | Mapping[str, Any] | None
    query_id: str | None
    rows: int
    seed: int
    progress: Callable[[int], None] | None

    @property
    def is_file(self) -> bool:
        return self.inputs is not None and not _is_whole(self.inputs)

    @property
    def description(self) -> str:
        if self.inputs is None:
            return f"{self.rows:,} drawn from the model with seed {self.seed}"
        return "given as arrays" if isinstance(self.inputs, Mapping) else f"from {self.inputs}"

    def calls(self, subject: Subject) -> Iterator[Call]:
        interface, imported = subject.package.interface, subject.imported
        layout = Layout(interface, subject.endpoints.sources, imported.all_features if imported else ())
        if self.inputs is None:
            # The import still has the normalisation constants that the package has folded into its weights.
            fits = imported and repr(imported.interface.features) == repr(interface.features)
            model = imported if imported and fits else subject.package
            chunks = sample_rows(model.program, model.interface, layout, self.rows, self.seed)
        elif isinstance(self.inputs, Mapping):
            return layout.of_arrays(self.inputs)
        elif self.is_file:
            chunks = read_rows(Path(self.inputs), interface, query_id=self.query_id, progress=self.progress)
        else:
            return layout.of_arrays(read_folder(Path(self.inputs), "inputs"))
        return (call for chunk in chunks for call in layout.of_chunk(chunk))


@dataclass(frozen=True)
class _Outcome:
    reference: str
    first_difference: FirstDifference | None
    gradients: list[OutputAgreement]
    hidden_nans: int = 0


def _is_whole(source: FilePath | Mapping[str, Any]) -> bool:
    """Whether it holds the tensors of one call, as opposed to rows."""
    return isinstance(source, Mapping) or Path(source).is_dir()


def _require_fitting(data: _Data, expected: FilePath | Mapping[str, Any] | None, gradients: bool) -> None:
    if isinstance(data.inputs, list | tuple):
        raise InputError("inputs are rows here, as a file or a dict of arrays; name tensors to cut at with cuts=")
    if data.rows < 1 or data.seed < 0:
        raise InputError(f"it takes 1 or more rows and a seed of 0 or more, not {data.rows} and {data.seed}")
    if data.query_id is not None and not data.is_file:
        raise InputError("--query-id names a column of a file; pass that file with --inputs")
    if expected is not None and data.inputs is None:
        raise InputError("recorded answers need the rows that they were recorded for; pass those with --inputs")
    if expected is not None and _is_whole(expected) and data.is_file:
        raise InputError("with rows from a file, the recorded answers must be a file too; or pass the folder alone")
    if expected is not None and gradients:
        raise InputError("--gradients needs TensorFlow itself; leave out --expected")


def _against_tensorflow(
    subject: Subject, comparison: Comparison, data: _Data, gradients: bool, live: LiveTensorFlow
) -> _Outcome:
    slopes = None
    if gradients:
        if comparison.ranked is None:
            raise InputError("--gradients needs a number to differentiate, and the outputs are labels; leave it out")
        tolerance = comparison.tolerances[comparison.ranked.output]
        slopes = GradientComparison(subject, comparison.ranked, live, tolerance)
    comparison.run(data.calls(subject), live, live.run, slopes.add if slopes else None)
    cause, hidden_nans = None, live.hidden_nans
    if (call := comparison.failing) is not None:
        cause = first_difference(subject, call, comparison.engine.name, comparison.tolerances, live.answers(call))
    found = list(slopes.found.values()) if slopes else []
    return _Outcome(f"TensorFlow {live.runner.version}", cause, found, hidden_nans)


def _against_recorded(
    subject: Subject, comparison: Comparison, data: _Data, expected: FilePath | Mapping[str, Any]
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
    comparison.run(data.calls(subject), recorded, None)
    recorded.finish(comparison.rows_given)
    call = comparison.failing
    cause = (
        None if call is None else first_difference(subject, call, comparison.engine.name, comparison.tolerances, None)
    )
    return _Outcome(reference, cause, [])


def _warnings(subject: Subject, comparison: Comparison, outcome: _Outcome) -> list[str]:
    found = list(subject.saved.notes)
    constant = [output.name for output in comparison.outputs.values() if output.cells and not output.varies]
    if constant:
        everything = len(constant) == len(comparison.outputs)
        what = "the outputs do not vary" if everything else f"some outputs do not vary ({', '.join(constant)})"
        found.append(f"{what} from row to row, so these rows prove little about them. Give varied rows with --inputs.")
    if outcome.gradients and not any(gradient.varies for gradient in outcome.gradients):
        found.append("the gradients are 0 in every row, which proves little. Give other rows, or another --score.")
    if hidden_nans := outcome.hidden_nans:
        found.append(
            f"the model computes NaN in {hidden_nans:,} cells, and so will Vespa, but TensorFlow's fused kernels turn "
            "that into a number. They were compared with the graph as written. Look for a 0 / 0 in the model."
        )
    for output in (output for output in comparison.outputs.values() if output.nan_cells and output.agrees):
        found.append(
            f"{output.name} is NaN in {output.nan_cells:,} of {output.cells:,} cells on both sides, first in row "
            f"{output.first_nan_row}; Vespa ranks such a score last."
        )
    if (changed := changed_constants(subject)) and not comparison.rows_differing:
        found.append(
            "these rows do not show it, but the package has other weights than the SavedModel, in "
            f"{', '.join(changed[:5])}. Convert again."
        )
    return found
