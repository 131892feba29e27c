"""The official MCP conformance suite against `reach up`: python benchmarks/mcp_conformance.py [COMMAND...]

It needs Node 22 (`micromamba create -p DIR -c conda-forge nodejs=22`). COMMAND runs the suite, by default through npx.
Pinned capabilities stand for the tools that it expects. Exits with 1 if a check fails that is not excused below.
"""

import asyncio
import json
import re
import sys
import tempfile
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

from agent_reach import Mesh, Registry
from agent_reach.host import SERVICES
from agent_reach.host.process import serving
from agent_reach.shared.settings import Settings

SUITE = ["npx", "--yes", "@modelcontextprotocol/conformance@0.2.0-alpha.12"]
VERSIONS = ("2025-11-25", "2026-07-28")

#: Scenarios, or `scenario/check`, that need a feature which this server does not declare.
#: docs/reference/mcp-server.md says why.
NOT_APPLICABLE = [
    *("resources-*", "sep-2164-*", "sep-2640-*", "prompts-*", "completion-*", "tasks-*"),
    *("logging-*", "tools-call-with-logging", "tools-call-sampling"),
    *("tools-call-elicitation", "elicitation-*", "input-required-*"),
    *("tools-call-image", "tools-call-audio", "tools-call-embedded-resource", "tools-call-mixed-content"),
    *("caching/*-prompts-*", "caching/*-resources-*"),
    *("server-stateless/*-undeclared-capability", "server-stateless/*-missing-capability-*"),
]

ADDRESS = {"type": "object", "$anchor": "addressDef", "properties": {"street": {"type": "string"}}}
CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": ADDRESS},
    "properties": {
        "address": {"$ref": "#/$defs/address"},
        **{name: {"type": "string"} for name in ("name", "contactMethod", "phone", "email")},
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
REGION = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}

registry = Registry()


@registry.register(name="test_simple_text")
@registry.register(name="test_logging_tool")
@registry.register(name="test_streaming_elicitation")
@registry.register(name="json_schema_2020_12_tool", parameters=CONTACT)
@registry.register(name="test_custom_headers", parameters=REGION)
async def simple_text(region: str = "") -> str:
    """Return a line of text"""
    return "This is a simple text response for testing."


@registry.register(name="test_error_handling")
async def fail() -> None:
    """Fail every time"""
    raise RuntimeError("as it should")


@registry.register(name="test_tool_with_progress")
async def slow() -> str:
    """Take long enough for three reports of progress"""
    await asyncio.sleep(4.5)
    return "done"


def judge(version: str, folder: Path) -> bool:
    passed, excused, failed = [], [], []
    for file in sorted(folder.glob("*/checks.json")):
        scenario = re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*$", "", file.parent.name)
        if any(fnmatch(scenario, each) for each in NOT_APPLICABLE):
            excused.append(scenario)
            continue
        checks, counts = json.loads(file.read_text()), Counter[str]()
        for check in checks:
            name = f"{scenario}/{check['id']}"
            if check["status"] == "FAILURE" and any(fnmatch(name, each) for each in NOT_APPLICABLE):
                check["status"] = "NOT_APPLICABLE"
            counts[check["status"].lower()] += 1
            if check["status"] in ("FAILURE", "WARNING"):
                print(f"  {check['status']} {name}: {check.get('errorMessage') or check['description']}")
        (failed if counts["failure"] else passed).append(scenario)
        print(version, scenario, dict(counts))
    print(f"{version}: {len(passed)} scenarios with no failure, {len(failed)} failed, {len(excused)} do not apply\n")
    return bool(passed) and not failed


async def main(suite: list[str]) -> bool:
    settings = Settings(port=0, doors={"pinned": [each.capability.name for each in registry]})
    verdicts = []
    async with serving(settings, SERVICES) as (_, url), Mesh.connect(url) as mesh, mesh.serving(registry):
        for version in VERSIONS:
            with tempfile.TemporaryDirectory() as folder:
                flags = ["--url", f"{url}/mcp", "--suite", "all", "--spec-version", version, "--output-dir", folder]
                running = await asyncio.create_subprocess_exec(
                    *suite, "server", *flags, stdout=asyncio.subprocess.DEVNULL
                )
                await running.wait()
                verdicts.append(judge(version, Path(folder)))
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(not asyncio.run(main(sys.argv[1:] or SUITE)))
