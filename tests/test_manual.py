"""The manual's links lead somewhere, and its commands have the flags that it shows."""

import pathlib
import re

import pytest

from vpntk_jax.cli.commands import COMMANDS, define

ROOT = pathlib.Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("vpntk_jax/**/README.md")])


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    dead = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not dead


def test_every_page_and_picture_is_linked_to():
    linked = {target for page in PAGES for target, _ in links(page)}
    assert not {path for path in ROOT.glob("docs/**/*") if path.is_file()} - linked


def test_pages_that_the_code_names_exist():
    named = {
        name
        for file in (*ROOT.glob("vpntk_jax/**/*.py"), *ROOT.glob("experiments/*.py"))
        for name in re.findall(r"docs/\w+\.md", file.read_text("utf-8"))
    }
    assert not {name for name in named if not (ROOT / name).exists()}


@pytest.mark.parametrize("name", COMMANDS)
def test_examples_use_flags_that_exist(name):
    text = "\n".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", " ")
    shown = " ".join(re.findall(rf"\bvpntk {name} ([^`#\n]*)", text))
    known = {*define(COMMANDS[name]), "help", "helpfull"}
    unknown = {flag for flag in re.findall(r"(?<!\S)--(\w+)", shown) if flag not in known}
    assert not {flag for flag in unknown if flag.removeprefix("no") not in known}


def test_the_library_page_builds_both_papers(resnet):
    page, made = (ROOT / "docs/library.md").read_text("utf-8"), {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, made)
    assert made["release"].privacy.unit == made["classifier"].privacy.unit == "person"
    assert made["losses"][-1] < 0.7 * made["losses"][0]
    assert made["features"].shape == (100, 512)
    assert made["accuracy"] > 0.75
