"""Rows for the corners of a model: blanks, ties, large integers, long lists, and what only its graph mentions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tf2rank.agreement.mentions import Mentions
from tf2rank.agreement.sample import Sample
from tf2rank.agreement.sampling.random_rows import RandomRows
from tf2rank.agreement.sampling.values import ODD_WORDS, sentences
from tf2rank.encoding.arrays import absent_column
from tf2rank.encoding.column import Column, splits_of
from tf2rank.encoding.steps import steps_below

_MOST_GROUPS = 64  # of features, that are tried one at a time
_MOST_LENGTHS = 12
_SHORT_LENGTHS = range(6, 17)  # random lists are shorter still
_MOST_LIMITS = 64
_MOST_UNKNOWN_WORDS, _MOST_STRAY_WORDS = 256, 4  # of a vocabulary that is, or is not, known to be a feature's
_TIED_ROWS = 8
_LARGE_INTEGERS = (2**24 + 1, 2**30 + 3, 2**31 - 1)
_USUAL_LIMITS = (1e-6, 1e8)  # beyond them lie the guards against 0 and the fills of masks


def blank_rows(rows: RandomRows) -> Sample:
    """Features that are empty, absent or all padding: all at once, and one at a time."""
    groups = rows.groups()
    choices = [list(rows.hints), *(groups[:_MOST_GROUPS] if len(groups) > 1 else [])]
    blanks = [(names, way) for names in choices for way in ("empty", "absent", 0, -1, 1) if _can_be(rows, names, way)]
    bases = rows.tame(len(blanks) + 1)
    made = [_blanked(rows, base, *blank) for base, blank in zip(bases.parts(1), blanks, strict=False)]
    return rows.trial.within_our_limits(Sample.joined([bases.first(0), *made]))


def _can_be(rows: RandomRows, names: list[str], way: str | int) -> bool:
    features = [rows.hints[name].feature for name in names]
    if way == "empty":
        return any(feature.is_list for feature in features)
    if way == "absent":
        return any(feature.source and (feature.is_list or feature.default is not None) for feature in features)
    if way == 1:  # in a mask that marks the padding
        return any(feature.width > 1 and feature.dtype != "string" for feature in features)
    return way == 0 or any(feature.dtype.startswith("int") for feature in features)


def _blanked(rows: RandomRows, row: Sample, names: list[str], way: str | int) -> Sample:
    for name in (name for name in names if _can_be(rows, [name], way)):
        feature, values = rows.hints[name].feature, row.columns[name].values
        if isinstance(way, int):
            row = row.with_values({name: np.full_like(values, b"" if feature.dtype == "string" else way)})
        else:
            row = row.with_columns({name: absent_column(feature)})
            row.absent[name] = np.array([way == "absent"])
    return row


def tied_rows(rows: RandomRows) -> Sample:
    """All cells of one dtype hold the same value, so that whatever is compared with another input equals it."""
    made = []
    for number, row in enumerate(rows.tame(_TIED_ROWS).parts(1)):
        filled = {name: column.values for name, column in row.columns.items() if column.values.size}
        for dtype in {values.dtype: None for values in filled.values()}:
            own = {name: values for name, values in filled.items() if values.dtype == dtype}
            value = list(own.values())[number % len(own)].flat[0]
            row = row.with_values({name: np.full_like(values, value) for name, values in own.items()})
        made.append(row)
    return rows.trial.finite(Sample.joined(made))


def large_integers(rows: RandomRows) -> Sample:
    """Amounts that a float cannot hold, and whose sums leave an int32. Ids are left as they are."""
    amounts = [name for name, h in rows.hints.items() if "int" in h.feature.dtype and np.isinf(h.count).all()]
    wanted = {name: list(_LARGE_INTEGERS) for name in amounts if not rows.hints[name].words}
    return rows.trial.finite(Sample.joined([rows.draw(0), *_with_each(rows, wanted, 2)]))


def long_lists(rows: RandomRows, mentions: Mentions) -> list[Sample]:
    """For each list, and each text that is split: rows at and just past the lengths that the model mentions."""
    trial = rows.trial
    ours = {step.options.get("length", 1) for step in steps_below(field.step for field in trial.interface.fields)}
    ours.add(trial.max_list_length)
    marks = sorted(ours)[-_MOST_LENGTHS:] + sorted(mentions.lengths - ours)[:_MOST_LENGTHS]
    lengths = sorted({mentions.longest_list + 1, *marks, *(mark + 1 for mark in marks), *_SHORT_LENGTHS}, reverse=True)
    lengths = [length for length in lengths if 0 < length <= max(mentions.longest_list, trial.max_list_length) + 1]
    hints = rows.hints
    groups = [g for g in rows.groups() if hints[g[0]].feature.is_list or hints[g[0]].separator is not None]
    longer = [{name: _of_lengths(rows, name, lengths) for name in group} for group in groups[:_MOST_GROUPS]]
    return [trial.within_our_limits(rows.tame(len(lengths)).with_columns(columns)) for columns in longer]


def _of_lengths(rows: RandomRows, name: str, lengths: list[int]) -> Column:
    hints, drawer = rows.hints[name], rows.drawer(name)
    if hints.feature.is_list:
        return Column(drawer.draw(np.zeros(sum(lengths), bool)), splits_of(np.array(lengths)))
    assert hints.separator is not None
    counts = np.repeat(lengths, hints.feature.width)
    words = drawer.words(np.zeros(counts.sum(), bool))
    return Column(sentences(words, counts, hints.separator).reshape(len(lengths), -1))


def mentioned_rows(rows: RandomRows, mentions: Mentions) -> Sample:
    """Odd words, and the words and limits that are in the SavedModel but that the package does not seem to know."""
    wanted = {name: list(dict.fromkeys(words)) for name, words in _unknown_words(rows, mentions).items()}
    known = {edge for hints in rows.hints.values() for edges in hints.edges.values() for edge in edges}
    limits = [x for x in sorted(mentions.limits - known) if _USUAL_LIMITS[0] < abs(x) < _USUAL_LIMITS[1]]
    numbers = [x * factor for x in _some_of(limits, _MOST_LIMITS) for factor in (1, 1.25)]
    numeric = [name for name, hints in rows.hints.items() if hints.feature.dtype not in ("string", "bool")]
    made = [rows.draw(0), *_with_each(rows, wanted, 2), *_with_each(rows, dict.fromkeys(numeric, numbers), 1)]
    return rows.trial.finite(Sample.joined(made))


def _with_each(rows: RandomRows, wanted: dict[str, list[Any]], repeats: int) -> Iterator[Sample]:
    """In rows of their own for each feature, as far as they are few, since one value may be invalid or hide another."""
    names = [name for name, values in wanted.items() if values]
    for start in range(min(len(names), 4)):
        own = {name: wanted[name] for name in names[start::4]}
        yield with_wanted(rows, rows.tame(repeats * max(map(len, own.values()))), own, share=1)


def _unknown_words(rows: RandomRows, mentions: Mentions) -> dict[str, list[Any]]:
    known = {name: set(hints.words) for name, hints in rows.hints.items()}
    found: dict[str, list[Any]] = {}
    for name, hints in rows.hints.items():
        # A gap among the ids may be one that was lost, and a large id must not be taken for its neighbour.
        neighbours = [word ^ 1 for word in hints.words if isinstance(word, int) and word ^ 1 not in known[name]]
        is_text = hints.feature.dtype == "string" and not hints.is_numeral
        found[name] = [*_some_of(neighbours, _MOST_LIMITS), *(ODD_WORDS if is_text else ())]
    for vocabulary in filter(None, mentions.vocabularies):
        owners = [name for name, words in known.items() if 2 * len(words.intersection(vocabulary)) >= len(vocabulary)]
        for name in owners:
            found[name] += _some_of([word for word in vocabulary if word not in known[name]], _MOST_UNKNOWN_WORDS)
        if not owners and isinstance(vocabulary[0], bytes):
            for name in (name for name, hints in rows.hints.items() if hints.feature.dtype == "string"):
                found[name] += [word for word in _some_of(vocabulary, _MOST_STRAY_WORDS) if b" " not in word]
    return {name: _some_of(words, _MOST_UNKNOWN_WORDS) for name, words in found.items()}


def with_wanted(rows: RandomRows, sample: Sample, wanted: dict[str, list[Any]], share: float) -> Sample:
    """The rows with a share of each feature's cells taken from its wanted values, each once before any twice."""
    changed = {}
    for name, pool in wanted.items():
        values = sample.columns[name].values.copy()
        chosen = rows.random.random(values.shape) < share
        if (made := rows.drawer(name).from_pool(pool, int(chosen.sum()))) is not None:
            values[chosen] = made
            changed[name] = values
    return sample.with_values(changed)


def _some_of(values: list[Any], most: int) -> list[Any]:
    """Evenly from the first to the last."""
    return [values[place] for place in np.linspace(0, len(values) - 1, min(len(values), most)).astype(int)]
