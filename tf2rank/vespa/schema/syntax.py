"""Schema text → a tree of statements, each `head`, `head: value` or `head { statements }`.

The tree has no list of what may stand where, so settings of later Vespa releases are read too.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tf2rank.errors import PackageError

STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""

_BLANK = re.compile(r"(?:\s++|#[^\n]*+)*+")
_HEAD = re.compile(rf"""(?:[^:{{}}()#\n"']++|\([^()]*+\)|{STRING}|[()"'])*+""")
_NUMBER = re.compile(r"[ \t]*-?\d[\d.]*(?=\s)")
_COMMENT = re.compile(rf"({STRING})|#[^\n]*")

# Blocks in a language of their own. They are kept as text, in `value`.
_OPAQUE = re.compile(
    r"(?:.* )?(?:expression|indexing|value)|inputs|constants|(?:match|summary|rank)-features(?: inherits .*)?"
)

# Vespa finds the end of an expression by its braces alone, even those in strings and comments.
_MARKS_IN_EXPRESSION = re.compile(r"[{}\n]")
_MARKS = re.compile(rf"{STRING}|#[^\n]*|\|\s*\n|[{{}}\n]")


@dataclass
class Statement:
    head: str  # with single spaces
    value: str = ""
    body: list[Statement] = field(default_factory=list)

    @property
    def key(self) -> str:
        """A setting's name. Flags may stand before it on its line, as in `fast-search distance-metric: angular`."""
        return self.head.rpartition(" ")[2]

    def matching(self, pattern: str) -> Iterator[tuple[re.Match[str], Statement]]:
        """The statements of the body whose whole head fits."""
        compiled = re.compile(pattern)
        return ((found, inner) for inner in self.body if (found := compiled.fullmatch(inner.head)))

    def setting(self, key: str) -> str | None:
        return next((inner.value for inner in reversed(self.body) if inner.key == key), None)


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise PackageError(f"cannot read {path}: {error.strerror}") from error


def parse(text: str, path: Path) -> Statement:
    """A statement whose body is the file's."""
    root = Statement("")
    opened = [(root, 0)]
    position = 0
    while (position := _after(_BLANK, text, position)) < len(text):
        if text[position] == "}":
            if len(opened) == 1:
                raise _unbalanced(path, text, position, "has a } that closes nothing")
            opened.pop()
            position += 1
            continue
        start, end = position, _after(_HEAD, text, position)
        statement = Statement(" ".join(text[start:end].split()))
        opened[-1][0].body.append(statement)
        brace = _after(_BLANK, text, end)
        if text.startswith(":", end):
            position = _read_value(statement, text, end + 1, one_line=True)
        elif not text.startswith("{", brace):
            position = end
        elif _OPAQUE.fullmatch(statement.head):
            position = _read_value(statement, text, brace + 1, one_line=False) + 1
            if position > len(text):
                raise _unbalanced(path, text, start, "opens a block that is never closed")
        else:
            opened.append((statement, start))
            position = brace + 1
    if len(opened) > 1:
        raise _unbalanced(path, text, opened[-1][1], "opens a block that is never closed")
    return root


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _read_value(statement: Statement, text: str, start: int, one_line: bool) -> int:
    """Returns where the value ends: at a brace that it did not open or, for `one_line`, at the end of the line."""
    is_expression = statement.key == "expression"
    end, depth = len(text), 0
    if one_line and statement.key not in ("expression", "indexing") and (number := _NUMBER.match(text, start)):
        end = number.end()  # another setting may follow on the same line
    else:
        for mark in (_MARKS_IN_EXPRESSION if is_expression else _MARKS).finditer(text, start):
            depth += (mark[0] == "{") - (mark[0] == "}")
            if depth < 0 or (one_line and mark[0] == "\n" and (is_expression or not depth)):
                end = mark.start()
                break
    statement.value = without_comments(text[start:end]).strip()
    return end


def without_comments(text: str) -> str:
    return _COMMENT.sub(r"\1", text) if "#" in text else text


def _unbalanced(path: Path, text: str, position: int, what: str) -> PackageError:
    line = text.count("\n", 0, position) + 1
    return PackageError(f"{path} is cut short, or its braces do not match: line {line} {what}; mend or restore it")
