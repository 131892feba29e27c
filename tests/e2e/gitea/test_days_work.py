"""A day's work on a real Gitea, through the MCP door. Each step is checked in Gitea, and in what the agent is told."""

import ast
import base64
import json
import random
import re

import pytest

from tests.e2e.gitea.agent import Agent, Repository
from tests.gateway.inbound.clients import http
from tests.support import eventually, unique
from tests.support.gitea import USER

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

BINARY = random.Random(0).randbytes(20_000)


def encoded(content):
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


async def test_it_finds_the_operation_and_makes_a_repository(mesh_url, gitea):
    name = unique("tea-")
    async with Agent.working_on(None, mesh_url) as agent:
        found = await agent.use("find_capabilities", text="create a repository")
        made = await agent.call("createCurrentUserRepo", {"name": name, "private": True, "description": "茶 & <cake>"})
        taken = await agent.call("createCurrentUserRepo", {"name": name})

    candidates = {each["name"]: each for each in map(json.loads, found.body.splitlines())}
    assert "private" in candidates["gitea.createCurrentUserRepo"]["parameters"]["properties"]
    actual = await Repository(gitea, USER, name).get()
    assert (actual["private"], actual["description"]) == (True, "茶 & <cake>")
    assert made["status"] == "ok" and actual["full_name"] in made.text
    assert taken.result.is_error and "already exists" in taken.text


async def test_it_commits_to_a_branch_and_updates_the_file_with_the_sha_that_it_was_told(mesh_url, repository):
    branch, path = "feature/tea", "docs/茶 menu+1.md"
    file = {"filepath": path, "branch": branch}
    async with Agent.working_on(repository, mesh_url) as agent:
        branched = await agent.call("repoCreateBranch", {"new_branch_name": branch})
        created = await agent.call("repoCreateFile", file | {"content": encoded("green\n"), "message": "Add tea"})
        first = await repository.get(f"/contents/{path}", ref=branch)
        assert first["sha"] in created.body and first["last_commit_sha"] in created.body
        updated = await agent.call("repoUpdateFile", file | {"content": encoded("black\n"), "sha": first["sha"]})
        outdated = await agent.call("repoUpdateFile", file | {"content": encoded("white\n"), "sha": first["sha"]})
        tip = await agent.call("repoGetBranch", {"branch": branch})

    assert (await repository.get("/branches/main"))["commit"]["id"] in branched.text
    assert (await repository.file(path, branch), await repository.file(path)) == (b"black\n", None)
    head = (await repository.get(f"/branches/{branch}"))["commit"]["id"]
    assert head in updated.text and head in tip.text
    assert outdated.result.is_error and "sha does not match" in outdated.text


async def test_a_setting_that_is_changed_and_changed_back_sends_the_commit_to_the_right_branch(mesh_url, repository):
    await repository.post("/branches", new_branch_name="draft")
    async with Agent.working_on(repository, mesh_url) as agent:
        for branch in ("draft", "main", "draft"):
            edited = await agent.call("repoEdit", {"default_branch": branch})
            assert (await repository.get())["default_branch"] == branch
            # When such changes follow each other closely, Gitea makes them and still answers 500.
            assert edited["status"] == "ok" or (edited["code"] == "outcome_unknown" and "HTTP 500" in edited.body)
            assert "Not run again" not in edited.text
        await agent.call("repoCreateFile", {"filepath": "plan.md", "content": encoded("plan")})

    assert (await repository.file("plan.md", "draft"), await repository.file("plan.md")) == (b"plan", None)


async def test_a_write_that_is_sent_twice_runs_once_and_one_that_failed_can_be_tried_again(mesh_url, repository):
    commit = {"filepath": "a.md", "content": encoded("a"), "branch": "later"}
    async with Agent.working_on(repository, mesh_url) as agent:
        _, again = [await agent.call("issueCreateIssue", {"title": "Once"}) for _ in range(2)]
        early = await agent.call("repoCreateFile", commit)
        await repository.post("/branches", new_branch_name="later")
        retried = await agent.call("repoCreateFile", commit)

    assert [each["title"] for each in await repository.get("/issues")] == ["Once"] and "Not run again" in again.text
    assert early.result.is_error and "branch does not exist" in early.text
    assert retried["status"] == "ok" and await repository.file("a.md", "later") == b"a"


async def test_it_is_told_of_an_argument_that_gitea_does_not_know(mesh_url, repository):
    await repository.post("/branches", new_branch_name="draft")
    async with Agent.working_on(repository, mesh_url) as agent:
        read = await agent.call("repoGetRawFile", {"filepath": "README.md", "branch": "draft"})
        written = await agent.call("repoCreateFile", {"filepath": "a.md", "content": encoded("a"), "ref": "draft"})

    assert read["status"] == "needs_input" and "branch" in read.body
    assert (await repository.file("a.md"), await repository.file("a.md", "draft")) == (b"a", None)
    assert "'ref'" in written["notice"] and "ignored" in written["notice"]


