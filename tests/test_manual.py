"""Runs the examples in the README and the manual, as they stand on the page."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from tf2rank.cli import COMMANDS, main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:^`(\S+)`:\n\n)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_command(line):
    command, _, target = line.partition(" > ")
    result = CliRunner().invoke(main, shlex.split(command)[1:], catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    if target:
        Path(target).write_text(result.stdout, encoding="utf-8")


def run_page(page):
    names = {}
    for file_name, language, text in BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
        if file_name:
            Path(file_name).parent.mkdir(parents=True, exist_ok=True)
            Path(file_name).write_text(text, encoding="utf-8")
        elif text.startswith("field "):  # as the reader is told to
            schema = next(Path().glob("*/schemas/*.sd"))
            schema.write_text(re.sub(r"document \w+ \{", rf"\g<0>\n{text}", schema.read_text()))
        elif language == "python":
            exec(compile(text, page, "exec"), names)
        elif language == "sh":
            for line in re.findall(r"^tf2rank .*", text, re.MULTILINE):
                run_command(line)
    return names


@pytest.fixture(autouse=True)
def beside_testdata(tmp_path, monkeypatch):
    (tmp_path / "testdata").symlink_to(ROOT / "testdata")
    monkeypatch.chdir(tmp_path)


def test_readme():
    assert run_page("README.md")["scores"].shape == (2,)
    (sample,) = (text for _, language, text in BLOCK.findall(PAGES[0].read_text(encoding="utf-8")) if not language)
    profile = Path("app/schemas/doc/model.profile").read_text()
    assert " ".join(sample.split()) in " ".join(profile.split())


def test_tutorial():
    run_page("docs/tutorial.md")
    assert '"update": "id:shop:product::007"' in Path("updates.jsonl").read_text()
    assert [path.name for path in Path("shop/schemas/product").iterdir()] == ["v2.profile"]
    assert "second-phase" in Path("shop/schemas/product/v2.profile").read_text()


def test_reference():
    assert run_page("docs/reference.md")["model"]


def test_features():
    names = run_page("docs/features.md")
    assert names["scores"].shape == (3,)
    assert len(names["feed"]) == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_the_manual_each_option(name):
    assert re.search(rf"Examples?:\n +tf2rank {name} ", CliRunner().invoke(main, [name, "--help"]).output)
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for parameter in main.get_command(None, name).params:
        assert parameter.param_type_name == "argument" or any(option in manual for option in parameter.opts)
