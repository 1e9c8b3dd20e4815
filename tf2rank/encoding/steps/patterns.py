"""Regular expressions, as RE2 runs them."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

from tf2rank.encoding.interface import Step
from tf2rank.encoding.steps.kinds import Prepared, Text, as_bytes, kind, need
from tf2rank.encoding.steps.text import of_each_string
from tf2rank.errors import ConversionError

# A pattern that can only mean one out of a set of ASCII characters, or with a plus a run of them.
_ASCII_SET = rb"(?:\\[dsw]|\[(?!\^)(?:\\[dswtnr]|\\[^0-9A-Za-z]|\[:[a-z]+:\]|[^\\\[\]])+\])(\+?)"

# What RE2 takes for one character when it steps over an empty match.
_CHARACTER = (
    rb"(?s)[\xc2-\xdf][\x80-\xbf]|\xe0[\xa0-\xbf][\x80-\xbf]|[\xe1-\xef][\x80-\xbf]{2}"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}|."
)


@kind("regex_full_match", pointwise=True)
def regex_full_match(x: Step, *, pattern: Text) -> Prepared:
    full_match = compile_pattern(as_bytes(pattern, "pattern")).fullmatch
    return of_each_string("bool", lambda text: full_match(text) is not None, x)


@kind("regex_replace", pointwise=True)
def regex_replace(x: Step, *, pattern: Text, rewrite: Text, replace_global: bool = True) -> Prepared:
    pattern, rewrite = as_bytes(pattern, "pattern"), as_bytes(rewrite, "rewrite")
    compiled = compile_pattern(pattern)
    if b"\\" not in rewrite and (found := ascii_set(pattern)):
        # Stripping punctuation is the common case, and many times quicker without RE2's Python layer.
        members, takes_runs = found
        if replace_global and not rewrite:
            return of_each_string("string", methodcaller("translate", None, members), x)
        same = re.compile(b"[" + re.escape(members) + b"]" + b"+" * takes_runs)
        return of_each_string("string", partial(same.sub, rewrite, count=0 if replace_global else 1), x)
    replace = _replace_all if replace_global else _replace_first
    return of_each_string("string", partial(replace, compiled.search, _rewriter(rewrite, compiled.groups)), x)


def ascii_set(pattern: bytes) -> tuple[bytes, bool] | None:
    """If the pattern is a set of ASCII characters: its members, and whether it takes a whole run of them."""
    shape = re.fullmatch(_ASCII_SET, pattern) if pattern.isascii() else None
    if not shape:
        return None
    matches = compile_pattern(pattern).fullmatch
    return bytes(code for code in range(128) if matches(bytes([code]))), bool(shape[1])


def compile_pattern(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ConversionError(f"{pattern!r} is not a regular expression: {error}") from error


def _rewriter(rewrite: bytes, groups: int) -> Callable[[Any], bytes]:
    """The function from a match to its replacement, in which \\0 to \\9 stand for groups."""
    parts: list[bytes | int] = []
    for part in re.findall(rb"(?s)\\.?|[^\\]+", rewrite):
        if part == b"\\\\" or not part.startswith(b"\\"):
            parts.append(part.removeprefix(b"\\"))
        else:
            need(part[1:].isdigit() and int(part[1:]) <= groups, f"{part!r} in the rewrite names no group")
            parts.append(int(part[1:]))
    return lambda match: b"".join([part if isinstance(part, bytes) else match.group(part) or b"" for part in parts])


def _replace_first(search: Callable[..., Any], rewrite: Callable[[Any], bytes], text: bytes) -> bytes:
    match = search(text)
    return text if match is None else text[: match.start()] + rewrite(match) + text[match.end() :]


def _replace_all(search: Callable[..., Any], rewrite: Callable[[Any], bytes], text: bytes) -> bytes:
    """Unlike Python's `sub`, RE2 allows no empty match right after another match."""
    pieces = []
    position, last_end = 0, -1
    while match := search(text, position):
        start, end = match.span()
        if start != end or start != last_end:
            pieces += [text[position:start], rewrite(match)]
            position = last_end = end
        elif character := re.compile(_CHARACTER).match(text, position):
            pieces.append(character[0])
            position = character.end()
        else:
            break
    return b"".join([*pieces, text[position:]])
