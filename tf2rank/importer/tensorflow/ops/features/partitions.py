"""Partitioned embeddings: ids are dealt out to the parts of a variable, and the rows stitched together again."""

from dataclasses import replace

import numpy as np

from tf2rank.hir.axes import Entries, is_plain
from tf2rank.hir.builders.elementwise import compare, elementwise, select
from tf2rank.hir.builders.gathering import in_range
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.nodes import ROW_NUMBER, Lookup
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Operand, Value, known
from tf2rank.importer.tensorflow.ops.features.entries import narrowed, picked
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers_on
from tf2rank.importer.tensorflow.sparse import Coordinates, along_entries, axis_of, entries_along, on_entries


@lowers_on(Computed, "DynamicPartition")
def partition(op: Op) -> Outputs | None:
    source, numbers = op.inputs
    if not isinstance(numbers, Computed) or numbers.rank != 1 or is_plain(numbers.axes[0]):
        return None
    entries = entries_along(numbers.axes[0])
    numbers, among = along_entries(numbers, entries), (axis_of(entries),)
    if isinstance(source, Computed) and source.node is ROW_NUMBER and source.axes == among:
        source = Coordinates(entries, among, is_matrix=False)
    made, key = op.frame.context.partitions, (entries, op[1])
    if key not in made:
        count = op.attrs["num_partitions"]
        op.check(in_range(numbers, count), "an id lies in none of the table's parts")
        made[key] = [_part(op, entries, numbers, number) for number in range(count)]
    return [picked(source, Coordinates(part, among, is_matrix=False)) for part, _ in made[key]]


def _part(op: Op, entries: Entries, numbers: Computed, number: int) -> tuple[Entries, Computed]:
    chosen = as_computed(compare("==", numbers, known(number, numbers.dtype)))
    part = narrowed(op, entries, chosen)
    takes_filler = isinstance(numbers.filler, Computed) and getattr(numbers.filler.node, "value", None) == number
    return (part if takes_filler else replace(part, filled=None)), chosen


@lowers_on(Coordinates, "DynamicStitch", "ParallelDynamicStitch")
def stitch(op: Op) -> Value:
    count, made = op.attrs["N"], dict(part for parts in op.frame.context.partitions.values() for part in parts)
    places = [op.special(number, Coordinates) for number in range(count)]
    if len({place.columns for place in places}) > 1 or not all(place.entries in made for place in places):
        raise Refusal("it stitches together what DynamicPartition did not take apart. Use tf.nn.embedding_lookup.")
    whole = entries_along(places[0].columns[0])
    pieces = [along_entries(op[count + number], place.entries) for number, place in enumerate(places)]
    filler = next((piece.filler for piece in pieces if piece.filler is not None), None)
    stitched = _chosen([made[place.entries] for place in places], [on_entries(piece, whole) for piece in pieces], whole)
    return on_entries(replace(stitched, filler=filler), whole)


def _chosen(conditions: list[Computed], pieces: list[Computed], whole: Entries) -> Computed:
    lookups = [piece.node for piece in pieces if isinstance(piece.node, Lookup) and piece.node.table.cells is not None]
    if len(lookups) < len(pieces) or len({tuple(lookup.table.dims.items()) for lookup in lookups}) > 1:
        return along_entries(_first_true(conditions, list(pieces)), whole)

    # One table with all the parts' rows, so that there is one lookup.
    tables = [lookup.table for lookup in lookups]
    starts = np.cumsum([0, *(table.row_count for table in tables)])
    ids = [
        elementwise(
            lambda x, y: x + y,
            Computed(lookup.operands[0], (axis_of(whole),), "int64"),
            known(start, "int64"),
            exact="add",
        )
        for lookup, start in zip(lookups, starts, strict=False)
    ]
    cells = np.concatenate([table.cells for table in tables if table.cells is not None])
    table = replace(
        tables[0],
        row_count=len(cells),
        cells=cells,
        origin=tables[0].origin.rpartition("/part_")[0] or tables[0].origin,
    )
    return replace(pieces[0], node=Lookup(along_entries(_first_true(conditions, ids), whole).node, table))


def _first_true(conditions: list[Computed], choices: list[Operand]) -> Operand:
    result = choices[-1]
    for condition, choice in zip(conditions[:-1], choices, strict=False):
        result = select(reshape(condition, [*condition.shape, *[1] * (choice.rank - 1)]), choice, result)
    return result
