import pytest

from tests.recorded import MODELS
from tests.vespa.application.shop import edit, shop
from tests.vespa.models import package_of, tensor_input, two_towers
from tf2rank.errors import PackageError
from tf2rank.ir.nodes import Call, Number, Side
from tf2rank.ir.program import Program
from tf2rank.vespa.application.into import save_into
from tf2rank.vespa.package.edits import find_edits
from tf2rank.vespa.package.reader import read_package
from tf2rank.vespa.package.saving import save

PROFILE, SCHEMA = "schemas/product/model.profile", "schemas/product.sd"
BINDINGS = {"item": "[bm25(title), attribute(price), text, query(boost)]"}
END = "rerank-count: 10\n    }"


@pytest.fixture
def app(tmp_path):
    save_into(package_of(two_towers(), bindings=BINDINGS, inherits="base", rerank_count=10), shop(tmp_path), "product")
    return tmp_path / "shop"


def edits(app):
    return find_edits(app, read_package(app, check_weights=False))


@pytest.mark.parametrize(
    ("file", "old", "new", "message", "loads"),
    [
        (PROFILE, "bm25(title), attribute(price)", "attribute(price), bm25(title)", "should give the input", True),
        (PROFILE, "38, model_y)", "38, 0 - model_y)", "second phase is no longer model_y", False),
        (PROFILE, END, END + "\nglobal-phase { expression: text }", "global phase replaces", False),
        (PROFILE, END, END + "\nfirst-phase { expression: random }", "picks the hits", True),
        (PROFILE, END, END + "\nfunction text() { expression: 1 }", "stands in for", True),
        (PROFILE, "if(isNan(model_y), -1e+38, model_y)", "model_y", "NaN sorts first", True),
        (PROFILE, "count: 10", "count: 1", "rerank-count", True),
        (PROFILE, "count: 10", "count: 10\nrank-score-drop-limit: 0.0", "drop-limit", True),
        (PROFILE, "(user) tensor<float>(d0[3])", "(user) tensor<float>(x[3])", "declared as", True),
        (PROFILE, "(user) tensor<float>(d0[3])", "(user) tensor<float>(d0[3]): [1, 0, 0]", "default", True),
        (SCHEMA, "double: 0.5", "double: 0.6", "default of query(boost)", True),
        (SCHEMA, "match-features", "global-phase { expression: text }\nmatch-features", "global phase replaces", True),
        (SCHEMA, "function text", "function other", "no longer has it", True),
        (SCHEMA, "field price", "field cost", "lacks the field price", True),
        (SCHEMA, "price type float", "price type string", "of type string", True),
        (SCHEMA, "float { indexing: attribute", "float { indexing: summary", "no attribute", True),
        (SCHEMA, "document product {", "document product", "braces", True),
        (SCHEMA, "field price", "field cost", "field price type float {\n    indexing: attribute", True),
        (SCHEMA, "first-phase {\n            expression: sum(product) + text\n        }", "", "first phase", True),
        (SCHEMA, "rank-profile base", "rank-profile model {}\nrank-profile base", "second rank profile", True),
        ("services.xml", '<document type="product" mode="index"/>', "", "no content cluster", True),
        (".vespaignore", "tf2rank-edited", "schemas/*/*.profile", "out of `vespa deploy`", True),
        (".vespaignore", "tf2rank-edited", "schemas/", "out of `vespa deploy`", True),
        (PROFILE, END, END + "\nmatch-features: attribute(prize)", "did you mean price", True),
        (PROFILE, END, END + "\nfunction debug() { expression: nativRank }", "did you mean nativeRank", True),
        (PROFILE, END, END + "\nrank title: filter", "bound bm25", True),
        (PROFILE, END, END + "\nrank-properties { bm25(title).k1: 9 }", "rank property", True),
        (PROFILE, END, END + "\nrank-properties { $boost: 9 }", "default of query(boost)", True),
        (PROFILE, END, END + "\ndiversity { attribute: stock\nmin-groups: 5 }", "diversity", True),
        (PROFILE, END, END + "\nmutate { on-match { price += 1 } }", "changes price", True),
    ],
)
def test_an_edit_is_found_and_placed(app, file, old, new, message, loads):
    edit(app / file, old, new)
    (found,) = edits(app)
    assert message in found.sentence and found.file in (app / file, app / PROFILE)
    if loads:
        assert read_package(app).program
    else:
        with pytest.raises(PackageError, match=message):
            read_package(app)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (PROFILE, "\n", "  # a remark\r\n"),
        (PROFILE, "[bm25(title), attribute(price)", "[ (bm25( title )),attribute(price)"),
        (PROFILE, "expression: if(isNan(model_y), -1e+38, model_y)", "expression {if(isNan(model_y()),-1e38,model_y)}"),
        (PROFILE, END, END + "\nsummary-features: text"),
        (PROFILE, "(d0[3])\n", "( d0[3] ): [0, 0, 0]\n query(more) double\n"),
        (PROFILE, END, END + "\nfunction a() { expression: nativeRank + text }\nfunction b() { expression: a + 1 }"),
        (PROFILE, END, END + "\nrank other: filter\nrank-properties { bm25(other).k1: 9 }"),
        (PROFILE, END, END + "\nmutate { on-match { stock += 1 } }"),
        (SCHEMA, "price type float", "price type double"),
        (SCHEMA, "float { indexing: attribute", "float { indexing: input price * 100 | attribute"),
        (".vespaignore", "tf2rank-edited", "*.profile\n*.json"),
        (SCHEMA, "# more fields", "field more type int { indexing: attribute }"),
        (SCHEMA, "rank-profile base", "rank-profile heir inherits model {}\nrank-profile base"),
    ],
)
def test_what_means_the_same_is_no_edit(app, file, old, new):
    edit(app / file, old, new)
    if "remark" in new:  # the line that names the manifest ends with its path
        edit(app / file, "tf2rank.json  # a remark", "tf2rank.json")
    assert edits(app) == []
    assert read_package(app).program


