from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.vespa.application.shop import PRODUCT, shop
from tf2rank.errors import PackageError
from tf2rank.vespa.schema import Application
from tf2rank.vespa.schema.profiles import profiles_in
from tf2rank.vespa.schema.scope import Scope
from tf2rank.vespa.schema.syntax import parse

AWKWARD = """# field commented type int {}
search item inherits base
{
    document item inherits base, tagged {
        struct size { field width type int {} }
        field size type array< size > { struct-field width { indexing: attribute } }
        field note type string { indexing: "attribute } #" . input note | summary }
        field attribute_like type int {
            indexing: input attribute_like | summary  # attribute
        }
        field vector type tensor<bfloat16>( x[2],
                                            k{} )
        {
            indexing {
                if (1 == 1) { input vector | attribute | index; }
            }
            attribute { fast-rank distance-metric: prenormalized-angular }
        }
        field body type string {
            indexing: summary |
                      index
            index { enable-bm25 }
        }
    }
    rank-profile default inherits default {
        inputs { query(a) double: -1.5 query(t) tensor(k{},x[2]):
            {"a b}": [1, 2],
             c: [3, 4]}
            plain
            query(s) string }
        constants { old { type: tensor(x[2])
                          value: [1, 2] }
                    constant(new) tensor(x[3]): file: files/new.json
                    half: 0.5 }
        function inline one(x, y)
        { expression { x +  # a comment
                       y{k:a} } }
        second-phase { rerank-count: 7 expression: one(1, query(t)) }
        match-features inherits default { fieldTermMatch(body, 4).occurrences rankingExpression(f) # no
            g() }
        summary-features: a b
    }
}
"""
BASE = """schema base {
    document base { field inherited type long { indexing: attribute } }
    field derived type long { indexing: input inherited | attribute }
    rank-profile default { first-phase { expression: 1 } match-features { now } summary-features { now } }
}"""
TAGGED = """schema tagged {
    document tagged { field tags type weightedset<string> { indexing: attribute } }
    field not_inherited type int { indexing: 1 | attribute }
}"""


@pytest.fixture(params=["\n", "\r\n"], ids=["LF", "CRLF and BOM"])
def item(request, tmp_path):
    (tmp_path / "schemas").mkdir()
    for name, text in {"item": AWKWARD, "base": BASE, "tagged": TAGGED}.items():
        encoding = "utf-8" if request.param == "\n" else "utf-8-sig"
        (tmp_path / f"schemas/{name}.sd").write_text(text, encoding, newline=request.param)
    return Application(tmp_path).schema("item")


def test_fields(item):
    assert {name: (field.type, field.is_attribute, field.is_fed) for name, field in item.fields.items()} == {
        "size": ("array<size>", False, True),
        "note": ("string", False, True),
        "attribute_like": ("int", False, True),
        "vector": ("tensor<bfloat16>(k{},x[2])", True, True),
        "body": ("string", False, True),
        "inherited": ("long", True, True),
        "tags": ("weightedset<string>", True, True),
        "derived": ("long", True, False),
    }
    assert (item.fields["vector"].distance_metric, item.fields["vector"].is_indexed) == ("prenormalized-angular", True)
    assert item.fields["body"].is_indexed and item.fields["body"].has_bm25


def test_a_profile_with_what_it_inherits(item):
    profile = item.resolved("default")
    assert {name: declared.type for name, declared in profile.inputs.items()} == {
        "a": "double",
        "t": "tensor(k{},x[2])",
        "plain": "double",
        "s": "string",
    }
    assert profile.inputs["a"].value == "-1.5"
    assert {name: declared.type for name, declared in profile.constants.items()} == {
        "old": "tensor(x[2])",
        "new": "tensor(x[3])",
        "half": "double",
    }
    assert profile.functions["one"].parameters == ("x", "y")
    assert profile.settings == {
        "first-phase.expression": "1",
        "second-phase.rerank-count": "7",
        "second-phase.expression": "one(1, query(t))",
    }
    assert profile.features == {
        "match-features": ["now", "fieldTermMatch(body,4).occurrences", "f", "g"],
        "summary-features": ["a", "b"],
    }


def test_an_imported_field_has_its_parents_type_and_is_not_fed(tmp_path):
    style = Application(shop(tmp_path)).schema("product").fields["style"]
    assert (style.type, style.is_attribute, style.is_fed) == ("tensor<float>(s[4])", True, False)


def test_functions_are_typed_through_their_calls(tmp_path):
    chain = "\n".join(f"function f{n + 1}() {{ expression: f{n} * 2 }}" for n in range(2000))
    more = f"""rank-profile more inherits base {{
        function f0() {{ expression: elementwise(bm25(title), chunk, float) }}
        {chain}
        function loop(x) {{ expression: loop(x) }}
        function crossed() {{ expression: onnx(cross).logits }}
    }}"""
    schema = Application(shop(tmp_path, profiles=more)).schema("product")
    scope = Scope(schema, schema.resolved("more"), {"q": "tensor<float>(x[4])"})
    assert scope.declarations(["product + text() + f2000 + loop(1) + crossed"]) == {
        "product": "tensor<float>(x[4])",
        "text": "double",
        "f2000": "tensor<float>(chunk{})",
    }


@pytest.mark.parametrize(
    ("profiles", "message"),
    [
        ("rank-profile a inherits b {} rank-profile b inherits a {}", "inherits itself"),
        ("rank-profile a inherits bsae {}", r"inherits bsae, which the schema lacks \(did you mean base\?\)"),
        ("rank-profile a {", "line 1 opens a block that is never closed"),
        ("rank-profile a {} }", "closes nothing"),
    ],
)
def test_a_broken_schema_is_named(tmp_path, profiles, message):
    with pytest.raises(PackageError, match=f"product.sd.*{message}"):
        Application(shop(tmp_path, profiles=profiles)).schema("product").resolved("a")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(0, len(AWKWARD + PRODUCT)), st.integers(0, 20), st.text("{}():#\"'\n |\\x", max_size=4))
def test_no_damage_hangs_or_crashes_the_parser(start, length, text):
    whole = AWKWARD + PRODUCT
    try:
        root = parse(whole[:start] + text + whole[start + length :], Path("x.sd"))
        assert all(profile.name for block in root.body for profile in profiles_in(block, Path("x.sd")))
    except PackageError as error:
        assert "x.sd" in str(error)
