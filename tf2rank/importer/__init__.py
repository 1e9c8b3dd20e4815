"""Graph → Program, by evaluating all of the graph that does not depend on an input's values.

    endpoints, rows, feeding → walker, with ops/ → assembly

`values/` holds what flows along the graph's edges, `arrays/` the NumPy-like operations that `ops/` is written with,
and `edge/` the treatment of strings, ids and lists.
"""

from tf2rank.hir.refusal import Problem, Unconvertible
from tf2rank.importer.remedies import import_model
from tf2rank.importer.request import Request
from tf2rank.importer.tensorflow.pipeline import Imported

__all__ = ["Imported", "Problem", "Request", "Unconvertible", "import_model"]
