"""A rank profile, as it is written or with all that it inherits. A stateless model has the same form."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tf2rank.errors import PackageError
from tf2rank.vespa.schema.fields import normal_type
from tf2rank.vespa.schema.syntax import STRING, Statement

PHASES = ("first", "second", "global")

_TYPE = r"tensor\s*(?:<[^<>]*>)?\s*\([^()]*\)|(?:double|float|long|string)\b"
_DECLARED = re.compile(rf"\s*(?:(?:query|constant)\s*\(\s*(\w+)\s*\)|(\w+))[ \t]*(?::?[ \t]*({_TYPE}))?[ \t]*(:\s*)?")
_WORD = re.compile(r"(?:(?:file|uri)\s*:\s*)?\S*")
_BRACKET = re.compile(rf"{STRING}|[][(){{}}]|\s+|\Z")


class Function(NamedTuple):
    parameters: tuple[str, ...]
    expression: str  # or "file:" and a name


class Declaration(NamedTuple):
    type: str
    value: str | None  # an input's default; a constant's literal, or "file:" and a path


@dataclass
class Profile:
    name: str
    path: Path
    parents: tuple[str, ...] = ()
    functions: dict[str, Function] = field(default_factory=dict)
    inputs: dict[str, Declaration] = field(default_factory=dict)  # by bare name
    constants: dict[str, Declaration] = field(default_factory=dict)
    properties: dict[str, str] = field(default_factory=dict)

    # By keys such as "second-phase.expression" and "second-phase.rerank-count". Each is inherited by itself.
    settings: dict[str, str] = field(default_factory=dict)

    # The lists "match-features", "summary-features" and "rank-features", and those of them that add to a parent's.
    features: dict[str, list[str]] = field(default_factory=dict)
    extended: set[str] = field(default_factory=set)

    # Of the profile as it is written: its statements such as `diversity`, `mutate` and `rank title: filter`.
    others: list[Statement] = field(default_factory=list)

    def expressions(self) -> list[str]:
        phases = [text for key, text in self.settings.items() if key.endswith(".expression")]
        listed = [feature for features in self.features.values() for feature in features]
        return [*(function.expression for function in self.functions.values()), *phases, *listed]

    def inheriting(self, parents: Sequence[Profile]) -> Profile:
        whole = Profile(self.name, self.path, self.parents)
        for part in (*parents, self):
            whole.functions |= part.functions
            whole.inputs |= part.inputs
            whole.constants |= part.constants
            whole.properties |= part.properties
            whole.settings |= part.settings
            for kind, features in part.features.items():
                is_replaced = part is self and kind not in self.extended
                whole.features[kind] = features if is_replaced else [*whole.features.get(kind, []), *features]
        return whole


def names_in(text: str | None) -> tuple[str, ...]:
    return tuple(re.findall(r"[\w.-]+", text or ""))


def profiles_in(block: Statement, path: Path) -> Iterator[Profile]:
    pending = [("", block)]
    for prefix, outer in pending:
        for head, statement in outer.matching(r"(?:rank-profile|model|precomputed) ([\w-]+)(?: inherits (.+))?"):
            yield _profile(prefix + head[1], names_in(head[2]), statement, path)
            pending.append((f"{prefix}{head[1]}.", statement))


def _profile(name: str, parents: tuple[str, ...], block: Statement, path: Path) -> Profile:
    profile = Profile(name, path, parents)
    for head, function in block.matching(r"(?:function|macro) (?:inline )?([^ (]+) ?\((.*)\)"):
        if head[1] in profile.functions:
            raise PackageError(f"{path} has a second function {head[1]}; remove one")
        profile.functions[head[1]] = Function(names_in(head[2]), function.setting("expression") or "")
    for head, declarations in block.matching("inputs|constants"):
        declared = profile.inputs if head[0] == "inputs" else profile.constants
        declared.update(_declarations(declarations.value))
    for head, phase in block.matching(r"(?:first|second|global|match)-phase"):
        profile.settings.update({f"{head[0]}.{setting.key}": setting.value for setting in phase.body})
    for head, listed in block.matching(r"((?:match|summary|rank)-features)( inherits .*)?"):
        profile.features.setdefault(head[1], []).extend(_features(listed.value))
        if head[2]:
            profile.extended.add(head[1])
    for _, properties in block.matching("rank-properties"):
        for inner in properties.body:
            key = re.sub(r"^\$(\w+)$", r"query(\1)", inner.head.strip("\"'"))
            profile.properties[key] = inner.value.strip("\"'")
    profile.others = [inner for _, inner in block.matching(r"diversity|mutate|(?:rank|rank-type|weight) [\w.]+")]
    return profile


def _declarations(text: str) -> Iterator[tuple[str, Declaration]]:
    """`name [type] [: value]`, any number to a line. A value may span lines."""
    position = 0
    while found := _DECLARED.match(text, position):
        declared, value, position = found[3] or "double", None, found.end()
        if text.startswith("{", position) and not found[4]:  # the old form: name { type: ... value: ... }
            position = _end_of_item(text, position)
            declared = next(iter(re.findall(_TYPE, text[found.end() : position])), declared)
        elif found[4]:
            word = _WORD.match(text, position)
            position = (
                word.end() if word and not text.startswith(("[", "{"), position) else _end_of_item(text, position)
            )
            value = text[found.end() : position]
        yield (
            found[1] or found[2],
            Declaration("double" if declared in ("float", "long") else normal_type(declared), value),
        )


def _end_of_item(text: str, start: int) -> int:
    """The first space that is outside brackets and quotes."""
    depth = 0
    for mark in _BRACKET.finditer(text, start):
        depth += (mark[0] in ("(", "[", "{")) - (mark[0] in (")", "]", "}"))
        if depth <= 0 and not mark[0].strip():
            return mark.start()
    return len(text)


def _features(text: str) -> Iterator[str]:
    """Each as a hit names it: without spaces, and a function by its bare name."""
    text, position = re.sub(r"\s+", " ", text).replace(" (", "("), 0
    while position < len(text):
        end = _end_of_item(text, position)
        feature = text[position:end].replace(" ", "").removesuffix("()")
        yield re.sub(r"^rankingExpression\((\w+)\)$", r"\1", feature)
        position = end + 1
