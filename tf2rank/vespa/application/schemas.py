"""Just enough reading of an application's schemas to know their fields."""

import re
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from tf2rank.errors import ExpressionError, PackageError
from tf2rank.ir.types import parse_type
from tf2rank.vespa.package.deployment import Deployment

_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|#.*')
_FIELD = re.compile(r"(?<![\w-])field\s+(\w+)\s+type\s+(tensor\s*(?:<\s*\w+\s*>)?\s*\([^()]*\)|[\w<>,\s]{1,200}?)\s*\{")
_IMPORTED = re.compile(r"\bimport\s+field\s+\S+\s+as\s+(\w+)")
_PARENTS = re.compile(r"\b(?:schema|search|document)\s+\w+\s+inherits\s+([\w,\s]+)\{")
_STRUCT = re.compile(r"(?<![\w-])(?:struct|annotation)\s+\w+[\w,\s]{0,200}\{")
_INDEXING = re.compile(r"\bindexing\s*(?::([^\n}]*)|\{([^}]*))")
_BRACE = re.compile(r"[{}]")


@dataclass(frozen=True)
class SchemaField:
    type: str | None  # None if it is imported from another document
    is_attribute: bool
    body: str


def choose_schema(application: Path, wanted: str | None) -> str:
    if not (application / "services.xml").is_file():
        raise PackageError(f"{application} is not a Vespa application: it has no services.xml. To make one, use -o")
    names = sorted(path.stem for path in application.glob("schemas/*.sd"))
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise PackageError(f"{application} has no schema in schemas/ to add a rank profile to; write one first")
    problem = "has several schemas" if wanted is None else f"has no schema {wanted!r}"
    raise PackageError(f"{application} {problem}; choose with --schema among: {', '.join(names)}")


def without_comments(path: Path) -> str:
    try:
        return _STRING_OR_COMMENT.sub("", path.read_text("utf-8-sig", errors="replace"))
    except OSError as error:
        raise PackageError(f"cannot read {path}: {error.strerror}") from error


def schema_fields(application: Path, schema: str) -> dict[str, SchemaField]:
    """The schema's fields, with those that it inherits."""
    fields: dict[str, SchemaField] = {}
    family = [schema]
    for name in family:
        path = application / "schemas" / f"{name}.sd"
        text = without_comments(path) if path.is_file() else ""
        for parent in re.findall(r"\w+", " ".join(_PARENTS.findall(text))):
            if parent not in family:
                family.append(parent)
        while struct := _STRUCT.search(text):
            text = text[: struct.start()] + text[_end_of_block(text, struct.end()) + 1 :]
        for field in _FIELD.finditer(text):
            body = text[field.end() : _end_of_block(text, field.end())]
            indexing = " ".join("".join(parts) for parts in _INDEXING.findall(body))
            is_attribute = re.search(r"\battribute\b", indexing) is not None
            fields.setdefault(field[1], SchemaField(_normal_type(field[2]), is_attribute, body))
        for imported in _IMPORTED.findall(text):
            fields.setdefault(imported, SchemaField(None, True, ""))
    return fields


def _end_of_block(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    return len(text)


def _normal_type(text: str) -> str:
    try:
        return str(parse_type(text))
    except ExpressionError:
        return "".join(text.split())


def fitted_to(deployment: Deployment, application: str | PathLike[str], schema: str | None = None) -> Deployment:
    """The deployment for a model that is to be added to an application: its bindings follow the types there."""
    if deployment.stateless:
        return deployment
    name = choose_schema(Path(application), schema)
    mentioned = set(re.findall(r"\w+", " ".join(deployment.bindings.values())))
    fields = schema_fields(Path(application), name)
    declared = {f"attribute({key})": field.type for key, field in fields.items() if key in mentioned and field.type}
    return replace(deployment, schema=name, declared=declared)
