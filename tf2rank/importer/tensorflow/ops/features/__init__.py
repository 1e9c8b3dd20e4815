"""Ops on records, strings, vocabularies, and sparse and ragged tensors."""

from tf2rank.importer.tensorflow.ops.features import (  # noqa: F401
    bags,
    broadcasts,
    crosses,
    entries,
    example_lists,
    indicators,
    joins,
    lengths,
    multi_hot,
    padded,
    partitions,
    records,
    tables,
    text,
    to_dense,
    truncation,
)
