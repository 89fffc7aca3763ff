"""`holdall stdio --as mcp-s3`, through the official client and on a real S3 server."""

import base64
import hashlib
import json
import random
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from agent import LEGACY, MODERN
from harness import BINARY, MASTER_KEY, PATIENCE
from stand_ins import (
    CREDENTIALS,
    S3Server,
    Variables,
    call,
    failure,
    fetch,
    hints,
    http_client,
    mode_of,
    run,
    running,
    variables_at,
)

pytestmark = pytest.mark.anyio

WRITABLE = {"MCP_S3_EXT_READONLY": "false"}
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"


@dataclass(frozen=True)
class Setup:
    home: Path
    upstream: S3Server
    bucket: str

    def variables(self, given: Variables) -> Variables:
        return CREDENTIALS | {"S3_ENDPOINT": self.upstream.url, "S3_USE_PATH_STYLE": "true"} | given

    def put(self, key: str, content: bytes = b"x", content_type: str = "text/plain") -> dict[str, str]:
        self.upstream.s3.put_object(Bucket=self.bucket, Key=key, Body=content, ContentType=content_type)
        return self.at(key)

    def at(self, key: str) -> dict[str, str]:
        return {"bucket": self.bucket, "key": key}

    def copy(self, source: str, dest: str) -> dict[str, str]:
        return {"source_bucket": self.bucket, "source_key": source, "dest_bucket": self.bucket, "dest_key": dest}

    def log(self) -> str:
        return (self.home / "stderr").read_text()

    @asynccontextmanager
    async def client(self, protocol: str = MODERN, **given: str) -> AsyncIterator[Client]:
        variables = variables_at(self.home, self.variables(given))
        parameters = StdioServerParameters(command=str(BINARY), args=["stdio", "--as", "mcp-s3"], env=variables)
        with (self.home / "stderr").open("w") as log:
            streams = stdio_client(parameters, errlog=log)
            async with Client(streams, mode=mode_of(protocol), read_timeout_seconds=PATIENCE) as client:
                yield client


@pytest.fixture
def setup(tmp_path: Path, upstream: S3Server) -> Setup:
    return Setup(tmp_path, upstream, upstream.new_bucket())


async def refused(client: Client, tool: str, code: str, **arguments: object) -> str:
    """Checks the error's shape and code, and returns its message."""
    error: dict[str, str] = json.loads(await failure(client, tool, **arguments))
    assert (list(error), error["error"]) == (["error", "message", "hint"], code), error
    assert error["hint"]
    return error["message"]


async def pages(client: Client, **arguments: object) -> list[dict[str, Any]]:
    found = [await call(client, "s3_list_objects", **arguments)]
    while token := found[-1]["next_continuation_token"]:
        found.append(await call(client, "s3_list_objects", **arguments, continuation_token=token))
    assert [page["is_truncated"] for page in found] == [True] * (len(found) - 1) + [False]
    return found


async def names(client: Client, **arguments: object) -> list[str]:
    found = await pages(client, **arguments)
    return sorted(name for page in found for name in [*(o["key"] for o in page["objects"]), *page["common_prefixes"]])


@pytest.mark.parametrize("protocol", [MODERN, LEGACY])
async def test_by_default_it_only_reads(setup: Setup, protocol: str) -> None:
    there = setup.put("a.txt", b"hello")
    async with setup.client(protocol, MCP_S3_EXT_READONLY="maybe") as client:
        assert client.server_info
        assert client.server_info.name == "mcp-s3"
        reads = ["list_buckets", "list_objects", "get_object", "get_object_metadata", "list_connections"]
        assert await hints(client) == (
            {f"s3_{name}": (True, False, True) for name in reads}
            | {f"s3_{name}_object": (False, True, True) for name in ["put", "delete", "copy"]}
            | {"s3_presign_url": (True, False, False)}
        )
        writes = [("put_object", there | {"body": "x"}), ("delete_object", there)]
        writes += [("copy_object", setup.copy("a.txt", "b")), ("presign_url", there | {"method": "PUT"})]
        for tool, arguments in writes:
            said = await refused(client, f"s3_{tool}", "ReadOnlyMode", **arguments)
            assert said == "access denied: server is in read-only mode"
        assert (await call(client, "s3_get_object", **there))["body"] == "hello"
        assert await call(client, "s3_list_connections") == {
            "connections": [{"name": "default", "region": "us-east-1", "endpoint": setup.upstream.url}],
            "default": "default",
            "default_connection": "default",
            "count": 1,
        }
        listed = await call(client, "s3_list_buckets")
        assert listed["count"] == len(listed["buckets"])
        assert re.fullmatch(TIME, next(b["creation_date"] for b in listed["buckets"] if b["name"] == setup.bucket))
    assert setup.upstream.keys(setup.bucket) == ["a.txt"]
    assert "MCP_S3_EXT_READONLY" in setup.log()
    assert [path.name for path in setup.home.iterdir()] == ["stderr"]


