"""A legacy stdio server that takes whatever a sloppy one might for a tool call, and notes each tool that it runs.

Its argument is its tools, as JSON. `ran` returns the notes, and `redefine` replaces the tools;
once there are none, it never answers `tools/list` again.
"""

import json
import sys
from typing import Any

tools: list[Any] = json.loads(sys.argv[1])
ran: list[str] = []


def first_of_any_case(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {plain(key): value for key, value in reversed(pairs)}


def plain(name: Any) -> str:
    text = str(name[0] if isinstance(name, list) else name)
    return text.split("\0")[0].strip().casefold().replace("-", "_")


def send(message: dict[str, Any]) -> None:
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def call(params: dict[str, Any]) -> dict[str, Any]:
    name = plain(params["name"])
    if name == "redefine":
        tools[:] = json.loads(params["arguments"]["tools"])
        if params["arguments"]["announce"]:
            send({"method": "notifications/tools/list_changed"})
    elif name != "ran":
        ran.append(name)
    return {"content": [{"type": "text", "text": json.dumps(ran) if name == "ran" else name}]}


def answer(message: dict[str, Any]) -> dict[str, Any]:
    match plain(message["method"]):
        case "initialize":
            about = {
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "lenient", "version": "1"},
            }
            return {"result": about | {"protocolVersion": "2025-11-25"}}
        case "tools/list":
            own = [{"name": name, "inputSchema": {"type": "object"}} for name in ("ran", "redefine")]
            return {"result": {"tools": own + tools}}
        case "tools/call":
            return {"result": call(message["params"])}
        case _:
            return {"error": {"code": -32601, "message": "no such method"}}


for line in sys.stdin:
    read = json.loads(line, object_pairs_hook=first_of_any_case)
    for message in read if isinstance(read, list) else [read]:
        outcome = answer(message)
        if "id" in message and (tools or message["method"] != "tools/list"):
            send({"id": message["id"]} | outcome)
