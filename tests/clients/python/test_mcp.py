"""An agent's main job, through the official Python client, on each transport and in each protocol era."""

import base64
import hashlib
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import pytest
from mcp import MCPError
from mcp.types import BlobResourceContents, ImageContent, TextResourceContents

from agent import LEGACY, MODERN, Agent, connect
from harness import PNG, File, Folder, answers, download_sha256, rust_sources, upload, wait_until

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.parametrize("transport", ["stdio", "http"]),
    pytest.mark.parametrize("protocol", [MODERN, LEGACY]),
]

SOURCES = {f"files/{path}": text for path, text in sorted(rust_sources().items())}
SOURCE_SIZES = [(ref, len(text.encode())) for ref, text in SOURCES.items()]
PICTURE = File.at(PNG)
PICTURE_BASE64 = base64.b64encode(PNG.read_bytes()).decode()


@pytest.fixture
async def agent(folder: Folder, transport: str, protocol: str) -> AsyncIterator[Agent]:
    async with connect(folder, transport, protocol) as agent:
        yield agent


async def write_sources(agent: Agent) -> None:
    for ref, text in SOURCES.items():
        await agent.call("store_write", {"ref": ref, "text": text})


async def write_picture(agent: Agent) -> None:
    await agent.call("store_write", {"ref": "files/picture.png", "base64": PICTURE_BASE64})


async def test_the_tools_are_offered_with_annotations(agent: Agent) -> None:
    tools = (await agent.client.list_tools()).tools
    read_only = {tool.name: tool.annotations.read_only_hint for tool in tools if tool.annotations}
    assert all(read_only[name] for name in ["store_list", "store_inspect", "store_read", "store_search"])
    assert not any(read_only[name] for name in ["store_write", "store_copy", "store_delete", "store_link"])


async def test_source_code_is_listed_and_linked(agent: Agent) -> None:
    await write_sources(agent)
    assert "files/" in (await agent.call("store_list", {})).fields["prefixes"]
    assert (await agent.call("store_list", {"prefix": "files/"})).fields["prefixes"] == ["files/crates/"]
    assert await agent.listing("files/") == SOURCE_SIZES
    ref = "files/crates/store/src/lib.rs"
    assert download_sha256(await agent.link(ref)) == hashlib.sha256(SOURCES[ref].encode()).hexdigest()


async def test_pages_rejoin_exactly(agent: Agent) -> None:
    # The last line is longer than a page, so pages must end inside it, between characters of several bytes.
    text = "".join(SOURCES.values()) + "é→🧳" * 5000
    await agent.call("store_write", {"ref": "files/all.rs", "text": text})
    pages = [page.text for page in await agent.pages("store_read", {"ref": "files/all.rs"})]
    assert "".join(pages) == text
    assert all(len(page.encode()) < 10_000 and page.count("\n") < 250 for page in pages)


async def test_a_picture_is_read_as_an_image_and_linked_unchanged(agent: Agent) -> None:
    await write_picture(agent)
    (image,) = (await agent.call("store_read", {"ref": "files/picture.png"})).content
    assert isinstance(image, ImageContent)
    assert (image.mime_type, image.data) == ("image/png", PICTURE_BASE64)
    assert download_sha256(await agent.link("files/picture.png")) == PICTURE.sha256


async def test_local_files_are_copied_over_stdio_only(agent: Agent, folder: Folder, transport: str) -> None:
    original, copy = folder.local / "my picture.png", folder.local / "copy.png"
    original.write_bytes(PNG.read_bytes())
    answer = await agent.call("store_copy", {"from": original.as_uri(), "to": "files/a.png"}, fails=transport == "http")
    if transport == "http":
        assert answer.fields["error"] == "AccessDenied"
        assert await agent.listing("files/") == []
    else:
        await agent.call("store_copy", {"from": "files/a.png", "to": copy.as_uri()})
        assert File.at(copy).sha256 == PICTURE.sha256


async def test_objects_are_resources(agent: Agent) -> None:
    text = SOURCES["files/crates/store/src/lib.rs"]
    await agent.call("store_write", {"ref": "files/my crate/lib.rs", "text": text})
    await write_picture(agent)

    templates = (await agent.client.list_resource_templates()).resource_templates
    assert "holdall://{bucket}/{+key}" in [template.uri_template for template in templates]
    source, picture = (await agent.client.list_resources()).resources
    assert (source.uri, source.size) == ("holdall://files/my%20crate/lib.rs", len(text.encode()))
    assert (picture.uri, picture.mime_type) == ("holdall://files/picture.png", "image/png")

    (contents,) = (await agent.client.read_resource(source.uri)).contents
    assert isinstance(contents, TextResourceContents)
    assert contents.text == text
    (contents,) = (await agent.client.read_resource(picture.uri)).contents
    assert isinstance(contents, BlobResourceContents)
    assert contents.blob == PICTURE_BASE64
    with pytest.raises(MCPError, match=r"absent\.txt"):
        await agent.client.read_resource("holdall://files/absent.txt")


async def test_long_listings_come_in_pages(agent: Agent) -> None:
    refs = [f"files/{number:03}.txt" for number in range(260)]
    for ref in refs:
        await agent.call("store_write", {"ref": ref, "text": "x"})
    assert await agent.listing("files/") == [(ref, 1) for ref in refs]
    first = await agent.client.list_resources()
    last = await agent.client.list_resources(cursor=first.next_cursor)
    assert [resource.name for resource in first.resources + last.resources] == refs
    assert last.next_cursor is None


async def test_everything_outlives_a_kill(
    folder: Folder, transport: str, protocol: str, large_archive: File, small_archive: File
) -> None:
    # Links do not depend on the protocol era, so the large transfer is made once for each transport.
    archive = large_archive if protocol == MODERN else small_archive
    async with connect(folder, transport, protocol) as agent:
        await write_sources(agent)
        await write_picture(agent)
        upload(await agent.link("files/archive.tar", "PUT"), archive.path)
        link = await agent.link("files/archive.tar")
        assert download_sha256(link) == archive.sha256
        await agent.kill()

    async with connect(folder, transport, protocol) as agent:
        if transport == "http":
            # This server was given a new port. Only stdio remembers one.
            link = urlsplit(link)._replace(netloc=urlsplit(await agent.link("files/picture.png")).netloc).geturl()
        wait_until(lambda: answers(link), "the earlier link to be served")
        assert download_sha256(link) == archive.sha256
        expected = [("files/archive.tar", archive.size), *SOURCE_SIZES, ("files/picture.png", PICTURE.size)]
        assert await agent.listing("files/") == expected
        assert {ref: await agent.read(ref) for ref in SOURCES} == SOURCES
        assert download_sha256(await agent.link("files/picture.png")) == PICTURE.sha256
