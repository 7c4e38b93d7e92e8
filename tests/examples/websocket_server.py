"""The official SDK's WebSocket server. It prints its port, and serves TLS if given a certificate and a key."""

import socket
import sys

import anyio
import uvicorn
from mcp.server.fastmcp import Context, FastMCP
from mcp.server.websocket import websocket_server
from pydantic import BaseModel
from starlette.websockets import WebSocket

mcp = FastMCP("sockets", log_level="WARNING")
sockets = []


class Answer(BaseModel):
    answer: str


@mcp.tool(structured_output=False)
def echo(text: str) -> str:
    return text


@mcp.tool()
async def ask(context: Context) -> str:
    await context.report_progress(1)
    return (await context.elicit("name?", Answer)).data.answer


@mcp.tool()
async def leave() -> None:
    for send in sockets:
        await send({"type": "websocket.close", "code": 1012})
    sockets.clear()
    await anyio.sleep_forever()


async def app(scope, receive, send):
    if dict(scope["headers"]).get(b"x-key") != b"let-me-in":
        await WebSocket(scope, receive, send).close()
        return
    sockets.append(send)
    async with websocket_server(scope, receive, send) as streams:
        await mcp._mcp_server.run(*streams, mcp._mcp_server.create_initialization_options())


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
tls = dict(zip(["ssl_certfile", "ssl_keyfile"], sys.argv[1:], strict=False))
config = uvicorn.Config(app, lifespan="off", log_level="warning", ws_ping_interval=0.05, ws_ping_timeout=90, **tls)
uvicorn.Server(config).run([listener])
