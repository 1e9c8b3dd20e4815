"""An application's schemas, each read when it is first asked for."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tf2rank.errors import PackageError
from tf2rank.vespa.schema.fields import SchemaField, fields_in, normal_type
from tf2rank.vespa.schema.profiles import Profile, names_in, profiles_in
from tf2rank.vespa.schema.spelling import did_you_mean
from tf2rank.vespa.schema.syntax import Statement, parse, read_text, without_comments

_BUILT_IN_PROFILES = ("default", "unranked")


class Application:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._schemas: dict[str, Schema] = {}

    @cached_property
    def schema_names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("schemas/*.sd") if not path.name.startswith("."))

    def schema(self, name: str) -> Schema:
        if name not in self._schemas:
            self._schemas[name] = Schema(self, name)
        return self._schemas[name]

    def require_services(self) -> None:
        if (self.folder / "services.xml").is_file():
            return
        inner = [path for path in ("app", "application", "src/main/application") if self._has_services(path)]
        remedy = f"Did you mean {self.folder / inner[0]}?" if inner else "To make one, use -o"
        raise PackageError(f"{self.folder} is not a Vespa application: it has no services.xml. {remedy}")

    def _has_services(self, path: str) -> bool:
        return (self.folder / path / "services.xml").is_file()

    def choose_schema(self, wanted: str | None) -> Schema:
        self.require_services()
        names = self.schema_names
        if wanted in names or (wanted is None and len(names) == 1):
            return self.schema(wanted or names[0])
        if not names:
            raise PackageError(f"{self.folder} has no schema in schemas/ to add a rank profile to; write one first")
        problem = "has several schemas" if wanted is None else f"has no schema {wanted!r}{did_you_mean(wanted, names)}"
        raise PackageError(f"{self.folder} {problem}; choose with --schema among: {', '.join(names)}")

    @cached_property
    def query_types(self) -> dict[str, str]:
        """The inputs that query profile types declare, by bare name. They hold for every rank profile."""
        types = {}
        for path in sorted(self.folder.glob("search/query-profiles/types/*.xml")):
            for attributes in _elements(path, "field"):
                if name := re.search(r"\bquery\((\w+)\)$", attributes.get("name", "")):
                    declared = normal_type(attributes.get("type", ""))
                    types[name[1]] = declared if declared.startswith(("tensor", "string")) else "double"
        return types

    @property
    def evaluates_models(self) -> bool:
        return bool(_elements(self.folder / "services.xml", "model-evaluation"))

    @property
    def document_types(self) -> set[str] | None:
        """Those that services.xml lists. None if it includes other files."""
        path = self.folder / "services.xml"
        if _elements(path, "preprocess:include"):
            return None
        return {attributes.get("type", "") for attributes in _elements(path, "document")}

    def expression(self, text: str) -> str:
        """The text itself, or that of the file which it names."""
        if not text.startswith("file:"):
            return text
        name = text.removeprefix("file:").strip().removesuffix(".expression")
        return without_comments(read_text(self.folder / "schemas" / f"{name}.expression"))


def _elements(path: Path, tag: str) -> list[dict[str, str]]:
    """The attributes of each. Like Vespa, this takes prefixes such as deploy: that the file does not declare."""
    from xml.parsers import expat

    found: list[dict[str, str]] = []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda name, attributes: found.append(attributes) if name == tag else None
    try:
        parser.Parse(read_text(path), True)
    except expat.ExpatError as error:
        raise PackageError(f"{path} is not well-formed XML ({error}); mend it first") from error
    return found


class Schema:
    def __init__(self, application: Application, name: str) -> None:
        self.application, self.name = application, name
        self.path = application.folder / "schemas" / f"{name}.sd"
        root = parse(read_text(self.path), self.path)
        heading, self._block = next(root.matching(r"(?:schema|search) [\w-]+(?: inherits (.+))?"), (None, root))
        documents = self._block.matching(r"document(?: (?!inherits )[\w-]+)?(?: inherits (.+))?")
        document, self._document = next(documents, (None, Statement("")))
        self._schema_parents = names_in(heading[1] if heading else None)
        self._document_parents = names_in(document[1] if document else None)

    @cached_property
    def family(self) -> list[Schema]:
        """It, and then the schemas that it or its document inherits."""
        return self._ancestors(through_documents=True)

    @cached_property
    def descendants(self) -> list[Schema]:
        """The others that have it in their family."""
        schemas = map(self.application.schema, self.application.schema_names)
        return [schema for schema in schemas if self in schema.family[1:]]

    def _ancestors(self, through_documents: bool) -> list[Schema]:
        found = [self]
        for schema in found:
            for name in (*schema._schema_parents, *(schema._document_parents if through_documents else ())):
                if name in self.application.schema_names and self.application.schema(name) not in found:
                    found.append(self.application.schema(name))
        return found

    @cached_property
    def _declared(self) -> dict[str, SchemaField]:
        """A document inherits only what is in the other document. A schema inherits the rest too."""
        blocks = [(schema, schema._document, True) for schema in self.family]
        blocks += [(schema, schema._block, False) for schema in self._ancestors(through_documents=False)]
        fields: dict[str, SchemaField] = {}
        for schema, block, is_document in blocks:
            for field in fields_in(block, schema.path, is_document):
                fields.setdefault(field.name, field)
        return fields

    @cached_property
    def _imports(self) -> dict[str, tuple[str, str]]:
        """For each imported field, the reference that leads to it and its name there."""
        return {
            head[3]: (head[1], head[2])
            for schema in self._ancestors(through_documents=False)
            for head, _ in schema._block.matching(r"import field (\w+) ?\. ?([\w.]+) as (\w+)")
        }

    @cached_property
    def fields(self) -> dict[str, SchemaField]:
        """Its own, inherited and imported ones."""
        return self._declared | {name: self._imported(name) for name in self._imports}

    def _imported(self, name: str) -> SchemaField:
        schema, there, seen = self, name, set()
        while there in schema._imports and (schema, there) not in seen:
            seen.add((schema, there))
            through, there = schema._imports[there]
            reference = schema._declared.get(through)
            parent = ((reference and reference.type) or "").removeprefix("reference<").removesuffix(">")
            if parent not in self.application.schema_names:
                break
            schema = self.application.schema(parent)
            if there in schema._declared:
                return replace(schema._declared[there], name=name, is_fed=False)
        return SchemaField(name, None, self.path, is_attribute=True)

    @cached_property
    def own_profiles(self) -> list[Profile]:
        """As they are written, in the schema's file and in its folder."""
        paths = sorted(path for path in self.path.with_suffix("").rglob("*.profile") if not path.name.startswith("."))
        blocks = [(self._block, self.path), *((parse(read_text(path), path), path) for path in paths)]
        return [profile for block, path in blocks for profile in profiles_in(block, path)]

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        """All that one of its profiles may inherit, as they are written."""
        built_in = {name: Profile(name, self.path) for name in _BUILT_IN_PROFILES}
        return built_in | {profile.name: profile for schema in self.family[::-1] for profile in schema.own_profiles}

    @property
    def constants(self) -> dict[str, str]:
        """The types of those that are declared outside any profile."""
        blocks = (found for schema in self.family for found in schema._block.matching(r"constant (\w+)"))
        return {head[1]: normal_type(block.setting("type") or "double") for head, block in blocks}

    def lineage(self, name: str) -> list[Profile]:
        """The profile and all that it inherits, each after its parents."""
        done: dict[int, Profile] = {}
        path = [self.profiles[name]]
        while path:
            waiting = [parent for parent in self._parents(path[-1]) if id(parent) not in done]
            if not waiting:
                done[id(path[-1])] = path[-1]
                path.pop()
            elif any(profile is waiting[0] for profile in path):
                raise PackageError(
                    f"rank profile {waiting[0].name} in {waiting[0].path} inherits itself; mend it first"
                )
            else:
                path.append(waiting[0])
        return list(done.values())

    def resolved(self, name: str) -> Profile:
        """The profile with all that it inherits."""
        whole: dict[int, Profile] = {}
        for profile in self.lineage(name):
            whole[id(profile)] = profile.inheriting([whole[id(parent)] for parent in self._parents(profile)])
        return whole[id(self.profiles[name])]

    def _parents(self, profile: Profile) -> list[Profile]:
        return [self._parent(profile, name) for name in profile.parents]

    def _parent(self, child: Profile, name: str) -> Profile:
        if name == child.name:  # it extends the profile of that name in an inherited schema
            namesakes = [profile for schema in self.family for profile in schema.own_profiles if profile.name == name]
            later = namesakes[namesakes.index(child) + 1 :]
            return later[0] if later else self._nothing
        if name not in self.profiles:
            raise PackageError(
                f"rank profile {child.name} in {child.path} inherits {name}, which the schema lacks"
                f"{did_you_mean(name, self.profiles)}; mend it first"
            )
        return self.profiles[name]

    @cached_property
    def _nothing(self) -> Profile:
        return Profile("", self.path)