async def test_it_opens_100_issues_and_pages_through_them(mesh_url, repository):
    titles = [f"Order {number} is late" for number in range(501, 601)]
    async with Agent.working_on(repository, mesh_url) as agent:
        for number, title in enumerate(titles, 1):
            opened = await agent.call("issueCreateIssue", {"title": title})
            assert re.search(rf'\bnumber"?: ?{number}\b', opened.body), opened

        pages = [await agent.call("issueListIssues", budget_tokens=4000)]
        while onward := re.search(r"call again with (\{.*\})", pages[-1]["notice"]):
            pages.append(await agent.call("issueListIssues", ast.literal_eval(onward[1]), budget_tokens=4000))
            assert len(pages) <= 4
        short = await agent.call("issueListIssues", {"limit": 50}, budget_tokens=300)
        closed = await agent.call("issueListIssues", {"state": "closed"})

    actual = [each["title"] for page in (1, 2) for each in await repository.get("/issues", page=page, limit=50)]
    assert sorted(actual) == titles
    assert sorted(title for page in pages for title in set(re.findall(r"Order \d+ is late", page.body))) == titles
    assert [re.search(r"\d+ of \d+", page["notice"])[0] for page in pages] == [*["30 of 100"] * 3, "10 of 100"]
    assert "last page" in pages[-1]["notice"]
    assert "50 of 100" in short["notice"] and short["omitted"] and short["more"]
    assert closed["status"] == "empty" and not closed.result.is_error


async def test_a_refused_issue_names_the_field_and_the_corrected_one_is_opened(mesh_url, repository):
    label = await repository.post("/labels", name="needs tea", color="#00aa00")
    await repository.post("/issues", title="Unlabelled")
    async with Agent.working_on(repository, mesh_url) as agent:
        refused = await agent.call("issueCreateIssue", {"title": ""})
        await agent.call("issueCreateIssue", {"title": "Brew", "labels": [label["id"]]})
        filtered = await agent.call("issueListIssues", {"labels": "needs tea"})

    assert "[Title]: Required" in refused.text and "Do not retry" not in refused.text
    assert [each["title"] for each in await repository.get("/issues", labels="needs tea")] == ["Brew"]
    assert "Brew" in filtered.body and "Unlabelled" not in filtered.body


async def test_a_source_file_comes_back_whole_or_as_whole_lines(mesh_url, repository):
    source = "".join(f"def price_{n}(cups):\n    return cups * {n}.25  # 茶\n\n\n" for n in range(200))
    async with Agent.working_on(repository, mesh_url) as agent:
        await agent.call("repoCreateFile", {"filepath": "src/prices.py", "content": encoded(source)})
        cut = await agent.call("repoGetRawFile", {"filepath": "src/prices.py"}, text="price_150")
        whole = await agent.call("repoGetRawFile", {"filepath": "src/prices.py"}, budget_tokens=8000)
        for_code = await agent.call("repoGetRawFile", {"filepath": "src/prices.py"}, whole=True)

    assert await repository.file("src/prices.py") == source.encode()
    assert whole.body == source and not whole["omitted"]
    assert for_code.result.structured_content["result"] == source
    assert "def price_150(cups):\n    return cups * 150.25  # 茶\n" in cut.body and cut["omitted"]
    others = set(cut.body.splitlines()) - set(source.splitlines())
    assert others and all(re.fullmatch(r"\[….*\]", line) for line in others), cut


async def test_a_binary_file_goes_up_and_comes_down_unchanged(mesh_url, repository):
    issue = await repository.post("/issues", title="Scan")
    attachment = {"base64": encoded(BINARY), "filename": "收据 1.zip"}
    async with Agent.working_on(repository, mesh_url) as agent:
        attached = await agent.call("issueCreateIssueAttachment", {"index": issue["number"], "attachment": attachment})
        await agent.call("repoCreateFile", {"filepath": "scan.bin", "content": encoded(BINARY)})
        download = await agent.call("repoGetRawFile", {"filepath": "scan.bin"})
        fetched = await agent.use("read_more", more=download["more"])

    (asset,) = await repository.get(f"/issues/{issue['number']}/assets")
    assert asset["name"] == "收据 1.zip" and asset["browser_download_url"] in attached.text
    assert (await repository.gitea.get(asset["browser_download_url"])).content == BINARY
    assert await repository.file("scan.bin") == BINARY
    assert "20,000 bytes" in download.text and not download.body
    assert base64.b64decode(fetched.result.content[-1].resource.blob) == BINARY


async def test_a_pull_request_is_merged_once_a_person_approves(mesh_url, repository):
    await repository.post("/contents/menu.md", content=encoded("green\n"), new_branch="feature/tea")
    await repository.post("/issues", title="So that the pull request's number is not its id")
    async with Agent.working_on(repository, mesh_url) as agent:
        opened = await agent.call("repoCreatePullRequest", {"head": "feature/tea", "base": "main", "title": "Tea"})
        pull = {"index": int(re.search(r"^number: (\d+)", opened.body, re.MULTILINE)[1])}
        diff = await agent.call("repoDownloadPullDiffOrPatch", pull | {"diffType": "diff"})
        before = await agent.call("repoPullRequestIsMerged", pull)
        waiting = await agent.call("repoMergePullRequest", pull | {"Do": "squash"})

        async def is_mergeable():
            return (await repository.get("/pulls/2"))["mergeable"]

        await eventually(is_mergeable)
        assert waiting["status"] == "needs_approval" and not (await repository.get("/pulls/2"))["merged"]
        task_id = re.search(r"id is (\w+)", waiting.body)[1]
        (await http("POST", f"{mesh_url}/v1/tasks/{task_id}/approve")).raise_for_status()

        async def final_outcome():
            told = await agent.use("read_more", more=task_id)
            return told["status"] not in ("pending", "needs_approval") and told

        merged = await eventually(final_outcome)
        after = await agent.call("repoPullRequestIsMerged", pull)

    assert (await repository.get("/pulls/2"))["merged"] and await repository.file("menu.md") == b"green\n"
    assert diff.body == (await repository.request("GET", "/pulls/2.diff")).text
    assert not merged.result.is_error and "Done" in merged.text
    assert "pull request has not been merged" in before.text
    assert "pull request has been merged" in after.text and "Nothing was found" not in after.text
