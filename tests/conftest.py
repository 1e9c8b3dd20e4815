import gc

from tests.vespa_fixture import vespa  # noqa: F401
from tf2rank.importer.tensorflow import ops

ops.load()  # tests patch the registry, which would undo what is registered meanwhile


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error::tf2rank.importer.tensorflow.validation.BugWarning")


def pytest_collection_finish():
    # TensorFlow and JAX leave millions of objects, which every full collection would scan again.
    gc.freeze()
    gc.set_threshold(100_000)
