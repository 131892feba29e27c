"""Published MCP servers at pinned versions, fetched once into the user's cache."""

import asyncio
import contextlib
import sys

from tests.support.published import fetched

TIME = "mcp-server-time==2026.10.19"
EVERYTHING = "@modelcontextprotocol/server-everything@2026.8.31"
#: The server has no option for its address.
ON_LOOPBACK = """data:text/javascript,import net from "net"; const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (port, done) { return listen.call(this, port, "127.0.0.1", done) }"""


def time_server():
    folder = fetched(TIME, ["uv", "pip", "install", "--compile-bytecode", "--python", sys.executable, TIME, "--target"])
    return {"command": [sys.executable, "-S", "-m", "mcp_server_time"], "env": {"PYTHONPATH": str(folder)}}


def everything_server():
    folder = fetched(EVERYTHING, ["npm", "install", "--ignore-scripts", "--no-audit", EVERYTHING, "--prefix"])
    return ["node", str(folder / "node_modules/@modelcontextprotocol/server-everything/dist/index.js")]


def everything_on_http(port):
    node, script = everything_server()
    return listening("env", f"PORT={port}", node, "--import", ON_LOOPBACK, script, "streamableHttp")


@contextlib.asynccontextmanager
async def listening(*command):
    process = await asyncio.create_subprocess_exec(
        *command, stdout=asyncio.subprocess.DEVNULL, stderr=asyncio.subprocess.PIPE
    )
    try:
        await process.stderr.readuntil(b"listening")
        yield
    finally:
        process.kill()
        await process.wait()