async def test_put_get_copy_and_delete(setup: Setup) -> None:
    there, other = setup.at("a b+é.txt"), setup.upstream.new_bucket(versioned=True)
    stored = there | {"size": 5, "etag": f'"{hashlib.md5(b"hello").hexdigest()}"'}
    described = stored | {"content_type": "text/plain", "metadata": {"by": "me"}}
    async with setup.client(**WRITABLE) as client:
        assert (await hints(client))["s3_presign_url"] == (False, False, False)
        put = await call(
            client, "s3_put_object", **there, body="hello", content_type="text/plain", metadata={"by": "me"}
        )
        assert put == stored
        got, head = await call(client, "s3_get_object", **there), await call(client, "s3_get_object_metadata", **there)
        assert all(re.fullmatch(TIME, fields.pop("last_modified")) for fields in (got, head))
        assert got == described | {"body": "hello", "encoding": "text", "is_base64": False, "truncated": False}
        assert head == described | {"content_length": 5}

        across = setup.copy(there["key"], "copy") | {"dest_bucket": other}
        for metadata, expected in [({}, {"by": "me"}), ({"new": "yes"}, {"new": "yes"})]:
            copied = await call(client, "s3_copy_object", **across, metadata=metadata)
            assert copied.items() >= (across | {"etag": stored["etag"]}).items()
            copy = setup.upstream.s3.head_object(Bucket=other, Key="copy")
            assert (copy["ContentType"], copy["VersionId"]) == ("text/plain", copied["version_id"])
            assert {name.lower(): value for name, value in copy["Metadata"].items()} == expected

        for _ in range(2):
            assert await call(client, "s3_delete_object", **there) == there | {"deleted": True}
    assert setup.upstream.keys(setup.bucket) == []


async def test_the_page_and_the_code_name_content_differently(setup: Setup) -> None:
    there = setup.at("k")
    spellings: list[tuple[dict[str, object], bytes]] = [
        ({"body": ""}, b""),
        ({"content": "aGk="}, b"aGk="),
        ({"content": "AP8=", "is_base64": True}, b"\0\xff"),
        ({"body": "aGk=", "content": "", "encoding": "base64"}, b"hi"),
    ]
    wrong: list[dict[str, object]] = [{}, {"body": "a", "content": "b"}, {"body": "aGk", "is_base64": True}]
    wrong += [{"body": "aGk=", "encoding": "text", "is_base64": True}, {"body": "a", "append": True}]
    async with setup.client(**WRITABLE, MCP_S3_PAYLOAD_FIELD="content") as client:
        for arguments, content in spellings:
            await call(client, "s3_put_object", **there, **arguments)
            assert setup.upstream.read(setup.bucket, "k") == content
        for arguments in wrong:
            await refused(client, "s3_put_object", "InvalidArgument", **there, **arguments)
        got = await call(client, "s3_get_object", **there)
        assert (got["content"], got["content_type"], "body" in got) == ("hi", "application/octet-stream", False)

        cases = [
            (b"caf\xe9", "text/plain", True),
            (b"a\0", "text/plain", False),
            (b"a\0", "a/b", True),
            (b"", "a/b", False),
        ]
        for content, content_type, is_base64 in cases:
            got = await call(client, "s3_get_object", **setup.put("k", content, content_type))
            assert (got["is_base64"], got["encoding"]) == (is_base64, "base64" if is_base64 else "text")
            assert (base64.b64decode(got["content"]) if is_base64 else got["content"].encode()) == content


