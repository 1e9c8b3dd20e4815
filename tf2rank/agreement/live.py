"""TensorFlow's answers, computed now."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from tf2rank.agreement.calls import Call
from tf2rank.agreement.cells import PADDING, is_float, places
from tf2rank.agreement.findings import HiddenNans, described_row
from tf2rank.agreement.subject import Subject
from tf2rank.agreement.tensorflow_engine import Mode, Runner
from tf2rank.encoding.batch import Batch
from tf2rank.encoding.interface import is_listwise
from tf2rank.ir.tensor import Array


class LiveTensorFlow:
    """It runs with its default settings, with one exception.

    Its Relu gives NaN for NaN, but 0 once the graph optimiser has fused it into a MatMul. So where only we give NaN,
    the graph is run again as it is written. Rows that are NaN there too get those answers, and go to `hidden_nans`.
    """

    def __init__(self, subject: Subject, model: Callable[[Mapping[str, Any]], dict[str, Array]]) -> None:
        self._subject, self._model = subject, model
        self._started: list[Runner] = []
        self.runner = self.start()
        self.hidden_nans = HiddenNans()

    def start(self, differentiate: tuple[str, list[str]] | None = None, mode: Mode = Mode.OPTIMISED) -> Runner:
        saved, endpoints = self._subject.saved, self._subject.endpoints
        wanted = {sink.name: sink.location for sink in endpoints.sinks}
        self._started.append(Runner(saved, self._subject.graph_file, endpoints, wanted, differentiate, mode))
        return self._started[-1]

    def close(self) -> None:
        for runner in self._started:
            runner.close()

    def run(self, call: Call) -> dict[str, Array]:
        return self.runner(call.inputs)

    def answers(self, call: Call, batch: Batch) -> dict[str, Array]:
        expected = self.run(call)
        if not any(cells.any() for cells in _nans_only_in(self._model(call.inputs), expected).values()):
            return expected
        as_written, interface = self._as_written(call.inputs), self._subject.package.interface
        rows = {output.name: places(output, batch, is_listwise(interface))[0] for output in interface.outputs}
        nan_rows = np.concatenate([rows[name][cells] for name, cells in _nans_only_in(as_written, expected).items()])
        if (nan_rows := nan_rows[nan_rows != PADDING]).size:
            first = int(nan_rows.min())
            self.hidden_nans.add(len(nan_rows), int(call.numbers[first]), described_row(batch, first))
        return {
            name: np.where(np.isin(rows[name], nan_rows).reshape(theirs.shape), as_written[name], theirs)
            if rows[name].size == theirs.size
            else theirs
            for name, theirs in expected.items()
        }

    def perturbed(self, call: Call) -> list[dict[str, Array]]:
        return self._perturbed.each_perturbation(lambda: self._perturbed(call.inputs))

    @cached_property
    def _as_written(self) -> Runner:
        return self.start(mode=Mode.AS_WRITTEN)

    @cached_property
    def _perturbed(self) -> Runner:
        return self.start(mode=Mode.PERTURBED)


def _nans_only_in(outputs: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, Array]:
    return {
        name: (np.isnan(values) & ~np.isnan(others[name])).ravel()
        for name, values in outputs.items()
        if values.shape == others[name].shape and is_float(values) and is_float(others[name])
    }
