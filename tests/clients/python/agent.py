"""The official MCP client, connected to a Holdall process of its own."""

import json
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ContentBlock, TextContent

from harness import MASTER_KEY, PATIENCE, Folder, environment, wait_until

MODERN, LEGACY = "2026-07-28", "2025-11-25"


@dataclass(frozen=True)
class Answer:
    content: list[ContentBlock]
    """The blocks before the closing JSON object."""
    fields: dict[str, Any]

    @property
    def text(self) -> str:
        (block,) = self.content
        assert isinstance(block, TextContent)
        return block.text


@dataclass(frozen=True)
class Agent:
    client: Client
    _kill: Callable[[], None]

    async def kill(self) -> None:
        """Sends the server SIGKILL and waits for its end."""
        await anyio.to_thread.run_sync(self._kill)

    async def call(self, tool: str, arguments: dict[str, Any], *, fails: bool = False) -> Answer:
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error == fails, result
        *content, last = result.content
        assert isinstance(last, TextContent)
        fields = json.loads(last.text)
        assert result.structured_content == (None if content or fails else fields)
        return Answer(content, fields)

    async def pages(self, tool: str, arguments: dict[str, Any]) -> list[Answer]:
        pages = [await self.call(tool, arguments)]
        while cursor := pages[-1].fields.get("cursor"):
            pages.append(await self.call(tool, arguments | {"cursor": cursor}))
            assert pages[-1].fields.get("cursor") != cursor
        assert [page.fields["complete"] for page in pages] == [False] * (len(pages) - 1) + [True]
        return pages

    async def read(self, ref: str) -> str:
        return "".join(page.text for page in await self.pages("store_read", {"ref": ref}))

    async def listing(self, prefix: str) -> list[tuple[str, int]]:
        pages = await self.pages("store_list", {"prefix": prefix, "recursive": True})
        return [(entry["ref"], entry["size"]) for page in pages for entry in page.fields["objects"]]

    async def link(self, ref: str, method: str = "GET") -> str:
        url: str = (await self.call("store_link", {"ref": ref, "method": method})).fields["url"]
        assert url.startswith("http://127.0.0.1:")
        return url


@asynccontextmanager
async def connect(folder: Folder, transport: str, protocol: str) -> AsyncIterator[Agent]:
    """Starts Holdall on `folder` over "stdio" or "http", and checks that `protocol` is negotiated."""
    pid_file = folder.root / "stdio.pid"

    def kill_stdio() -> None:
        pid = int(pid_file.read_text())
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not _exists(pid), "the server to end")

    async with AsyncExitStack() as stack:
        kill: Callable[[], None]
        if transport == "stdio":
            # The client does not tell its child's pid, so a shell records its own and then becomes Holdall.
            command = folder.command("stdio", "--allow-dir", str(folder.local))
            arguments = ["-c", 'echo $$ >"$0" && exec "$@"', str(pid_file), *command]
            streams = stdio_client(StdioServerParameters(command="sh", args=arguments, env=environment()))
            kill = kill_stdio
        else:
            server = stack.enter_context(folder.serve())
            headers = {"Authorization": f"Bearer {MASTER_KEY}"}
            http = await stack.enter_async_context(
                httpx2.AsyncClient(headers=headers, timeout=PATIENCE, trust_env=False)
            )
            streams = streamable_http_client(f"{server.url}/mcp", http_client=http)
            kill = server.kill
        mode = "auto" if protocol == MODERN else "legacy"
        client = await stack.enter_async_context(Client(streams, mode=mode, read_timeout_seconds=PATIENCE))
        assert client.protocol_version == protocol
        yield Agent(client, kill)


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
