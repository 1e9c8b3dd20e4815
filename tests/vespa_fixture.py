"""The `vespa` fixture, for tests that need Vespa's own Java code. Without Java they skip; in CI they fail."""

import itertools
import os

import pytest

from tf2rank.agreement.vespa_engine import is_available, run_in_vespa
from tf2rank.vespa.package.saving import save


def require(problem):
    """Skips the test if there is a problem with the tools. In CI, it fails."""
    if problem and os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(problem)
    if problem:
        pytest.skip(problem)


@pytest.fixture(scope="session")
def vespa(tmp_path_factory):
    """A function that saves a package, unless it is given a folder, and runs it on the fields of some rows."""
    require(None if is_available() else "Vespa's code needs a JDK 17+, and Maven or TF2RANK_VESPA_CLASSPATH")
    root, numbers = tmp_path_factory.mktemp("vespa"), itertools.count()

    def run(package, fields, row_count, folder=None):
        if folder is None:
            folder = root / str(next(numbers))
            save(package, folder)
        return run_in_vespa(folder, package, fields, row_count)

    return run
