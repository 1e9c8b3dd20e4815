"""Comparing the score's gradients with TensorFlow's."""

from functools import cache, cached_property, partial

import numpy as np

from tf2rank.agreement.calls import Call
from tf2rank.agreement.cells import PADDING, judge, places
from tf2rank.agreement.findings import OutputAgreement
from tf2rank.agreement.live import LiveTensorFlow
from tf2rank.agreement.score_cell import RankedCell
from tf2rank.agreement.subject import Subject
from tf2rank.agreement.tensorflow_engine import Mode, Runner
from tf2rank.agreement.tolerance import Tolerance
from tf2rank.encoding.batch import Batch
from tf2rank.encoding.column import FLOATS
from tf2rank.encoding.interface import is_listwise
from tf2rank.errors import ConversionError
from tf2rank.ir.tensor import Array
from tf2rank.model import Model


class GradientComparison:
    def __init__(self, subject: Subject, ranked: RankedCell, live: LiveTensorFlow, tolerance: Tolerance) -> None:
        package, interface = subject.package, subject.package.interface
        self._model, self._ranked, self._tolerance = Model(package, "numpy"), ranked, tolerance
        self._listwise = is_listwise(interface)
        self._output = next(output for output in interface.outputs if output.name == ranked.output)
        read = {feature.name: feature for feature in interface.features if feature.dtype in FLOATS}
        inputs = [read[given.name] for given in interface.inputs if given.name in read and not given.composite]
        if not inputs or self._output.dtype not in FLOATS:
            raise ConversionError("--gradients needs a float score that reads a dense float input; leave it out")
        self.found = {
            one.name: OutputAgreement(f"d {ranked.label} / d {one.name}", one.dtype, list(one.shape)) for one in inputs
        }
        self._start = partial(live.start, (ranked.output, list(self.found)))
        self._runner = self._start()

    def add(self, call: Call, batch: Batch) -> None:
        rows, columns = places(self._output, batch, self._listwise)
        weights = np.zeros(len(rows), self._output.dtype)
        chosen = np.flatnonzero((columns == self._ranked.cell) & (rows != PADDING))
        weights[chosen[np.unique(rows[chosen], return_index=True)[1]]] = 1
        shape = self._model(call.inputs)[self._output.name].shape
        expected = self._runner.gradients(call.inputs, weights.reshape(shape))
        ours = self._model.gradient(call.inputs, self._ranked.label)

        @cache
        def perturbed() -> list[dict[str, Array]]:
            runner = self._perturbed
            return runner.each_perturbation(partial(runner.gradients, call.inputs, weights.reshape(shape)))

        def runs(name: str) -> list[Array]:
            return [run[name].ravel() for run in perturbed() if name in run]

        for name, found in self.found.items():
            theirs = expected.get(name, np.zeros_like(call.inputs[name])).ravel().astype(np.float64)
            # Saturated units leave many derivatives near 0, which are not held to their own size.
            sizes = np.abs(theirs[np.isfinite(theirs) & (theirs != 0)])
            typical = np.asarray(np.median(sizes) if sizes.size else 0.0)
            judged = judge(ours[name].ravel(), theirs, self._tolerance, partial(runs, name), typical)
            found.add_cells(judged, np.ones(theirs.size, bool))
            found.varies |= bool((np.abs(theirs) > self._tolerance.atol(0.0)).any())
            found.add_errors(theirs, judged.errors, self._tolerance, typical)

    @cached_property
    def _perturbed(self) -> Runner:
        """A derivative jumps at a kink and cancels where a unit saturates, so rounding often matters here."""
        return self._start(Mode.PERTURBED)
