"""An MCP server to put behind the gateway: `server.py legacy|modern [stdio|http|sse]`.

It speaks only the era that it is given. With `http` or `sse` it prints its URL, and answers with JSON or with streams.
"""

import json
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from uuid import uuid4

from protocol import METHODS, PREFIX, TOOLS, Call, InputRequiredError, Json, Peer, RpcError, Send, line, method

CAPABILITIES: Json = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"subscribe": True},
    "completions": {},
    "logging": {},
}
INSTRUCTIONS = "The fixture's own instructions."
ONLY_IN = {"initialize": False, "server/discover": True, "subscriptions/listen": True}


@method("initialize")
def initialize(call: Call) -> Json:
    call.peer.capabilities = call.params["capabilities"]
    return {
        "protocolVersion": call.params["protocolVersion"],
        "capabilities": CAPABILITIES,
        "serverInfo": {"name": "fixture", "version": "1"},
        "instructions": INSTRUCTIONS,
    }


@method("server/discover")
def discover(_: Call) -> Json:
    capabilities: Json = CAPABILITIES | {"extensions": {f"{PREFIX}tasks": {}}}
    return {"supportedVersions": ["2026-07-28"], "capabilities": capabilities, "instructions": INSTRUCTIONS}


@method("subscriptions/listen")
def listen(call: Call) -> Json:
    stream = (call.send, call.params["notifications"], call.id)
    call.peer.streams.append(stream)
    meta = {f"{PREFIX}subscriptionId": call.id}
    call.notify("subscriptions/acknowledged", notifications=stream[1], _meta=meta)
    call.cancelled.wait()
    call.peer.streams.remove(stream)
    return {"_meta": meta}


@method("fixture/end_streams")
def end_streams(call: Call) -> Json:
    """Ends each subscription with a notification alone."""
    while call.peer.streams:
        send, _, request = call.peer.streams.pop()
        send(line(method="notifications/cancelled", params={"requestId": request}))
    return {}


@method("fixture/streams")
def count_streams(call: Call) -> Json:
    return {"count": len(call.peer.streams)}


@method("tools/list")
def list_tools(call: Call) -> Json:
    with call.peer.lists:
        return {"tools": [listing for listing, _ in TOOLS.values()]}


@method("tools/call")
def call_tool(call: Call) -> Json | str:
    if call.params["name"] not in TOOLS:
        raise RpcError(-32602, f"the fixture has no tool {call.params['name']}")
    return TOOLS[call.params["name"]][1](call)


def answer(call: Call, name: str) -> str:
    modern = call.peer.modern
    try:
        if name not in METHODS or ONLY_IN.get(name, modern) != modern:
            raise RpcError(-32601, f"the fixture has no method {name}")
        if (f"{PREFIX}protocolVersion" in call.meta) != modern:
            raise RpcError(-32602, "the request is of the other era")
        result = METHODS[name](call)
    except InputRequiredError as questions:
        result = questions.result
    except RpcError as refusal:
        return line(id=call.id, error=refusal.error)
    if isinstance(result, str):
        return f'{{"jsonrpc":"2.0","id":{json.dumps(call.id)},"result":{result}}}'
    if modern and name.endswith(("/list", "/read", "/discover")):
        result |= {"ttlMs": 1000, "cacheScope": "public"}
    return line(id=call.id, result=({"resultType": "complete"} if modern else {}) | result)


def receive(peer: Peer, text: str, send: Send) -> threading.Thread | None:
    """Returns the thread that answers a request."""
    message = json.loads(text)
    peer.heard.append({"method": message.get("method")})
    if "method" not in message:
        peer.answers[message["id"]].put(message)
    elif message["method"] == "notifications/cancelled":
        peer.running[message["params"]["requestId"]].cancelled.set()
    elif "id" in message:
        call = peer.running[message["id"]] = Call(peer, message["id"], message.get("params", {}), text, send)
        thread = threading.Thread(target=lambda: send(answer(call, message["method"])), daemon=True)
        thread.start()
        return thread
    return None


def serve_stdio(peer: Peer) -> None:
    lock = threading.Lock()

    def send(text: str) -> None:
        with lock:
            sys.stdout.buffer.write(text.encode() + b"\n")
            sys.stdout.buffer.flush()

    if not peer.modern:
        peer.streams.append((send, {}, None))
    for text in sys.stdin.buffer:
        receive(peer, text.decode(), send)


def serve_http(peer: Peer, streams: bool) -> None:
    sessions: set[str | None] = set()
    # The statuses for the next requests for a stream.
    refusals: list[int] = []

    class Handler(BaseHTTPRequestHandler):
        def begin(self, status: int, content_type: str = "application/json", session: str | None = None) -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", content_type)
            if session:
                sessions.add(session)
                self.send_header("Mcp-Session-Id", session)
            self.end_headers()

        def write(self, text: str) -> None:
            with suppress(OSError):
                self.wfile.write(text.encode())

        def event(self, text: str) -> None:
            self.write(f"event: message\r\ndata: {text}\r\n\r\n")

        def do_POST(self) -> None:
            text = self.rfile.read(int(self.headers["Content-Length"])).decode()
            message = json.loads(text)
            peer.heard.append({name.lower(): value for name, value in self.headers.items()})
            opens = not peer.modern and message.get("method") == "initialize"
            if not peer.modern and not opens and self.headers["Mcp-Session-Id"] not in sessions:
                self.begin(404 if self.headers["Mcp-Session-Id"] else 400)
                return self.write(line(id=None, error={"code": -32000, "message": "Not Found"}))
            is_request = "id" in message and "method" in message
            streamed = streams or message.get("method") == "subscriptions/listen"
            content_type = "text/event-stream" if streamed else "application/json"
            self.begin(200 if is_request else 202, content_type, uuid4().hex if opens else None)
            if thread := receive(peer, text, self.event if streamed else self.write):
                thread.join()
            return None

        def do_GET(self) -> None:
            if refusals:
                return self.begin(refusals.pop())
            self.begin(200, "text/event-stream")
            peer.streams.append((self.event, {}, None))
            threading.Event().wait()
            return None

        def do_DELETE(self) -> None:
            sessions.discard(self.headers["Mcp-Session-Id"])
            peer.heard.append({"method": "DELETE"})
            self.begin(200)

    @method("fixture/forget")
    def forget(_: Call) -> Json:
        sessions.clear()
        return {}

    @method("fixture/refuse_stream")
    def refuse_stream(call: Call) -> Json:
        refusals.append(call.params["status"])
        return {}

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}/mcp", flush=True)
    server.serve_forever()


def main(era: str, transport: str = "stdio") -> None:
    for handlers in ("conformance", "tasks", "probes"):
        import_module(handlers)
    peer = Peer(modern=era == "modern")
    if transport == "stdio":
        serve_stdio(peer)
    else:
        serve_http(peer, streams=transport == "sse")


if __name__ == "__main__":
    main(*sys.argv[1:])
