"""Whether `vespa deploy` would take a model's files, and serve its schema."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from tf2rank.vespa.package.layout import IGNORE_FILE, main_path
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.schema import Profile, Schema
from tf2rank.vespa.schema.syntax import read_text


def needed_files(package: Package, own: Profile) -> list[str]:
    is_model = package.options.stateless
    paths = ["services.xml", main_path(package.options), *([] if is_model else [f"schemas/{package.schema}.sd"])]
    for constant in own.constants.values():
        if (constant.value or "").startswith("file"):
            paths.append(("models/" if is_model else "") + (constant.value or "").partition(":")[2].strip())
    for function in own.functions.values():
        if function.expression.startswith("file:"):
            stem = function.expression.removeprefix("file:").strip().removesuffix(".expression")
            paths.append(f"{'models' if is_model else 'schemas'}/{stem}.expression")
    return paths


def ignored(root: Path, paths: Iterable[str]) -> Iterator[str]:
    """A sentence for each line of .vespaignore that keeps one of these files out."""
    lines = read_text(root / IGNORE_FILE).splitlines() if (root / IGNORE_FILE).is_file() else []
    files = list(paths)
    for pattern in (line.strip() for line in lines):
        if path := next((path for path in files if _matches(pattern, path)), None):
            yield f"the line {pattern!r} of {IGNORE_FILE} keeps {path} out of `vespa deploy`, and Vespa needs it"


def _matches(pattern: str, path: str) -> bool:
    """As Vespa's CLI does: from the application's root, with no * across a slash, and a folder with all it holds."""
    if pattern.endswith("/"):
        return path.startswith(pattern)
    wanted, parts = pattern.replace("[^", "[!").split("/"), PurePosixPath(path).parts
    return len(wanted) <= len(parts) and all(map(fnmatchcase, parts, wanted))


def is_served(schema: Schema) -> bool:
    """True also where services.xml includes other files, which may list the document type."""
    listed = schema.application.document_types
    return listed is None or any(one.name in listed for one in (schema, *schema.descendants))
