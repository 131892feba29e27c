"""Whatever points at a page of the manual finds it."""

import itertools
import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import MANUAL, READMES, ROOT, name_of, tokens_of

INDEX = ROOT / "docs" / "README.md"
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, *sorted(ROOT.glob("examples/*/*.md"))]
CODE_FOLDERS = ["services", "shared", "src", "deploy", "benchmarks", "examples"]
DOCS_PATH = re.compile(r"(?<![\w/.-])(?:\.\.?/)*(docs/[\w./-]*\w)(?:#([\w-]+))?")


def links_in(page):
    """The file and the anchor of each link or image that stays within the repository."""
    for token in tokens_of(page):
        for child in token.children or []:
            if (target := child.attrs.get("href") or child.attrs.get("src")) and not (url := urlsplit(target)).scheme:
                yield (page.parent / unquote(url.path)).resolve() if url.path else page, unquote(url.fragment)


def docs_paths_in(text):
    return [(ROOT / path, anchor) for path, anchor in DOCS_PATH.findall(text)]


def anchors_in(page):
    """As GitHub makes them from the headings."""
    anchors = []
    for opening, heading in itertools.pairwise(tokens_of(page)):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children)
            anchors.append(re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-"))
    return {f"{each}-{n}" if (n := anchors[:at].count(each)) else each for at, each in enumerate(anchors)}


def broken(links):
    return [
        f"{file}#{anchor}".rstrip("#")
        for file, anchor in links
        if not file.exists() or (anchor and anchor not in anchors_in(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    assert broken(links_in(page)) == []


@pytest.mark.parametrize("readme", READMES, ids=name_of)
def test_the_readme_links_to_the_index(readme):
    assert INDEX in {file for file, _ in links_in(readme)}


def test_the_index_lists_every_page():
    listed = {INDEX, *(file for file, _ in links_in(INDEX))}

    assert [name_of(page) for page in MANUAL if page not in listed] == []


def test_both_readmes_link_to_the_same_pages():
    english, chinese = ({file for file, _ in links_in(readme)} - set(READMES) for readme in READMES)

    assert english == chinese


def test_every_page_that_the_code_names_exists():
    files = [file for folder in CODE_FOLDERS for file in (ROOT / folder).rglob("*") if file.is_file()]
    ours = [file for file in files if not {"__pycache__", ".venv", "node_modules"} & set(file.relative_to(ROOT).parts)]
    named = {name_of(file): docs_paths_in(file.read_text("utf-8", "replace")) for file in ours}

    assert any(named.values())
    assert {file: missing for file, paths in named.items() if (missing := broken(paths))} == {}


def test_a_missing_page_picture_or_anchor_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n# A `b`, c\n[1](#a-b-c) [2](page.md#a-b-c-1) [3](#a-b) [4](gone.md) ![5](gone.png)")
    comment = "See docs/glossary.md#routing, docs/glossary.md#gone, https://example.com/docs/a.md and ../docs/gone.md."

    assert broken(links_in(page)) == [f"{page}#a-b", f"{tmp_path}/gone.md", f"{tmp_path}/gone.png"]
    assert broken(docs_paths_in(comment)) == [f"{ROOT}/docs/glossary.md#gone", f"{ROOT}/docs/gone.md"]