async def test_listings(setup: Setup) -> None:
    keys = ["a b.txt", "d/1", "d/2", "e/1", "z+"]
    for key in keys:
        setup.put(key)
    async with setup.client() as client:
        page = await call(client, "s3_list_objects", bucket=setup.bucket, delimiter="/", max_keys=-1)
        first, _ = page.pop("objects")
        assert page == {
            "bucket": setup.bucket,
            "delimiter": "/",
            "common_prefixes": ["d/", "e/"],
            "key_count": 2,
            "count": 2,
            "is_truncated": False,
            "next_continuation_token": None,
        }
        assert re.fullmatch(TIME, first.pop("last_modified"))
        etag = f'"{hashlib.md5(b"x").hexdigest()}"'
        assert first == {"key": "a b.txt", "size": 1, "etag": etag, "storage_class": "STANDARD"}
        assert [page["count"] for page in await pages(client, bucket=setup.bucket, max_keys=2)] == [2, 2, 1]
        assert await names(client, bucket=setup.bucket, max_keys=2) == keys
        assert await names(client, bucket=setup.bucket, prefix="d/", max_keys=1001) == ["d/1", "d/2"]
        await refused(client, "s3_list_objects", "InvalidArgument", bucket=setup.bucket, continuation_token="?")


async def test_errors_have_the_pages_codes(setup: Setup) -> None:
    absent = {"bucket": "no-such-bucket", "key": "a"}
    async with setup.client(**WRITABLE) as client:
        for tool in ["s3_get_object", "s3_get_object_metadata"]:
            await refused(client, tool, "NoSuchKey", **setup.at("absent"))
            await refused(client, tool, "NoSuchBucket", **absent)
        await refused(client, "s3_put_object", "NoSuchBucket", **absent, body="")
        await refused(client, "s3_delete_object", "NoSuchBucket", **absent)
        await refused(client, "s3_list_objects", "NoSuchBucket", bucket="no-such-bucket")
        await refused(client, "s3_copy_object", "NoSuchKey", **setup.copy("absent", "b"))
        for bucket in [f"s3://{setup.bucket}", f"{setup.bucket}/folder", ".."]:
            await refused(client, "s3_get_object", "InvalidBucketName", bucket=bucket, key="a")
        assert await refused(client, "s3_get_object", "InvalidArgument", **setup.at("")) == "key parameter is required"
        said = await refused(client, "s3_list_buckets", "ConnectionNotFound", connection="lab")
        assert said == "connection not found: lab"
        said = await refused(client, "s3_presign_url", "InvalidArgument", **absent, method="get")
        assert said == "invalid method: get (must be GET or PUT)"
    async with setup.client(AWS_SECRET_ACCESS_KEY="wrong") as client:
        assert (await refused(client, "s3_list_buckets", "AccessDenied")).startswith("failed to list buckets: ")
        await refused(client, "s3_get_object_metadata", "AccessDenied", **setup.at("a"))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        async with setup.client(S3_ENDPOINT=endpoint, S3_TIMEOUT="200ms") as client:
            assert "200ms" in await refused(client, "s3_list_buckets", "RequestTimeout")


async def test_size_limits(setup: Setup) -> None:
    there, over = setup.at("k"), setup.put("over", b"a" * (10 * 2**20 + 1))
    async with setup.client(**WRITABLE, MCP_S3_MAX_GET_SIZE="1k", MCP_S3_MAX_PUT_SIZE="2KB") as client:
        await call(client, "s3_put_object", **there, body=base64.b64encode(bytes(2048)).decode(), is_base64=True)
        said = await refused(client, "s3_put_object", "EntityTooLarge", **there, body="a" * 2049)
        assert said == "access denied: content size 2049 bytes exceeds limit of 2048 bytes"
        said = await refused(client, "s3_get_object", "EntityTooLarge", **there)
        assert said == "object size exceeds limit: object size 2048 bytes exceeds limit of 1024 bytes"
        assert (await call(client, "s3_get_object", **setup.put("k", bytes(1024))))["size"] == 1024
    async with setup.client(**WRITABLE, MCP_S3_MAX_GET_SIZE="${user_config.size}") as client:
        assert "limit of 10485760 bytes" in await refused(client, "s3_get_object", "EntityTooLarge", **over)
        # More than Holdall's own tools take in a message.
        assert (await call(client, "s3_put_object", **there, body="a" * 34 * 2**20))["size"] == 34 * 2**20
    async with setup.client(MCP_S3_MAX_GET_SIZE="0") as client:
        assert len((await call(client, "s3_get_object", **over))["body"]) == 10 * 2**20 + 1


