"""An MCP server on stdio that misbehaves on request. Its first argument is a file that gets a line for each start."""

import json
import os
import sys
import time
from pathlib import Path

with Path(sys.argv[1]).open("a") as starts:
    print(os.getpid(), file=starts)
if "broken" in sys.argv:
    sys.exit(f"cannot log in with {os.environ.get('TOKEN')}")
if "mute" in sys.argv:
    time.sleep(60)
print("a banner that is not JSON", flush=True)


def call(name):
    if name == "crash":
        sys.exit("out of memory")
    if name == "flood":
        return {"content": [{"type": "text", "text": "x" * 20_000_000}]}
    if name == "hang":
        time.sleep(60)
    return {"content": [], "structuredContent": {"pid": os.getpid(), "env": dict(os.environ)}}


MODERN = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
discoveries = 0
for request in map(json.loads, sys.stdin):
    method = request["method"]
    discoveries += method == "server/discover"
    if method == "initialize" and "late" in sys.argv:
        versions = {"supported": ["2026-07-28"], "requested": "2025-11-25"}
        reply = {"error": {"code": -32022, "message": "Unsupported protocol version", "data": versions}}
    elif method == "server/discover" and ("advertises-old" in sys.argv or discoveries > 1):
        version = "2026-07-28" if "late" in sys.argv else "2025-06-18"
        reply = {"result": {"supportedVersions": [version], "capabilities": {"tools": {}}, **MODERN}}
    elif method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "scripted", "version": "1"}}
        reply = {"result": {"protocolVersion": "2025-06-18", **about}}
    elif method == "tools/list":
        second = request.get("params", {}).get("cursor")
        tools = [{"name": "crash" if second else "about", "inputSchema": {"type": "object"}}]
        reply = {
            "result": {"tools": tools, **(MODERN if "late" in sys.argv else {})}
            | ({} if second else {"nextCursor": "2"})
        }
    elif method == "tools/call":
        reply = {"result": call(request["params"]["name"])}
    elif method == "server/discover" and "strict" in sys.argv:
        sys.exit("expected initialize")
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
