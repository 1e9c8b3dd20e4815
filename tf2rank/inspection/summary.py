"""What a conversion made, and what to do next."""

import shlex
from collections.abc import Sequence
from textwrap import indent
from typing import Any

from tf2rank.encoding.interface import Field, is_listwise, row_shape
from tf2rank.encoding.steps import steps_below
from tf2rank.inspection.layout import bytes_text, one_line, shape_text, table
from tf2rank.ir.nodes import Side
from tf2rank.ir.program import Limit
from tf2rank.passes.cost import Cost
from tf2rank.passes.label_fields import Pooling
from tf2rank.passes.score_hints import score_hints
from tf2rank.passes.sizes import TYPICAL_LIST
from tf2rank.passes.slow_forms import recurrent_layer
from tf2rank.passes.timing import SAVED_BY_LABEL
from tf2rank.vespa import Package
from tf2rank.vespa.package.naming import bindings_by_name
from tf2rank.vespa.package.phases import phase_notes
from tf2rank.vespa.package.staging import Saved
from tf2rank.vespa.package.warnings import package_warnings


def describe(package: Package) -> dict[str, Any]:
    """The facts, as JSON."""
    interface, cost, tensors = package.interface, package.cost.work, package.listing.constants.values()
    return {
        "profile": package.name,
        "listwise": is_listwise(interface),
        "inputs": [_input(package, field) for field in interface.fields if field.name in package.features],
        "outputs": [
            {
                "name": output.name,
                "dtype": output.dtype,
                "shape": row_shape(output),
                "function": package.result_functions.get(output.name) if output.step.op == "result" else None,
            }
            for output in interface.outputs
        ],
        "score": package.score_function,
        "score_choices": [] if package.score_function else score_hints(package.printed, interface),
        "functions": len(package.functions),
        "weights": sum(tensor.cells.size for tensor in tensors),
        "weight_bytes": sum(tensor.cells.nbytes // (1 + (tensor.type.cell == "bfloat16")) for tensor in tensors),
        "multiply_adds": {"per_query": cost.per_query, "per_document": cost.per_document},
        "other_operations": {"per_query": cost.other_per_query, "per_document": cost.other_per_document},
        "estimate": None if package.options.stateless else _estimate(package.cost),
        "warnings": [*package_warnings(package), *package.slow_forms],
    }


def _estimate(cost: Cost) -> dict[str, Any]:
    return {
        "microseconds": {"per_query": _rounded(cost.per_query), "per_document": _rounded(cost.per_document)},
        "loading_seconds": _rounded(cost.loading_seconds),
        "largest_temporary_bytes": max(cost.temporaries.values(), default=0),
        "list_items": TYPICAL_LIST if cost.sizes.has_lists else None,
    }


def _rounded(estimate: float) -> float:
    return float(f"{estimate:.2g}")


def _estimate_lines(estimate: dict[str, Any] | None) -> list[str]:
    if estimate is None:
        return []
    query, document = (f"{time:,g}" if time < 1e5 else f"{time:,.0f}" for time in estimate["microseconds"].values())
    lists = f", with lists of {estimate['list_items']} items" if estimate["list_items"] else ""
    return [
        f"Estimated time in Vespa: {document} µs per document, {query} µs per query{lists}",
        f"Largest temporary: {bytes_text(estimate['largest_temporary_bytes'])}; "
        f"loading takes about {max(estimate['loading_seconds'], 0.1):.1f} s",
    ]


def _input(package: Package, field: Field) -> dict[str, Any]:
    source = next(iter(package.accessors[field.name].sources), None)
    is_bound = field.name in package.options.bindings or bool(source and source.is_computed)
    return {
        "name": field.name,
        "vespa": package.features[field.name],
        "type": str(field.type) if source is None or is_bound else source.type,
        "fed": "bound" if is_bound else "as it is" if field.raw else "through encode",
        "features": [step.options["name"] for step in steps_below([field.step]) if step.op == "feature"],
    }


def description_lines(facts: dict[str, Any]) -> list[str]:
    inputs = [(given["name"], given["vespa"], given["type"], _how_fed(given)) for given in facts["inputs"]]
    outputs = [
        (
            output["name"],
            output["function"] or "(decoded in Python)",
            f"{output['dtype']} {shape_text(output['shape'])}",
            "the score" if output["function"] and output["function"] == facts["score"] else "",
        )
        for output in facts["outputs"]
    ]
    products, others = facts["multiply_adds"], facts["other_operations"]
    lines = ["Inputs", *table(inputs), "Outputs", *table(outputs)]
    if facts["listwise"]:
        lines.append("The model scores lists; Vespa scores each document of a list alone.")
    return [
        *lines,
        f"Size: {facts['functions']} functions, {facts['weights']:,} weights ({bytes_text(facts['weight_bytes'])})",
        f"Work per document: {products['per_document']:,} multiply-adds, {others['per_document']:,} other operations",
        f"Work per query: {products['per_query']:,} multiply-adds, {others['per_query']:,} other operations",
        *_estimate_lines(facts["estimate"]),
    ]


def _how_fed(given: dict[str, Any]) -> str:
    if given["fed"] == "through encode":
        return "through `tf2rank encode`" + (f", from {', '.join(given['features'])}" if given["features"] else "")
    return "" if given["fed"] == "bound" else "fed as it is"


def conversion_summary(written: Saved, saved: str, folder: str, is_added: bool, pooled: Sequence[Pooling] = ()) -> str:
    package = written.package
    facts = describe(package)
    what = "stateless model" if package.options.stateless else "rank profile"
    lines = [f"Wrote {one_line(folder)} with the {what} {package.name}.", "", *description_lines(facts)]
    if written.lacking:
        lines += ["", "Add these fields to the schema's document:", indent("\n".join(written.lacking), "  ")]
    notes = [f"Note: {note}" for note in (*phase_notes(package.options, package.phases), *written.notes)]
    lines += [
        line for advice in (*_advice(written, facts), *_speed_advice(package, pooled), *notes) for line in ("", advice)
    ]
    named = f" --name {package.name}" if is_added else ""
    commands = [
        f"tf2rank verify {_quoted(saved)} --package {_quoted(folder)}{named}",
        f"vespa deploy {_quoted(folder)}",
    ]
    if any(stored.is_fed for stored in package.stored.values()):
        ids = " --id COLUMN --namespace NAMESPACE" if is_added else ""
        remark = "  # partial updates" if is_added else ""
        commands.append(f"tf2rank encode {_quoted(folder)} documents.csv{named}{ids} | vespa feed -{remark}")
    return "\n".join([*lines, "", "Next:", *(f"  {command}" for command in commands)])


def _advice(written: Saved, facts: dict[str, Any]) -> list[str]:
    package, advice = written.package, []
    if package.options.stateless:
        return []
    if facts["score_choices"]:
        choices = " or ".join(f"--score {_quoted(choice)}" for choice in facts["score_choices"][:4])
        advice.append(f"There is no single score, so the outputs are match-features. To rank by one, pass {choices}.")
    if Limit.LIST_LENGTH in package.listing.limits.values():
        cap = package.source["max_list_length"]
        advice.append(
            f"Vespa reads at most {cap} items of some lists, and `encode` refuses more: see --max-list-length."
        )
    sides = {field.side for field in package.interface.fields}
    if Side.QUERY not in sides and len(package.interface.features) > 1 and not package.options.bindings:
        advice.append("All inputs are document attributes. Name those that come with the query with --query.")
    if sides == {Side.QUERY} and not package.options.bindings:
        advice.append("All inputs come with the query, so every document gets the same score. Name fewer with --query.")
    bound = package.options.as_asked().bindings
    if not package.options.bind_by_name and (named := bindings_by_name(package.interface, bound, written.offered)):
        examples = ", ".join(list(named.values())[:3]) + (f" and {len(named) - 3} more" if len(named) > 3 else "")
        advice.append(f"Vespa can compute {one_line(examples)} itself. Pass --bind-by-name, rather than feed them.")
    if package.indexed_field is None and Side.QUERY in sides:
        from tf2rank.passes.retrieval import retrieval

        if retrieval(package.printed):
            advice.append("The score compares a stored vector with a query vector: --nearest-neighbor indexes it.")
    return advice


def _speed_advice(package: Package, pooled: Sequence[Pooling]) -> list[str]:
    """`pooled` has the fields of the import that could be fed as labels."""
    if package.options.stateless:
        return []
    advice = []
    dense = {accessor.field.name for accessor in package.accessors.values() if not accessor.field.type.mapped}
    kept = [one for one in pooled if one.field.name in dense - package.options.bindings.keys()]
    ids = sum(pooling.length for pooling in kept if pooling.field.side == Side.DOCUMENT)
    if ids:
        names, now = ", ".join(repr(pooling.field.name) for pooling in kept), package.cost.per_document
        then = max(now - ids * SAVED_BY_LABEL / 1000, now / 12)
        advice.append(
            f"The model only pools the ids in {one_line(names)}. With --label-fields they are fed as a count for each "
            f"id, and a document takes about {_rounded(then):,g} µs instead of {_rounded(now):,g}."
        )
    if (step := recurrent_layer(package.cost)) is not None:
        stored = " --precompute runs it once, when a document is fed." * (step.side == Side.DOCUMENT)
        advice.append(
            "A recurrent layer runs for each document. Vespa's onnx() feature runs such a layer up to twice as fast."
            + stored
        )
    return advice


def _quoted(word: str) -> str:
    return one_line(shlex.quote(word))
