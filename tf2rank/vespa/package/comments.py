"""What a reviewer of a profile is told: where it came from, and why some of its text looks odd."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tf2rank.options import Options
from tf2rank.vespa.package.fields import EMPTY_STRING, UNSENT
from tf2rank.vespa.package.phases import DROP_LIMIT

_FLAGS = {"outputs": "--output", "inputs": "--input", "shapes": "--shape"}

# A piece of text that is quick to look for, a pattern that must also fit, and the reason.
_ODD_FORMS = (
    ("<float>(d0[1]):[", r"reduce\(tensor<float>\(d0\[1\]\):\[", "a tensor of one float cell rounds to float32"),
    ("floor(", r"floor\(-?0\.0\)", "floor(0.0) is a zero that deployment does not fold away"),
    ("sqrt(-1.0)", "", "sqrt(-1.0) is NaN"),
    ("exp(1000.0)", "", "exp(1000.0) is infinity"),
    ("log(0.0)", "", "log(0.0) is minus infinity"),
    ("only_label", "", "only_label keeps Java from losing cells in the join"),
    ("if(isNan(attribute(", "", "an unset attribute is NaN, and gets the model's default"),
    (", count) == 0.0, constant(", "", "an empty value gets the model's default"),
    (f":{EMPTY_STRING}}}", "", f"{EMPTY_STRING} stands for the empty string"),
    (UNSENT, "", f"{UNSENT} stands for an input that was not sent"),
    ("f(a,b)(m", r"f\(a,b\)\(m(ax|in)\(a, b\)\)", "join makes max and min treat NaN alike in C++ and Java"),
    ("f(a,b)(", r"f\(a,b\)\((a [/%] b|pow\(a, b\))\)", "join keeps Java from swapping the operands"),
    (" * 1.0", r" \* 1\.0(?!\d)", "* 1.0 makes Java take the value for a plain number"),
    ("if(reduce(1.0, sum), 0.0, ", "", "the last term is 0, and names the inputs that the API requires"),
    (")(1.0))", r"rankingExpression\(\w+\) \* tensor", "multiplying by ones tells deployment a function's type"),
)


def header(source: Mapping[str, Any]) -> list[str]:
    """The source model's fingerprint and the options, one to a line."""
    lines = [f"Source model: fingerprint {source['fingerprint']}"] if "fingerprint" in source else []
    for key, default in asdict(Options()).items():
        value = source.get(key)
        if not value or value == default:
            continue
        flag = _FLAGS.get(key, f"--{key.replace('_', '-')}")
        values = [f"{name}={_plain(item)}" for name, item in value.items()] if isinstance(value, dict) else [value]
        lines += [f"Option: {flag}" if item is True else f"Option: {flag} {_plain(item)}" for item in values]
    return list(map(comment, lines))


def _plain(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else " ".join(str(value).split())


def comment(text: str) -> str:
    """A model's names may hold anything, and must not end the line."""
    return "# " + "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in text)


def about_function(text: str, is_check: bool) -> list[str]:
    reasons = ["0 where TensorFlow would raise an error; no phase computes it"] if is_check else []
    reasons += [reason for piece, pattern, reason in _ODD_FORMS if piece in text and re.search(pattern, text)]
    return [comment("; ".join(reasons))] if reasons else []


def about_phase(phase: str, settings: Mapping[str, str], is_override: bool) -> list[str]:
    reasons = ["the inherited phase would replace the model's order"] if is_override else []
    if phase != "first" and "isNan(" in settings["expression"]:
        reasons.append("a NaN would sort first here")
    if DROP_LIMIT in settings:
        reasons.append("the inherited drop limit is for other scores")
    return [comment("; ".join(reasons))] if reasons else []
