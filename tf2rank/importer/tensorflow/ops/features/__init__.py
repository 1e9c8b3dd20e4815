"""Ops on records, strings, vocabularies, and sparse and ragged tensors."""

from tf2rank.importer.tensorflow.ops.features import (  # noqa: F401
    counts,
    crosses,
    example_lists,
    multi_hot,
    ragged,
    records,
    sets,
    sparse,
    tables,
    text,
    tokenizers,
)