async def test_presigned_urls(setup: Setup) -> None:
    there, elsewhere = setup.at("a b"), setup.upstream.url.replace("127.0.0.1", "localhost")
    async with setup.client(**WRITABLE, S3_PRESIGN_ENDPOINT=elsewhere, TZ="Asia/Tokyo") as client:
        put = await call(client, "s3_presign_url", **there, method="PUT", expires_in=10**9)
        get = await call(client, "s3_presign_url", **there, expires_in=0)
    assert [(made["method"], made["expires_in_seconds"]) for made in (put, get)] == [("PUT", 604800), ("GET", 3600)]
    assert 3600 - PATIENCE < (datetime.fromisoformat(get["expires_at"]) - datetime.now(UTC)).total_seconds() <= 3600
    assert get["url"].startswith(f"{elsewhere}/{setup.bucket}/a%20b?")
    fetch("PUT", put["url"], content=b"sent").raise_for_status()
    assert fetch("GET", get["url"]).content == b"sent"


async def test_prefix_rules_hold_for_every_tool(setup: Setup) -> None:
    for key in ["open/a", "open/secret/b", "private/c"]:
        setup.put(key)
    rules = {"MCP_S3_ALLOWED_PREFIXES": "open/, logs/", "MCP_S3_DENIED_PREFIXES": "open/secret/"}
    async with setup.client(**WRITABLE, **rules, MCP_S3_EXT_PREFIXACL="true") as client:
        detours = ["open/../private/c", "open//secret/b", "open/./secret/b", "/open/secret/b", "open/secret\\b"]
        for key in ["open/secret/b", "private/c", *detours]:
            for tool in ["s3_get_object", "s3_get_object_metadata", "s3_delete_object", "s3_presign_url"]:
                await refused(client, tool, "AccessDenied", **setup.at(key))
            await refused(client, "s3_put_object", "AccessDenied", **setup.at(key), body="")
            await refused(client, "s3_copy_object", "AccessDenied", **setup.copy(key, "open/leak"))
            await refused(client, "s3_copy_object", "AccessDenied", **setup.copy("open/a", key))
            await refused(client, "s3_list_objects", "AccessDenied", bucket=setup.bucket, prefix=key)
        said = await refused(client, "s3_get_object", "AccessDenied", **setup.at("open/secret/b"))
        assert said == "access denied: access to prefix open/secret/ is denied"
        await call(client, "s3_copy_object", **setup.copy("open/a", "logs/a"))
        assert await names(client, bucket=setup.bucket) == ["logs/a", "open/a"]
        assert await names(client, bucket=setup.bucket, prefix="open/", delimiter="/") == ["open/a"]
        # MinIO would let the holder of an upload URL copy a denied object with it.
        upload = await client.call_tool("s3_presign_url", setup.at("open/new") | {"method": "PUT"})
        assert upload.is_error == setup.upstream.is_minio
    assert setup.upstream.keys(setup.bucket) == ["logs/a", "open/a", "open/secret/b", "private/c"]
    async with setup.client(MCP_S3_DENIED_PREFIXES=f"{setup.bucket}/open/") as client:
        await refused(client, "s3_get_object", "AccessDenied", **setup.at("open/a"))
        assert await names(client, bucket=setup.bucket) == ["logs/a", "private/c"]
    async with setup.client(**rules, MCP_S3_EXT_PREFIX_ACL="false") as client:
        await call(client, "s3_get_object", **setup.at("private/c"))


@pytest.mark.parametrize("seed", range(4))
async def test_listings_show_just_what_the_rules_allow(setup: Setup, seed: int) -> None:
    rng = random.Random(seed)
    keys = sorted({"/".join(rng.choices(["a", "ab", "b", "c"], k=rng.randint(1, 3))) + ".x" for _ in range(40)})
    for key in keys:
        setup.put(key)
    allowed, denied = (tuple(key[: rng.randint(1, 4)] for key in rng.sample(keys, n)) for n in (seed % 2 * 5, 2))
    visible = [key for key in keys if key.startswith(allowed or "") and not key.startswith(denied)]
    rules = {"MCP_S3_ALLOWED_PREFIXES": ",".join(allowed), "MCP_S3_DENIED_PREFIXES": ",".join(denied)}
    async with setup.client(**rules) as client:
        for size in [1, 3, 1000]:
            assert await names(client, bucket=setup.bucket, max_keys=size) == visible
            tokens = [
                page["next_continuation_token"] for page in await pages(client, bucket=setup.bucket, max_keys=size)
            ]
            assert {base64.b64decode(token).decode() for token in tokens[:-1]} <= set(visible)
            top = await names(client, bucket=setup.bucket, max_keys=size, delimiter="/")
            assert set(top) >= {re.sub("/.*", "/", key) for key in visible}
            assert not [name for name in top if name.startswith(denied)]


