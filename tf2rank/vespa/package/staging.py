"""What both kinds of save do before anything appears: write the model's files, read them back, and heed --strict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tf2rank.errors import ConversionError, Error
from tf2rank.vespa.package.constants import check_constant
from tf2rank.vespa.package.layout import Layout
from tf2rank.vespa.package.manifest import open_manifest
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.package.reader import read_model
from tf2rank.vespa.package.writer import Change


@dataclass(frozen=True)
class Saved:
    package: Package  # as it was written, which for an application means fitted to it
    warnings: list[str]
    notes: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)  # the declarations of the fields that the schema lacks
    offered: Sequence[str] = ()  # the application's functions and features that an input may be named after


class Warned(ConversionError):
    """A strict conversion had warnings."""


def refuse_warnings(warnings: Sequence[str]) -> None:
    if warnings:
        listed = "".join(f"\n  - {warning}" for warning in warnings)
        raise Warned(f"--strict allows no warning, so nothing was written:{listed}")


def stage(change: Change, layout: Layout) -> dict[str, str]:
    """Returns each file's digest. The main file is the last to appear."""
    digests = {path: change.write(path, chunks) for path, chunks in layout.files()}
    change.write(layout.manifest, [layout.manifest_content(digests)], before=layout.main)
    try:
        _ = read_model(change.staged, open_manifest(change.staged, layout.manifest), check_constant).program
    except Error as error:
        raise RuntimeError(
            "tf2rank cannot read back the package that it made, so nothing was saved. This is a bug in tf2rank, "
            "not a fault of your model: please report it"
        ) from error
    return digests
