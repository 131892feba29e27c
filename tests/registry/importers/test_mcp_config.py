"""The configuration files of MCP clients as sources."""

import json

import pytest
import yaml
from click.testing import CliRunner

from agent_reach.cli.catalog.imports import mcp_servers
from agent_reach.registry.importers.mcp.client_config import sources_in
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.settings.secrets import Secret

VS_CODE = """\ufeff{
  // 我的服务器
  "inputs": [{"id": "api-key", "type": "promptString"}],
  "servers": {
    "文件": {"command": "npx", "args": ["-y", "server-filesystem@2026.8.31", "${workspaceFolder}/文档",],},
    /* remote */ "docs": {"type": "http", "url": "https://a.example/mcp",
      "headers": {"Authorization": "Bearer ${input:api-key}"}},
    "git": {"command": "uvx mcp-server-git", "env": {"TOKEN": "${env:GIT_TOKEN}", "DEBUG": true, "PORT": 8080}},
    "old": {"type": "sse", "url": "https://a.example/sse"},
    "off": {"command": "x", "disabled": true},
  },
}""".replace("\n", "\r\n")


def saved(tmp_path, text):
    (tmp_path / ".vscode").mkdir(exist_ok=True)
    (file := tmp_path / ".vscode" / "mcp.json").write_bytes(text.encode())
    return file


def test_a_file_with_a_bom_comments_variables_and_chinese_is_converted(tmp_path):
    converted = sources_in(saved(tmp_path, VS_CODE))
    files, docs, git = converted.sources
    assert files.command == ["npx", "-y", "server-filesystem@2026.8.31", f"{tmp_path}/文档"]
    assert (docs.auth.kind, docs.auth.secret) == ("bearer", "docs.api_key")
    assert git.command == ["uvx", "mcp-server-git"]
    assert git.env == {"TOKEN": "${secret:git.git_token}", "DEBUG": "true", "PORT": "8080"}
    wanted = [(each.env, each.host) for each in converted.secrets]
    assert wanted == [("MCP_DOCS_API_KEY", "https://a.example"), ("GIT_TOKEN", "process://uvx")]
    assert [name for name, _ in converted.skipped] == ["old", "off"]


@pytest.mark.parametrize(
    "server",
    [
        {"command": "x", "env": {"DB_PASSWORD": "hunter"}},
        {"command": "x", "env": {"ACME": "hunter-22"}},
        {"command": "x", "env": {"DATABASE_URL": "postgres://me:hunter@db/x"}},
        {"command": "x", "env": {"TOKEN": "${TOKEN:-hunter}"}},
        {"command": "x", "env": {"TOKEN": "hunter${SUFFIX}"}},
        {"command": "x", "env": {"TOKEN": "hunter:${SUFFIX}"}},
        {"command": "x", "args": ["postgresql://me:hunter@db/x"]},
        {"command": "x", "args": ["--api-key", "hunter"]},
        {"command": "x --token=hunter"},
        {"command": "x", "args": ["-e", "GITHUB_TOKEN=hunter"]},
        {"command": "x", "args": ["--header", "Authorization: Bearer hunter"]},
        {"command": "x", "args": ["--config", '{"apiKey":"hunter"}']},
        {"command": "x", "args": ["sk-hunter4f9a7c1e55b2"]},
        {"url": "https://a.example/mcp?v=1&api_key=hunter"},
        {"url": "https://a.example/mcp", "headers": {"X-Acme": "hunter"}},
        {"url": "https://a.example/s/hunter4f9a7c1e55b2/mcp"},
        {"url": "https://me:hunter@a.example/mcp"},
    ],
)
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_literal_secret_is_never_printed(tmp_path, server, flags):
    file = saved(tmp_path, json.dumps({"mcpServers": {"a": server}}))
    output = CliRunner().invoke(mcp_servers, [str(file), *flags], catch_exceptions=False).output
    assert "hunter" not in output and "secret" in output


def test_the_command_prints_sources_and_the_settings_that_they_need(tmp_path):
    result = CliRunner().invoke(mcp_servers, [str(file := saved(tmp_path, VS_CODE))])
    assert [Source(**each) for each in yaml.safe_load(result.stdout)["sources"]] == sources_in(file).sources
    secrets = yaml.safe_load(result.stderr.split("\n\n")[1])["gateway"]["secrets"]
    assert Secret(**secrets["git.git_token"]).serves("process://uvx", "local")
    assert "MCP_DOCS_API_KEY: the bearer token of docs" in result.stderr


@pytest.mark.parametrize(
    ("text", "cause"), [('{\n"a": 1 "b"}', "line 2"), ("{}", "lists no server"), ("[" * 999, "nest")]
)
def test_an_unusable_file_gets_a_message_that_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InvalidInput, match=cause):
        sources_in(saved(tmp_path, text))
