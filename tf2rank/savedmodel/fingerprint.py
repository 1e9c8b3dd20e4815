"""A short name for the content of a SavedModel, wherever it lies."""

import hashlib

from tf2rank.savedmodel import table_files
from tf2rank.savedmodel.model import SavedModel

_DIGITS = 16


def fingerprint(saved: SavedModel) -> str:
    """Of the graph, the assets and the checkpoint's index, which has a checksum of every weight."""
    graphs = sorted(saved.folder.glob("saved_model.pb*"))
    assets = [*sorted(saved.folder.glob("assets/**/*")), *sorted(saved.assets.values())]
    assets += sorted(saved.folder.glob(f"variables/{table_files.FOLDER}/*"))
    # A frozen graph may lie in a file of any name.
    digest = hashlib.sha256(b"" if graphs else saved._meta_graph.SerializeToString(deterministic=True))
    for path in dict.fromkeys(path.resolve() for path in [*graphs, *saved.folder.glob("variables/*.index"), *assets]):
        if path.is_file() and not path.name.startswith("."):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:_DIGITS]
