"""Every fenced block of the manual is run or validated, or says why it is not: `pytest tests/docs -k PAGE`.

A block with no mark is treated by its language:

    sh, python   Run in page order, and must succeed. `export` and `cd` carry over from one shell block to the next.
                 A Python block is a program of its own, and may use `await` at the top level.
    text         The output of the run block before it. Its lines must have been printed, in that order. Spacing is
                 free, lines may be left out, and `...` stands for anything.
    yaml, json   Must be a catalog, settings, some fields of a capability, a task or an outcome.
    mermaid      A picture.

Marks go in an HTML comment straight before a block, on its first line, joined by `;`:

    <!-- file: tools.yaml -->      The reader saves the block under this name.
    <!-- as: settings -->          Validate as this one of READERS. `as: data` is YAML or JSON of another program.
    <!-- background: is ready -->  A server, in a terminal of its own. The page goes on once it has printed these
                                   words or, for `background: 127.0.0.1:9000`, once that port is open.
    <!-- stop -->                  First stop the latest such server, as Ctrl-C would.
    <!-- exit: 3 -->               The exit code. A shell block ends at its first command that fails.
    <!-- continued -->             Run the Python block before this one again, with this one added to its end.
    <!-- needs: cluster -->        The whole page gets the variables that this pytest fixture returns.
    <!-- not run: needs Docker --> The reason. Its Python, `reach` commands and `make` targets are still checked.

A step that the page leaves to its prose goes inside the comment (`hidden: python` and `hidden: yaml` work too):

    <!-- hidden; background: is ready
    reach up --catalog examples/catalog.yaml
    -->

A page starts in an empty folder with a copy of examples/, and with no mesh. $CHECKOUT is the repository. Each port that
a page or an example names as 127.0.0.1:PORT is swapped for a free one, wherever that number appears, and swapped back
in the output. REACH_PORT and REACH_URL stand for the default port.
"""

import ast
import json
import re
import shlex
import uuid

import click
import pytest
import yaml

from agent_reach import Capability, Outcome, ReachError
from agent_reach.cli import reach
from agent_reach.shared.contracts.sources import CatalogWithSources
from agent_reach.shared.contracts.task import Task
from agent_reach.shared.parsing.files import load_file
from agent_reach.shared.settings import Settings
from tests.docs.pages import MANUAL, QUICKSTART, READMES, ROOT, Block, blocks_of, name_of
from tests.docs.reader import Reader

PAGES = [*READMES, *MANUAL]
# test_quickstart.py follows the quickstart, and the Chinese README has the blocks of the English one.
RUN_PAGES = [
    page
    for page in PAGES
    if page not in (QUICKSTART, READMES[1]) and re.search("```sh|```python|<!-- hidden", page.read_text("utf-8"))
]
MAKE_TARGETS = re.findall(r"^([\w-]+):(?!=)", (ROOT / "Makefile").read_text("utf-8"), re.MULTILINE)
A_CAPABILITY = {"name": "a.b", "summary": "Do it", "endpoint": {"type": "http", "url": "https://example.com"}}


def read_capability(path):
    fields = yaml.safe_load(path.read_text("utf-8"))
    path.write_text(json.dumps(A_CAPABILITY | fields))
    load_file(path, Capability)


def read_outcome(path):
    fields = yaml.safe_load(path.read_text("utf-8"))
    Outcome.model_validate(fields)
    if unknown := fields.keys() - Outcome.model_fields.keys() - Outcome.model_computed_fields.keys():
        raise ValueError(f"unknown fields {unknown}")


READERS = {
    "catalog": lambda path: load_file(path, CatalogWithSources),
    "settings": lambda path: load_file(path, Settings),
    "capability": read_capability,
    "task": lambda path: load_file(path, Task),
    "outcome": read_outcome,
}


def validate(block, path):
    (json.loads if block.language == "json" else yaml.safe_load)(block.text)
    if (kind := block.marks.get("as")) == "data":
        return
    refusals = []
    for name in [kind] if kind else READERS:
        path.write_text(block.text, encoding="utf-8")
        try:
            READERS[name](path)
        except (ReachError, ValueError, TypeError) as error:
            refusals.append(f"as {name}: {error}")
        else:
            return
    pytest.fail("\n".join([f"{block.place} is refused", *refusals]))


