"""An application such as users have, and commands to run on it."""

import json

from click.testing import CliRunner

from tf2rank.cli import main

SERVICES = """<services version="1.0" xmlns:deploy="vespa">
    <container id="default" version="1.0"><search/><document-api/></container>
    <content id="content" version="1.0">
        <min-redundancy>1</min-redundancy>
        <documents>
            <document type="product" mode="index"/>
            <document type="seller" mode="index" global="true"/>
        </documents>
        <nodes count="1"/>
    </content>
</services>
"""
SELLER = """schema seller {
    document seller {
        field rating type float { indexing: attribute }
        field style type tensor<float>(s[4]) { indexing: attribute }
    }
}
"""
PRODUCT = """schema product {
    document product {
        field title type string {
            indexing: index | summary
            index: enable-bm25
        }
        field price type float { indexing: attribute }
        field stock type int { indexing: attribute }
        field created type long { indexing: attribute }
        field embedding type tensor<float>(x[4]) { indexing: attribute }
        field seller_ref type reference<seller> { indexing: attribute }
        # more fields
    }
    field twice type int { indexing: input stock * 2 | attribute }
    import field seller_ref.rating as rating {}
    import field seller_ref.style as style {}

    rank-profile base {
        inputs {
            query(q) tensor<float>(x[4])
            query(boost) double: 0.5
        }
        function scaled(t, by) { expression: t * by }
        function product() { expression: scaled(query(q) * attribute(embedding), query(boost)) }
        function text() { expression: bm25(title) + query(undeclared) }
        first-phase {
            expression: sum(product) + text
        }
        match-features { text }
    }
    # more profiles
}
"""


def shop(folder, fields="", profiles=""):
    app = folder / "shop"
    (app / "schemas").mkdir(parents=True, exist_ok=True)
    (app / "services.xml").write_text(SERVICES)
    (app / "schemas/seller.sd").write_text(SELLER)
    (app / "schemas/product.sd").write_text(PRODUCT.replace("# more profiles", profiles))
    declare(app, fields)
    return app


def declare(app, *fields):
    edit(app / "schemas/product.sd", "# more fields", "\n".join([*fields, "# more fields"]))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def profile(app, name="model"):
    """Its text, without comments and with single spaces."""
    lines = (app / f"schemas/product/{name}.profile").read_text().splitlines()
    return " ".join(word for line in lines for word in line.partition("#")[0].split())


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def json_lines(result):
    return list(map(json.loads, result.stdout.splitlines()))