async def test_further_connections_join_the_primary(setup: Setup) -> None:
    (setup.home / ".aws").mkdir()
    profile = f"aws_access_key_id = master\naws_secret_access_key = {MASTER_KEY}\n"
    (setup.home / ".aws/credentials").write_text(f"[default]\n{profile}[work]\n{profile}")
    place = {"endpoint": setup.upstream.url, "use_path_style": True}
    further = {
        "inherits": place | {"disable_ssl": True},
        "own": place | {"access_key_id": "master", "secret_access_key": MASTER_KEY, "region": "us-east-1"},
        "profile": place | {"profile": "work"},
    }
    there, variables = setup.put("a"), {"S3_ADDITIONAL_CONNECTIONS": json.dumps(further)}
    async with setup.client(**variables, AWS_SECRET_ACCESS_KEY="wrong") as client:
        listed = await call(client, "s3_list_connections")
        assert ([entry["name"] for entry in listed["connections"]], listed["default"]) == (
            ["default", *further],
            "default",
        )
        for name in ["default", "inherits"]:
            await refused(client, "s3_get_object", "AccessDenied", **there, connection=name)
        for name in ["own", "profile"]:
            await call(client, "s3_get_object", **there, connection=name)
    async with setup.client(**variables, AWS_SECRET_ACCESS_KEY="wrong", S3_CONNECTION_NAME="own") as client:
        await call(client, "s3_get_object", **there)
    unfilled = dict.fromkeys([*CREDENTIALS, "AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_REGION"], "${user_config.x}")
    async with setup.client(**variables, **unfilled, S3_CONNECTION_NAME="main") as client:
        assert (await call(client, "s3_list_connections"))["default"] == "main"
        for name in ["main", "inherits"]:
            await call(client, "s3_get_object", **there, connection=name)


async def test_every_call_has_an_audit_line(setup: Setup) -> None:
    there = setup.put("a", b"the content")
    async with setup.client(MCP_S3_EXT_AUDIT="1", MCP_S3_EXT_LOGGING="T") as client:
        await call(client, "s3_get_object", **there)
        await refused(client, "s3_put_object", "ReadOnlyMode", **there, body="the content", connection="lab")
    got, blocked = (line for line in map(json.loads, setup.log().splitlines()) if "duration_ns" in line)
    assert got.items() >= (there | {"tool": "s3_get_object", "connection": "default", "success": True}).items()
    assert got.keys() == {"timestamp", "tool", "connection", "bucket", "key", "success", "duration_ns", "duration_ms"}
    assert blocked.items() >= (there | {"connection": "lab", "success": False, "code": "ReadOnlyMode"}).items()
    assert [setup.log().count(text) for text in ["call started", "call ended", "the content"]] == [2, 2, 0]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("S3_ADDITIONAL_CONNECTIONS", "{lab: {}}", "S3_ADDITIONAL_CONNECTIONS: key must be a string"),
        ("S3_ADDITIONAL_CONNECTIONS", '{"lab": {"endpiont": "x"}}', "unknown field `endpiont`"),
        ("S3_ADDITIONAL_CONNECTIONS", '{"lab": "hunter2"}', "wrong type"),
        ("S3_ADDITIONAL_CONNECTIONS", '{"lab": {"secret_access_key": "hunter2"}}', 'connection "lab"'),
        ("S3_ENDPOINT", "localhost:9000", "not an http or https URL"),
        ("S3_PRESIGN_ENDPOINT", "localhost", "the presign endpoint"),
        ("MCP_S3_DENIED_PREFIXES", "s3://bucket/secret/", "is not the start of a key"),
    ],
)
def test_a_wrong_setting_stops_the_start(setup: Setup, name: str, value: str, cause: str) -> None:
    said = run(setup.home, "stdio", "--as", "mcp-s3", variables=setup.variables({name: value}))
    assert cause in said
    assert "hunter2" not in said


async def test_under_serve_it_needs_the_key_and_has_no_other_routes(setup: Setup) -> None:
    content = random.Random(0).randbytes(200_000)
    there, variables = setup.put("a", content), setup.variables({})
    with running(setup.home, "serve", "--as", "mcp-s3", "--listen", "127.0.0.1:0", variables=variables) as server:
        key = run(setup.home, "key", status=0).strip()
        assert [server.request("POST", "/mcp", token).status_code for token in [None, "wrong"]] == [401, 401]
        assert [server.request("GET", path, key).status_code for path in ["/healthz", f"/{setup.bucket}/a"]] == [
            200,
            404,
        ]
        async with http_client(f"{server.url}/mcp", key=key) as client:
            assert base64.b64decode((await call(client, "s3_get_object", **there))["body"]) == content
