"""Responses as Vespa renders them for a package with --log-features. The caller says what the relevance is."""

import json
import math

import numpy as np

from tf2rank.evaluator import row_of
from tf2rank.ir.tensor_json import write_short
from tf2rank.model import runner_of


def hits_of(model, batch, relevance):
    package = runner_of(model).package
    fields = runner_of(model).encoder.fields(batch, list(package.accessors))
    hits = []
    for row in range(batch.row_count):
        features = {}
        for logged in package.logged:
            tensor = row_of(fields[logged.field], package.accessors[logged.field].field.type, row)
            if logged.cell is None and not tensor.type.is_scalar:
                features[logged.feature] = {"type": str(tensor.type), **write_short(tensor)}
            else:
                features[logged.feature] = _number(tensor.cells.flat[logged.cell or 0], None)
        hits.append(hit(row, relevance[row], features))
    return hits


def hit(number, relevance, features, **fields):
    fields = {"matchfeatures": features, **fields}
    return {"id": f"id:shop:doc::{number}", "relevance": _number(relevance, "-Infinity"), "fields": fields}


def _number(value, for_nan):
    return for_nan if math.isnan(value) else float(value)


def response(hits, **root):
    coverage = {"coverage": 100, "full": True}
    return {"root": {"id": "toplevel", "relevance": 1.0, "coverage": coverage, "children": hits, **root}}


def written(path, *values):
    path.write_text("".join(json.dumps(value, default=np.ndarray.tolist) + "\n" for value in values))
    return path
