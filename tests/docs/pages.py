"""The pages of the manual, read into blocks. test_snippets.py describes the marks."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
READMES = [ROOT / "README.md", ROOT / "README.zh-CN.md"]
QUICKSTART = ROOT / "docs" / "quickstart.md"
MARKS = {"as", "background", "continued", "exit", "file", "hidden", "needs", "not run", "stop"}


@dataclass
class Block:
    place: str
    language: str
    text: str
    marks: dict[str, str] = field(default_factory=dict)
    shown: str = ""  # what the page says that it prints

    @property
    def runs(self):
        return self.language in ("sh", "python") and not {"file", "not run"} & self.marks.keys()


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks_of(page):
    blocks, marks = [], {}
    for token in tokens_of(page):
        place = f"{name_of(page)}:{token.map[0] + 1}" if token.map else ""
        if token.type == "html_block" and (comment := re.match(r"\s*<!--(.*?)-->", token.content, re.DOTALL)):
            first_line, _, body = comment[1].partition("\n")
            marks |= _marks(first_line, place)
            if "hidden" in marks:
                blocks.append(Block(place, marks["hidden"] or "sh", body, marks))
                marks = {}
        elif token.type == "fence":
            if token.info == "text" and not marks and blocks and blocks[-1].runs and not blocks[-1].shown:
                blocks[-1].shown = token.content
            else:
                blocks.append(Block(place, token.info, token.content, marks))
            marks = {}
        else:
            assert not marks, f"{place}: the marks {list(marks)} belong straight before a block"
            assert token.type != "code_block", f"{place}: an indented block is not tested; fence it"
    return blocks


def _marks(line, place):
    marks = {name.strip(): value.strip() for name, _, value in (each.partition(":") for each in line.split(";"))}
    assert marks.keys() <= MARKS, f"{place}: unknown marks {marks.keys() - MARKS}"
    return marks
