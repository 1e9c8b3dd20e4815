"""What released versions can read and what they wrote. An interface with anything else needs format 3.

These tables describe releases, so they never change. A new step, option, attribute or form needs no entry here.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from tf2rank.ir.program import Limit

_OPTIONS_BY_STEPS = {
    "abs add append bitwise_and bitwise_or bitwise_xor concat count equal floor_div floor_mod greater greater_equal "
    "keep left_shift less less_equal logical_and logical_not logical_or maximum minimum multiply negative not_equal "
    "pick right_shift select strip subtract tally to_list truncate_div truncate_mod unique": "",
    "as_string": "precision scientific shortest pad_to fill",
    "bucketize": "boundaries",
    "cast to_number": "dtype",
    "code_points split_characters": "errors replacement replace_control",
    "constant element": "values",
    "cross": "buckets hash_key",
    "cross_salted": "buckets strong salt sparse",
    "cross_share": "strong salt sparse",
    "cross_state": "hash_key strong salt sparse",
    "cross_text join reduce_join": "separator",
    "csv_fields": "count delimiter quotes exactly",
    "feature": "name dtype width is_list",
    "fill_empty": "value",
    "from_code_point": "errors replacement",
    "hash_fast hash_legacy": "buckets",
    "hash_strong": "buckets key",
    "head tail": "length",
    "length": "unit",
    "lookup": "keys values default",
    "lower upper": "encoding",
    "ngrams": "widths separator left_pad right_pad pad_width preserve_short",
    "precomputed result": "name dtype width",
    "regex_full_match": "pattern",
    "regex_replace": "pattern rewrite replace_global",
    "require": "message",
    "split": "separator max_split",
    "split_any": "delimiters skip_empty",
    "substring": "position length unit",
    "take": "indices",
    "to_fixed": "length padding truncate what",
}
_OPTIONS = {op: set(options.split()) for ops, options in _OPTIONS_BY_STEPS.items() for op in ops.split()}

_ATTRIBUTES = {
    "inputs": "name dtype shape records composite parts is_ignored gapless pads_lists list_size",
    "features": "name dtype shape side is_list default source part key required",
    "steps": "op operands options",
    "fields": "name step form type side raw same_in_all_rows approximate",
    "outputs": "name step dtype shape padding",
}

_CHOICES = {
    "records": ("Example", "SequenceExample", "ExampleListWithContext"),
    "composite": ("sparse", "ragged"),
    "part": ("features", "context", "feature_lists"),
    "form": ("dense", "label", "bag", "sequence", "list"),
}

_LIMITS_BY_WORDS = {
    "--max-list-length": Limit.LIST_LENGTH,
    "depends on the batch's longest list": Limit.BATCH,
    "so Vespa would give another result": Limit.INEXACT,
    "combined item by item differ": Limit.INEXACT,
}


def released_limits(messages: Iterable[str]) -> dict[str, Limit]:
    """For a manifest from before checks had a kind."""
    return {message: limit for message in messages for words, limit in _LIMITS_BY_WORDS.items() if words in message}


def fits_format_1(stored: Mapping[str, Any]) -> bool:
    """Whether the first release can read an interface, as `dump_interface` gives it."""
    for group, entries in stored.items():
        known = set(_ATTRIBUTES.get(group, "").split())
        for entry in entries:
            if not known.issuperset(entry) or any(entry[key] not in _CHOICES[key] for key in _CHOICES.keys() & entry):
                return False
    return all(
        step["op"] in _OPTIONS and _OPTIONS[step["op"]].issuperset(step.get("options", ())) for step in stored["steps"]
    )
