"""Dynamic embeddings that Recommenders Addons' FileSystemSaver wrote beside the checkpoint, as bare arrays."""

import math
import re
from pathlib import Path

import numpy as np

from tf2rank.errors import SavedModelError
from tf2rank.savedmodel.dtypes import Array
from tf2rank.savedmodel.files import LFS_POINTER_BYTES, open_file, refuse_lfs_pointer
from tf2rank.savedmodel.graph import GraphNode

FOLDER = "TFRADynamicEmbedding"
_DTYPES = ("int8", "int32", "int64", "float16", "float32", "float64")


def read_table_files(variables: Path, table: GraphNode) -> tuple[Array, Array] | None:
    """The keys and values from the files of all workers, if there are any."""
    pattern = re.compile(re.escape(table.name.replace("/", "_")) + r"_rank(\d{1,6})_size(\d{1,6})-keys")
    found = [match for path in sorted(variables.glob(f"{FOLDER}/*-keys")) if (match := pattern.fullmatch(path.name))]
    if not found:
        return None
    if sorted((int(match[1]), int(match[2])) for match in found) != [(rank, len(found)) for rank in range(len(found))]:
        raise SavedModelError(f"{variables / FOLDER} lacks some worker's part of {table.name!r}. Copy them all there.")
    shape = table.attrs.get("value_shape")
    if not isinstance(shape, tuple) or None in shape:
        raise SavedModelError(f"Table {table.name!r} has no fixed size of its vectors. Export the model again.")
    all_keys, all_values = [], []
    for path in (variables / FOLDER / match[0] for match in found):
        keys = _read(path, table.attrs.get("key_dtype"))
        values = _read(path.with_name(f"{path.name.removesuffix('-keys')}-values"), table.attrs.get("value_dtype"))
        if len(values) != len(keys) * math.prod(shape):
            raise SavedModelError(f"{path} and its file of values differ in length. Copy or export the model again.")
        all_keys.append(keys)
        all_values.append(values.reshape(len(keys), *shape))
    return np.concatenate(all_keys), np.concatenate(all_values)


def _read(path: Path, dtype: object) -> Array:
    if dtype not in _DTYPES:
        raise SavedModelError(f"{path} holds values of type {dtype}. Export the model without a FileSystemSaver.")
    with open_file(path) as file:
        refuse_lfs_pointer(path, file.read(LFS_POINTER_BYTES))
        file.seek(0)
        return np.fromfile(file, np.dtype(str(dtype)).newbyteorder("<"))
