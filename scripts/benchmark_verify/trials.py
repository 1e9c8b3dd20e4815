"""What becomes of one mutant: whether it changes behaviour, and whether verify catches it."""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import tf2rank
from tf2rank.agreement import subject, verification
from tf2rank.agreement.layout import Layout
from tf2rank.agreement.sample import Sample
from tf2rank.agreement.sampling import Sampler
from tf2rank.agreement.sampling.divergence import Divergence
from tf2rank.agreement.tensorflow_engine import CannotRun
from tf2rank.agreement.tolerance import Tolerance, precision_of
from tf2rank.agreement.trial import Trial
from tf2rank.vespa.package.reader import read_package

WITNESS_SEEDS, WITNESS_ROWS = (101, 102, 103), 4000
PLAINLY_DIFFERENT = 10  # times the tolerance


class Original:
    """A sound package, with many rows from other seeds than verify's on which a mutant may show itself."""

    def __init__(self, case, folder):
        self.case, self.folder = case, folder
        opened = subject.opened(case.saved, folder, {})
        layout = Layout(opened.package.interface, opened.endpoints.sources)
        samplers = [Sampler(opened, layout, seed) for seed in WITNESS_SEEDS]
        for sampler in samplers:
            list(sampler.chunks(WITNESS_ROWS))
        self._rows, self._trial = Sample.joined([s for sampler in samplers for s in sampler.given]), samplers[0].trial
        dtypes = {output.name: output.dtype for output in opened.package.interface.outputs}
        self._tolerances = {
            sink.name: Tolerance(precision_of(opened.saved, sink.location, dtypes[sink.name]))
            for sink in opened.endpoints.sinks
        }
        self.reference = {}
        try:
            assert self.verify(), f"{case} does not agree to begin with"
        except CannotRun:
            self.reference = {"expected": case.folder}

    def verify(self, **options):
        return tf2rank.verify(self.case.saved, package=self.folder, **self.reference, **options)

    def has_witness(self):
        """For the package as it now is."""
        package = read_package(self.folder, check_weights=False)
        mutated = Trial(package.program, package.interface, self._trial.max_list_length)
        divergence = Divergence(mutated, self._trial, self._tolerances, self._rows.first(0))
        for part in self._rows.parts(WITNESS_ROWS // 4):
            divergence.offer(part)
            if divergence.largest_gap > PLAINLY_DIFFERENT:
                return True
        return False


@contextmanager
def planted(mutant):
    sound = mutant.path.read_bytes()
    mutant.path.write_text(mutant.content(), encoding="utf-8")
    try:
        yield
    finally:
        mutant.path.write_bytes(sound)


@contextmanager
def as_a_fault_of_the_compiler():
    """Verify knows no other conversion than the faulty one, and does not compare the files with the manifest."""
    opened = subject.opened

    def only_faulty(*arguments):
        found = opened(*arguments)
        imported = replace(found.imported, sealed=found.package.program, interface=found.package.interface)
        return replace(found, imported=imported, fresh=None)

    with (
        mock.patch.object(subject, "opened", only_faulty),
        mock.patch.object(verification, "find_edits", return_value=[]),
        mock.patch.object(verification, "first_difference", return_value=None),
    ):
        yield