@pytest.mark.parametrize("folder", sorted(MODELS.parent.glob("packages/format-*/*")), ids=lambda folder: folder.name)
def test_saved_packages_have_no_edits(folder):
    assert edits(folder) == []


def test_a_stateless_models_inputs_are_checked(tmp_path):
    save(package_of(two_towers(), stateless=True), tmp_path)
    assert edits(tmp_path) == []
    edit(tmp_path / "models/model.model", "user: tensor<float>", "user: tensor<int8>")
    assert "user" in edits(tmp_path)[0].sentence


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("indexing: attribute", "indexing: input price * 100 | attribute", "changes what is fed"),
        ("indexing: attribute", "indexing: summary | to_int | to_float | attribute", "changes what is fed"),
        ("indexing: attribute", "indexing: input price | summary | attribute | to_int", None),
        ("type float", "type double", "of type double"),  # 0.1 is on one side as a float, and on the other as a double
    ],
)
def test_the_fields_of_a_package_of_its_own(tmp_path, old, new, message):
    score = Call(">", tensor_input("price", "double", Side.DOCUMENT), Number(0.1))
    save(package_of(Program({"y": score}, score=score), {"price": {"dtype": "float32"}}), tmp_path)
    edit(tmp_path / "schemas/doc.sd", old, new)
    assert [message in found.sentence for found in edits(tmp_path)] == ([True] if message else [])


def test_the_model_cannot_call_a_function_that_only_vespa_computes(app):
    edit(
        app / PROFILE,
        "function model_y() {",
        "function a() { expression: nativeRank }\nfunction model_y() { expression: a }\nfunction b() {",
    )
    with pytest.raises(PackageError, match="function a is damaged"):
        assert read_package(app).program
