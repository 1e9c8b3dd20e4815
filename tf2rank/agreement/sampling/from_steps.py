"""Hints from the encoder's steps: vocabularies, bucket edges, text, and the lengths of lists."""

from contextlib import suppress
from itertools import cycle
from typing import Any

import numpy as np

from tf2rank.agreement.sampling.hints import Hints
from tf2rank.encoding.interface import Interface, Step
from tf2rank.encoding.steps import is_pointwise, steps_below
from tf2rank.encoding.steps.kinds import as_bytes
from tf2rank.ir.tensor import Array

_PASSING_ON = frozenset(
    {"cast", "require", "to_list", "to_fixed", "fill_empty", "keep", "head", "tail", "unique", "append"}
)
_SHORT_LIST = 4  # drawn lengths must often add up to the length of a drawn list
_COMPARING = frozenset({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "minimum", "maximum"})


def _passes_on(step: Step) -> bool:
    return step.op in _PASSING_ON or (step.options.get("step"), step.options.get("gives")) == ("unpack", "values")


def _words_of(pieces: list[bytes], indicator: bytes) -> list[bytes]:
    """Each piece that continues a word, after some piece that starts one."""
    starts = [piece for piece in pieces if piece.isalpha()] or [b""]
    suffixes = [piece.removeprefix(indicator) for piece in pieces if indicator and piece.startswith(indicator)]
    return [start + suffix for start, suffix in zip(cycle(starts), suffixes)]


class StepHints:
    def __init__(self, interface: Interface, hints: Hints) -> None:
        self._hints = hints
        self.traces: dict[Step, Array] = {}
        self.features: dict[Step, list[str]] = {}  # behind each step
        self.spelled: dict[Step, list[str]] = {}  # those whose own words or numbers are still its values
        for step in steps_below([*(f.step for f in interface.fields), *(o.step for o in interface.outputs)]):
            own = [step.options["name"]] if step.op == "feature" else []
            self.features[step] = list(dict.fromkeys(own + [n for o in step.operands for n in self.features[o]]))
            keeps_words = step.op != "lookup" and (
                step.dtype == "string" or _passes_on(step) or step.op in ("take", "concat", "select")
            )
            spelled = [name for operand in step.operands for name in self.spelled[operand]] if keeps_words else []
            self.spelled[step] = list(dict.fromkeys(own + spelled))
            self.traces[step] = np.resize(self._trace(step), step.width)
            self._note(step)

    def add_words(self, step: Step, words: list[Any]) -> None:
        for hints in (self._hints.of[name] for name in self.spelled[step]):
            for word in words:
                with suppress(ValueError):
                    if hints.feature.dtype == "string":
                        hints.words += word.split(b"_X_") if isinstance(word, bytes) else []
                    else:
                        hints.words.append(int(word))
            hints.words = list(dict.fromkeys(hints.words))

    def _trace(self, step: Step) -> Array:
        operands = [self.traces[operand] for operand in step.operands]
        if step.op == "feature":
            return self._hints.first_traces[step.options["name"]]
        if step.op == "take":
            return np.asarray(operands[0][np.ravel(step.options["indices"])])
        if step.op == "concat":
            return np.concatenate(operands)
        if step.op in ("select", "minimum", "maximum"):
            return np.asarray(np.maximum(*operands[-2:]))
        return operands[0] if _passes_on(step) else np.zeros(1, np.intp)

    def _note(self, step: Step) -> None:
        if not step.operands:
            return
        first, options, hints = step.operands[0], step.options, self._hints
        if step.is_list and (is_pointwise(step.op) or step.op == "keep"):
            hints.belong_together(self.features[step])
        if step.op == "lookup":
            self.add_words(first, options["keys"].tolist())
        elif step.op == "wordpieces":
            self.add_words(first, _words_of(options["vocabulary"].tolist(), as_bytes(options["suffix_indicator"], "")))
        elif step.op == "element":
            hints.indexes(self.traces[first], len(options["values"]))
        elif step.op == "lengths":
            hints.indexes(self.traces[first], _SHORT_LIST)
        elif step.op == "bucketize":
            hints.compared(self.traces[first][:, None], np.asarray(options["boundaries"], np.float32))
        elif step.op in _COMPARING:
            self._note_comparison(*sorted(step.operands, key=lambda operand: operand.op == "constant"))
        for own in (hints.of[name] for operand in step.operands for name in self.spelled[operand]):
            own.is_hashed |= step.op.startswith(("hash", "cross"))
            own.is_numeral |= step.op == "to_number"
            if options.get("step", step.op) in ("split", "split_any", "regex_split", "split_at_spaces") or options.get(
                "splits_text"
            ):
                separator = options.get("separator") or options.get("delimiters", " ")[:1] or " "
                own.separator = separator.encode() if isinstance(separator, str) else separator
        if step.op == "to_fixed" and not options.get("truncate"):
            for own in (hints.of[name] for name in self.features[step]):
                own.longest_list = min(options["length"], own.longest_list or options["length"])

    def _note_comparison(self, step: Step, other: Step) -> None:
        if other.op == "constant" and other.dtype == "string":
            self.add_words(step, other.options["values"].tolist())
        elif other.op == "constant":
            self._hints.compared(self.traces[step], other.options["values"].astype(np.float64))
