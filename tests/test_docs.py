"""The code in the README and the guides runs and prints what they show, and every link in the docs resolves.

A page's `python` and `sh` blocks run in order, in an empty folder. A `text` block is the output of the block before it.
A block that cannot run here follows a line `<!-- not run: the reason -->`.
"""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

from daskcomplexity.cli import main
from daskcomplexity.settings import READING_NAMES, SETTING_NAMES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
FENCED = re.compile(r"^(<!-- not run: .+? -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    not_run: str
    language: str
    text: str


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(page):
    return [Block(*parts) for parts in FENCED.findall(page.read_text("utf-8"))]


def prose_of(page):
    return FENCED.sub("", page.read_text("utf-8"))


def links_of(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def with_marks(page):
    starts_processes = "LocalCluster(" in page.read_text("utf-8")
    return pytest.param(page, marks=[pytest.mark.slow] if starts_processes else [])


def run_commands(script):
    for line in script.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "daskcomplexity", f"Mark this block as not run: {line}"
        assert main(arguments) == 0, line


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", [with_marks(page) for page in (ROOT / "README.md", *GUIDES)], ids=name_of)
def test_code_runs_and_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace, printed = {}, None
    for block in blocks_of(page):
        if block.not_run:
            continue
        if block.language == "text":
            assert printed.split() == block.text.split(), f"The code now prints:\n{printed}"
        elif block.language == "python":
            exec(block.text, namespace)
        elif block.language == "sh":
            run_commands(block.text)
        printed = capsys.readouterr().out
    assert printed is not None, "The page has no code that runs."


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_guide_opens_with_code_that_runs(page):
    first = blocks_of(page)[0]
    assert first.language in ("python", "sh") and not first.not_run


def test_links_and_anchors_resolve():
    broken = [
        f"{name_of(page)} links to {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken


def test_every_page_is_in_a_table_of_contents():
    listed = {target for page in PAGES if page.name == "README.md" for target, _ in links_of(page)}
    assert not [name_of(page) for page in PAGES[1:] if page.resolve() not in listed]


def test_the_reference_names_every_option():
    reference = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/*.md")).replace("-", "_")
    assert not [name for name in SETTING_NAMES + READING_NAMES if not re.search(rf"`(__)?{name}\b", reference)]


def test_pages_that_the_code_mentions_exist():
    files = [file for folder in ("daskcomplexity", "benchmarks") for file in (ROOT / folder).rglob("*.py")]
    mentions = [(file, page) for file in files for page in re.findall(r"docs/[\w/-]+\.\w+", file.read_text("utf-8"))]
    assert not [f"{name_of(file)} mentions {page}" for file, page in mentions if not (ROOT / page).exists()]
