"""ScaNN's index, which is approximate and holds the whole catalogue. In Vespa that is the job of Vespa's own index."""

from tf2rank.hir.refusal import Refusal
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls

_QUERIES = 1


@controls(*(f"{prefix}ScannSearch{batched}" for prefix in ("Scann>", "Addons>") for batched in ("", "Batched")))
def search(op: Op) -> Work[Outputs]:
    queries = yield op.inputs[_QUERIES]
    trace = op.frame.context.trace
    names = (f"{path}:{index}" for path, _, outputs in trace for index, value in enumerate(outputs) if value is queries)
    tower = next(names, None)
    convert = f"Convert the query tower alone, with --output '{tower}'" if tower else "Send the query's vector as it is"
    raise Refusal(
        f"it searches a ScaNN index, whose approximate results Vespa cannot reproduce. {convert}, feed each "
        "candidate's vector as a tensor field with an HNSW index, and retrieve with nearestNeighbor. Or export the two "
        "towers and their dot product without the index, and convert that with --query and --nearest-neighbor."
    )
