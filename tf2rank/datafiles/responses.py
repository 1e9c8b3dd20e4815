"""Vespa's query responses as rows, one for each hit. Logged features get the names that pyvespa gives them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from tf2rank.datafiles.chunks import Block, Request, batched, keyed_block
from tf2rank.datafiles.logs import PREFIXES, Origin
from tf2rank.datafiles.names import simplified
from tf2rank.errors import InputError

_HIGHLIGHT = re.compile(r"</?hi>")
_ELLIPSIS = "<sep />"


def is_from_vespa(value: Any) -> bool:
    return _is_response(value) or (_is_hit(value) and not PREFIXES.keys().isdisjoint(value["fields"]))


def _is_response(value: Any) -> bool:
    root = value.get("root") if isinstance(value, dict) else None
    return isinstance(root, dict) and not root.keys().isdisjoint(("children", "coverage", "errors", "relevance"))


def _is_hit(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("fields"), dict)


def read_responses(values: Iterable[tuple[int, Any]], request: Request) -> Iterator[Block]:
    """`values` are whole responses or single hits, each with its line."""
    notes: list[str] = []
    has_hits = False
    roots: list[dict[str, Any]] = []  # the first of a query that matched documents
    ids = ["documentid"] + ["id"] * all(simplified(feature.name) != "id" for feature in request.features)
    for batch in batched(_hits(values, notes, roots), request.chunk_rows):
        has_hits = True
        block = keyed_block([_members(hit, ids) for hit, _ in batch])
        yield replace(block, origins=[origin for _, origin in batch], notes=notes, is_named=True)
    if not has_hits:
        raise InputError(_without_hits(notes, roots))


def _without_hits(notes: list[str], roots: list[dict[str, Any]]) -> str:
    if notes or not roots:
        return f"it holds no hits{f'; {notes[0]}' if notes else ', so the query matched no document'}"
    if roots[0].get("children"):
        return (
            "it holds only the results of grouping, which are not read; query without grouping, and with hits above 0"
        )
    return "it holds no hits, though the query matched documents; query with hits above 0, and a lower offset"


def _has_matches(root: dict[str, Any]) -> bool:
    return bool(root.get("children") or (_is_hit(root) and root["fields"].get("totalCount")))


def _hits(
    values: Iterable[tuple[int, Any]], notes: list[str], roots: list[dict[str, Any]]
) -> Iterator[tuple[dict[str, Any], Origin | None]]:
    for number, (line, value) in enumerate(values, 1):
        if not _is_response(value):
            if not _is_hit(value):
                raise InputError(f"line {line} is neither a response of Vespa nor a hit; remove it")
            yield value, None
            continue
        notes += (f"response {number} {problem}" for problem in _problems(value["root"]))
        if not roots and _has_matches(value["root"]):
            roots.append(value["root"])
        for position, hit in enumerate(_leaves(value["root"]), 1):
            yield hit, Origin(number, position)


def _leaves(root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The hits in their order, also those that federation has nested. The results of grouping are not ranked hits."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if not isinstance(node, dict) or str(node.get("id")).startswith("group:"):
            continue
        if isinstance(children := node.get("children"), list):
            waiting += reversed(children)
        elif node is not root:
            yield node


def _problems(root: dict[str, Any]) -> Iterator[str]:
    errors, coverage = root.get("errors"), root.get("coverage")
    for error in errors[:1] if isinstance(errors, list) else ():
        said = [error.get("summary"), error.get("message")] if isinstance(error, dict) else [error]
        yield f"has an error: {': '.join(map(str, filter(None, said))):.300}"
    if isinstance(coverage, dict) and coverage.get("full") is False:
        yield f"searched only {coverage.get('coverage', 'some ')!s:.10}% of the documents"


def _members(hit: dict[str, Any], ids: list[str]) -> dict[str, Any]:
    fields = hit["fields"] if _is_hit(hit) else {}
    members = {name: _stored(value) for name, value in fields.items() if name not in PREFIXES}
    for kind, prefix in PREFIXES.items():
        if isinstance(features := fields.get(kind), dict):
            members.update({prefix + name: "NaN" if value is None else value for name, value in features.items()})
    return {**dict.fromkeys(ids, hit.get("id")), **members, "relevance": hit.get("relevance")}


def _stored(value: Any) -> Any:
    """A summary field as it was fed. None where only a snippet of it is shown."""
    if isinstance(value, str):
        return None if _ELLIPSIS in value else _HIGHLIGHT.sub("", value)
    if isinstance(value, list):
        items = [_stored(item) if isinstance(item, str) else item for item in value]
        return None if None in items else items
    return value.get("values") if isinstance(value, dict) else value