def reach_commands(script):
    """The arguments of each `reach` command in a shell script."""
    for line in script.replace("\\\n", " ").splitlines():
        if found := re.search(r"(?:^|[;&|(]|\bdo |^(?:\w+=\S+ )+)\s*reach (.*)", line):
            words = shlex.shlex(found[1], posix=True, punctuation_chars=True)
            words.whitespace_split = True
            arguments = []
            while (word := words.get_token()) is not None and not re.fullmatch(r"[();<>|&]+", word):
                arguments.append(word)
            yield arguments


def parse(command, arguments):
    """Raises `click.UsageError` for a command, flag or number of arguments that the CLI does not take."""
    context = click.Context(command, **command.context_settings)
    values, rest, _ = command.make_parser(context).parse_args(list(arguments))
    for each in command.params:
        if each.required and not isinstance(values.get(each.name), str | list | tuple):
            raise click.MissingParameter(param=each)
    if rest and not (isinstance(command, click.Group) and command.get_command(context, rest[0])):
        raise click.UsageError(f"{command.name} does not take {rest[0]}")
    if rest:
        parse(command.get_command(context, rest[0]), rest[1:])


def check(block, scratch):
    assert block.marks.get("not run") != "", f"{block.place}: say why it is not run"
    assert block.marks.get("background") != "", f"{block.place}: say how to tell that it is ready"
    if block.language in ("yaml", "json"):
        validate(block, scratch / f"block.{block.language}")
    elif block.language == "python":
        compile(block.text, block.place, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    elif block.language == "sh":
        for arguments in [] if block.runs else reach_commands(block.text):
            parse(reach, arguments)
        for target in re.findall(r"^make ([\w-]+)", block.text, re.MULTILINE):
            assert target in MAKE_TARGETS, f"{block.place}: the Makefile has no {target}"
    elif block.language != "mermaid":
        assert {"file", "not run"} & block.marks.keys(), f"{block.place}: nothing tests this block"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_block_is_valid(page, tmp_path):
    for block in blocks_of(page):
        check(block, tmp_path)


def test_both_readmes_have_the_same_blocks_but_for_comments():
    english, chinese = (
        [(each.language, each.marks, re.sub(r"  +# .*", "", each.text), each.shown) for each in blocks_of(readme)]
        for readme in READMES
    )

    assert english and english == chinese


@pytest.mark.slow
@pytest.mark.parametrize("page", RUN_PAGES, ids=name_of)
def test_the_page_works_as_written(page, tmp_path, request):
    blocks, env = blocks_of(page), {}
    for fixture in [block.marks["needs"] for block in blocks if "needs" in block.marks]:
        env |= request.getfixturevalue(fixture)
    if "REACH_KAFKA" in env:
        env["REACH_PREFIX"] = f"docs-{uuid.uuid4().hex[:8]}."  # other tests share the cluster

    with Reader(tmp_path, blocks, env) as reader:
        reader.follow()


@pytest.mark.parametrize(
    "block",
    [
        Block("page:1", "yaml", "gateway: {retrys: 1}"),
        Block("page:1", "yaml", "gateway: {retries: 1}", {"as": "catalog"}),
        Block("page:1", "json", '{"text": "hello", "timeout": 3}'),
        Block("page:1", "sh", "export KEY=$(reach keys create me --rol admin)", {"not run": "a reason"}),
        Block("page:1", "sh", "reach catalog sho orders.get", {"not run": "a reason"}),
        Block("page:1", "sh", "reach trace", {"not run": "a reason"}),
        Block("page:1", "sh", "make dmeo", {"not run": "a reason"}),
        Block("page:1", "sh", "reach up", {"not run": ""}),
        Block("page:1", "text", "the output of nothing"),
    ],
    ids=lambda block: block.text,
)
def test_a_wrong_block_is_refused(block, tmp_path):
    with pytest.raises((AssertionError, click.UsageError, pytest.fail.Exception)):
        check(block, tmp_path)


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        (Block("page:2", "sh", "false\ntrue"), "ended with 1"),
        (Block("page:2", "sh", "echo $WORD two", shown="two\none"), "but printed\none two"),
        (Block("page:2", "python", "import asyncio\nawait asyncio.sleep(0)\n1 / 0"), "ZeroDivisionError"),
        (Block("page:2", "sh", "echo starting", {"background": "is ready"}), "never got ready"),
    ],
)
def test_a_page_that_does_not_work_fails(block, complaint, tmp_path):
    blocks = [Block("page:1", "sh", "export WORD=one"), block]

    with Reader(tmp_path, blocks) as reader, pytest.raises(AssertionError, match=complaint):
        reader.follow()
