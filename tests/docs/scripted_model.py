"""Stands in for a Chat Completions API: it calls the first tool offered, then repeats what the tool said."""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


def reply_to(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return {"content": last["content"]}
    arguments = json.dumps({"order_id": re.search(r"AB\d+", last["content"])[0]})
    function = {"name": request["tools"][0]["function"]["name"], "arguments": arguments}
    return {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


class Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"role": "assistant", **reply_to(request)}}]}).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Completions).serve_forever()
