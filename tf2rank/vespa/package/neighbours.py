"""The document fields that a model has in common with other models, and with its own earlier version."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from tf2rank.encoding.validation import validated
from tf2rank.errors import Error, PackageError
from tf2rank.vespa.package.manifest import Manifest, all_models, open_manifest
from tf2rank.vespa.package.reader import read_model
from tf2rank.vespa.package.recipes import Stored


def models_in(root: Path, schemas: Collection[str]) -> list[Manifest]:
    """Those that rank one of the schemas. A model without its manifest cannot be fed, so it claims nothing."""
    paths = [path for main, path in all_models(root).items() if main.parent.name in schemas]
    return [open_manifest(root, path) for path in paths if (root / path).exists()]


def stored_by(root: Path, model: Manifest) -> dict[str, Stored]:
    """The first release did not list them, so such a model is read."""
    with suppress(AttributeError, KeyError, ValueError):
        return {name: validated(Stored, entry) for name, entry in model.content["stored"].items()}
    with suppress(Error):
        return read_model(root, model).stored
    return {}


def claims(root: Path, models: Iterable[Manifest]) -> dict[str, list[tuple[str, Stored]]]:
    """For each field's name in lower case, as Vespa compares them: the models that read it, and as what."""
    found: dict[str, list[tuple[str, Stored]]] = {}
    for model in models:
        for name, stored in stored_by(root, model).items():
            found.setdefault(name.lower(), []).append((model.name, stored))
    return found


def rival(ours: Stored, others: Iterable[tuple[str, Stored]]) -> str | None:
    """A model that needs other values in the field."""
    for model, theirs in others:
        if ours.recipe != theirs.recipe or (ours.metric and theirs.metric not in ("", ours.metric)):
            return model
    return None


def require_no_sharing(stored: Mapping[str, Stored], root: Path, models: Iterable[Manifest]) -> None:
    taken = claims(root, models)
    for name, ours in stored.items():
        if model := rival(ours, taken.get(name.lower(), ())):
            raise PackageError(
                f"the model {model} in {root} needs other values in the field {name}; give this model a field of its "
                f"own with --bind '{ours.field}=attribute(NEW)', or take that one out with `tf2rank remove`"
            )


def changes_for_documents(earlier: Mapping[str, Stored], stored: Mapping[str, Stored]) -> list[str]:
    """What replacing a model means for the documents that are already fed."""
    kept = {name: (earlier[name], ours) for name, ours in stored.items() if name in earlier}
    warnings = []
    retyped = [name for name, (old, new) in kept.items() if old.type != new.type and old.is_fed and new.is_fed]
    changed = [name for name, (old, new) in kept.items() if old.recipe != new.recipe and new.is_fed]
    added = [name for name, ours in stored.items() if earlier and name not in earlier and ours.is_derived]
    if stale := list(dict.fromkeys([*changed, *retyped, *added])):
        warnings.append(
            f"documents must be fed again: this version needs new values in {', '.join(stale)}, and scores are wrong "
            "until then. To keep the earlier version serving meanwhile, add this one under another --name"
        )
    for name, (old, new) in kept.items():
        if name in retyped:
            warnings.append(f"field {name} changes from {old.type} to {new.type}; {override('field-type-change')}")
        if old.metric and new.metric and old.metric != new.metric:
            change = f"the distance metric of {name} changes from {old.metric} to {new.metric}"
            warnings.append(f"{change}; {override('hnsw-settings-change')}")
    return warnings


def override(name: str) -> str:
    return f'Vespa will ask for <allow until="YYYY-MM-DD">{name}</allow> in validation-overrides.xml'
