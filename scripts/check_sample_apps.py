"""Adds a model to some of Vespa's sample applications, and has Vespa's own code judge each.

    git clone https://github.com/vespa-engine/sample-apps
    python scripts/check_sample_apps.py sample-apps

Each application is copied, and no file of it is edited. commerce-product-ranking needs the ONNX file that its README
downloads. The models are small Keras networks with random weights.
"""

import re
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import keras

import tf2rank
from tf2rank.vespa.application.into import remove
from tf2rank.vespa.schema import Application

BY_NAME = {"bind_by_name": True, "log_features": True}

# The application, its schema, the width of each input (0 for a word), and the options.
CASES = [
    (
        "rag-blueprint/app",
        "doc",
        dict.fromkeys(["bm25(title)", "bm25(chunks)", "max_chunk_sim_scores", "modified_freshness", "open_count"], 1)
        | {"firstPhase": 1, "favorite": 1},
        {"inherits": "second-with-gbdt", "phase": "second", **BY_NAME},
    ),
    (
        "commerce-product-ranking/application",
        "product",
        dict.fromkeys(["bm25(title)", "fieldMatch(title).proximity", "bi_encoder", "max_title_significance"], 1)
        | {"q_title": 384, "title_embedding": 384, "brand": 0},
        {"inherits": "features", "query": ["q_title"], "first_phase": "bm25(title) + bi_encoder", **BY_NAME},
    ),
    (
        "album-recommendation/app",
        "music",
        {"year": 1, "match": 2},
        {
            "inherits": "rank_albums",
            "phase": "global",
            "bind": {"match": "[bm25(album), sum(query(user_profile) * attribute(category_scores))]"},
        },
    ),
    (
        "news/app-7-parent-child/src/main/application",
        "news",
        {"user_embedding": 50, "embedding": 50, "category": 0, "category_ctr": 1, "clicks": 1},
        {"inherits": "recommendation_with_global_category_ctr", "query": ["user_embedding"], "phase": "second"}
        | BY_NAME,
    ),
    (
        "text-search/app",
        "msmarco",
        dict.fromkeys(["bm25(title)", "bm25(body)", "nativeRank(url)", "queryTermCount"], 1),
        {"inherits": "bm25", "rerank_count": 200, **BY_NAME},
    ),
]


def export(features, folder):
    widths = {re.sub(r"\W", "_", name): width for name, width in features.items()}  # as a signature spells them
    inputs = {
        name: keras.Input([width or 1], dtype="float32" if width else "string", name=name)
        for name, width in widths.items()
    }
    words = keras.layers.StringLookup(vocabulary=["acme", "news", "sports"], output_mode="one_hot")
    columns = [given if widths[name] else keras.ops.cast(words(given), "float32") for name, given in inputs.items()]
    hidden = keras.layers.Dense(8, activation="tanh")(keras.layers.Concatenate()(columns))
    model = keras.Model(inputs, {"score": keras.layers.Dense(1)(hidden)})
    model.export(str(folder), verbose=False)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check(checkout, scratch, path, schema, widths, options):
    app, saved = shutil.copytree(checkout / path, scratch / "app"), scratch / "saved"
    before = contents(app)
    export(widths, saved)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        lacking = tf2rank.convert(saved, name="neural", **options).save_into(app, schema)
    report = tf2rank.verify(saved, package=app, engine="vespa")
    remove(app, "neural")
    problems = [*lacking, *([] if report else [str(report)]), *([] if contents(app) == before else ["files changed"])]
    print(f"{path}: {'; '.join(problems) or 'agrees in Vespa, and is as it was after remove'}")
    for warning in (warning for warning in caught if warning.category is UserWarning):
        print(f"  Warning: {warning.message}")
    return not problems


def read_every_schema(checkout):
    applications = [Application(folder) for folder in sorted({path.parents[1] for path in checkout.rglob("*.sd")})]
    schemas = [application.schema(name) for application in applications for name in application.schema_names]
    profiles = [schema.resolved(profile.name) for schema in schemas for profile in schema.own_profiles]
    fields = sum(len(schema.fields) for schema in schemas)
    print(f"Read {len(schemas)} schemas, with {fields} fields and {len(profiles)} rank profiles.")


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    checkout, passed = Path(sys.argv[1]), []
    read_every_schema(checkout)
    keras.utils.set_random_seed(0)
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            passed.append(check(checkout, Path(scratch), *case))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
