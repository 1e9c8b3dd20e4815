"""What one import takes as given, because an earlier one found that it matters."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from tf2rank.encoding.interface import Feature

RecordKey: TypeAlias = tuple[str | None, str, str]  # the input that holds the records, the part of a record, the key


def record_key(feature: Feature) -> RecordKey:
    return feature.source, feature.part, feature.key


@dataclass(frozen=True)
class Assumptions:
    # For a key that is parsed in several ways: those that the outputs need.
    readings: Mapping[RecordKey, tuple[Feature, ...]] = field(default_factory=dict)

    # The ops whose result has several readers, so that TensorFlow's optimiser leaves them whole.
    shared_ops: frozenset[str] = frozenset()

    # The sparse inputs whose positions are data, each with its width if that is known.
    sparse_vectors: Mapping[str, int | None] = field(default_factory=dict)

    # The inputs whose Examples hold a list of others, each with the keys of its context and its examples.
    nested_keys: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    # The list features that hold the lengths of inner lists, as a RaggedFeature's RowLengths do.
    lengths: frozenset[str] = frozenset()

    # The input whose SequenceExamples have a frame for each document.
    framed: str | None = None
    are_frames_complete: bool = False  # every feature list has all of them
    list_size: int | None = None  # the model cuts or pads the frames to so many
