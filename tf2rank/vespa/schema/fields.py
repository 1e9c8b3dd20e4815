"""The fields that one schema file declares."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tf2rank.errors import ExpressionError
from tf2rank.ir.types import parse_type
from tf2rank.vespa.schema.syntax import STRING, Statement

_INDEXING_WORD = re.compile(rf"{STRING}|\w+|\S")


@dataclass(frozen=True)
class SchemaField:
    name: str
    type: str | None  # None if it is imported from a field that cannot be found
    path: Path
    is_attribute: bool = False
    is_indexed: bool = False
    has_bm25: bool = False
    distance_metric: str = "euclidean"

    # It is in the document. One that is imported, or that indexing computes from others, cannot be fed.
    is_fed: bool = False
    is_transformed: bool = False  # its attribute does not hold the value that was fed


def normal_type(text: str) -> str:
    try:
        return str(parse_type(text))
    except ExpressionError:
        return "".join(text.split())


def fields_in(block: Statement, path: Path, is_document: bool) -> Iterator[SchemaField]:
    for head, statement in block.matching(r"field (\w+) type (.+)"):
        name, declared = head[1], normal_type(head[2])
        outputs = _outputs(statement.setting("indexing") or "", name)
        metrics = [block.setting("distance-metric") for _, block in statement.matching(r"attribute(?: \w+)?")]
        index_settings = [
            text for _, index in statement.matching(r"index(?: \w+)?") for text in (index.value, *_heads(index))
        ]
        yield SchemaField(
            name,
            declared,
            path,
            is_attribute=("attribute", name) in outputs,
            is_indexed=("index", name) in outputs,
            has_bm25=any("enable-bm25" in text for text in index_settings),
            distance_metric=next((metric.split()[0].lower() for metric in metrics if metric), "euclidean"),
            is_fed=is_document,
            is_transformed=is_document and _transforms(statement.setting("indexing") or "", name),
        )
        for kind, other in outputs:
            if kind == "attribute" and other != name:
                yield SchemaField(other, declared, path, is_attribute=True)


def _heads(block: Statement) -> list[str]:
    return [inner.head for inner in block.body]


def _transforms(script: str, field: str) -> bool:
    passing = re.compile(rf"(?:attribute|index|summary)(?: \w+)?|input(?: {field})?|set_language|passthrough|echo|")
    for statement in " ".join(_INDEXING_WORD.findall(script)).split(";"):
        steps = [step.strip() for step in statement.split("|")]
        stores = [at for at, step in enumerate(steps) if ("attribute", field) in _outputs(step, field)]
        if stores and not all(map(passing.fullmatch, steps[: stores[-1] + 1])):
            return True
    return False


def _outputs(script: str, field: str) -> list[tuple[str, str]]:
    """Where an indexing script stores its value, and under what name."""
    words = ["|", *_INDEXING_WORD.findall(script), "|"]
    return [
        (word, after if after.isidentifier() else field)
        for before, word, after in zip(words, words[1:], words[2:], strict=False)
        if word in ("attribute", "index") and not before.isidentifier()
    ]
