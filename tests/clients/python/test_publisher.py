"""`holdall serve-s3`, through the official client and on a real S3 server."""

import base64
import json
import random
import socket
import struct
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import boto3
import pytest
from botocore.config import Config
from mcp import Client, MCPError

from agent import LEGACY, MODERN
from harness import MASTER_KEY, PNG
from make_archive import REPOSITORY
from stand_ins import CREDENTIALS, Running, S3Server, call, failure, hints, http_client, run, running

pytestmark = pytest.mark.anyio

POLICY = """
wrap ward mcp aws s3 {
    bucket "BUCKET"
    base-url "https://cdn.example.com/"
    prefix "/team/"
    content-type "image/png"
    content-type "text/plain"
    can put object
    can list objects
    can get object-url
}
"""
PICTURE = PNG.read_bytes()


def upload(key: str, content: bytes = PICTURE, content_type: str = "image/png") -> dict[str, str]:
    return {"key": key, "content_base64": base64.b64encode(content).decode(), "content_type": content_type}


def png_of(size: int) -> bytes:
    """Noise, filled up to exactly `size` bytes."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rng, height = random.Random(size), size // 1010
    rows = zlib.compress(b"".join(b"\0" + rng.randbytes(1000) for _ in range(height)), 0)
    start = PICTURE[:8] + chunk(b"IHDR", struct.pack(">II5B", 1000, height, 8, 0, 0, 0, 0)) + chunk(b"IDAT", rows)
    return start + chunk(b"fiLl", bytes(size - len(start) - 24)) + chunk(b"IEND", b"")


@dataclass(frozen=True)
class Setup:
    home: Path
    upstream: S3Server
    bucket: str

    def policy(self, text: str = POLICY) -> str:
        path = self.home / "assets.mcp.kdl"
        path.write_bytes(text.replace("BUCKET", self.bucket).encode())
        return str(path)

    def serve(self, *flags: str, policy: str = POLICY, **given: str) -> AbstractContextManager[Running]:
        # By name, which the SDK would otherwise put the bucket in front of.
        variables = CREDENTIALS | {"AWS_ENDPOINT_URL": self.upstream.url.replace("127.0.0.1", "localhost")} | given
        return running(self.home, "serve-s3", "-http=127.0.0.1:0", self.policy(policy), *flags, variables=variables)

    def refusal(self, policy: str = POLICY, address: str = "127.0.0.1:0", *flags: str, **given: str) -> str:
        variables = CREDENTIALS | {"AWS_ENDPOINT_URL": self.upstream.url} | given
        return run(self.home, "serve-s3", self.policy(policy), "--http", address, *flags, variables=variables)


@pytest.fixture
def setup(tmp_path: Path, upstream: S3Server) -> Setup:
    return Setup(tmp_path, upstream, upstream.new_bucket(versioned=True))


@pytest.fixture
def server(setup: Setup) -> Iterator[Running]:
    with setup.serve() as server:
        yield server


@pytest.fixture(params=[MODERN, LEGACY])
async def client(server: Running, request: pytest.FixtureRequest) -> AsyncIterator[Client]:
    async with http_client(f"{server.url}/mcp", request.param) as client:
        yield client


async def test_a_file_is_published_found_and_replaced(setup: Setup, client: Client) -> None:
    assert client.server_info
    assert client.server_info.name == "assets"
    reads = (True, False, True)
    assert await hints(client) == {"put_object": (False, False, False), "get_object_url": reads, "list_objects": reads}
    with pytest.raises(MCPError) as unknown:
        await client.call_tool("delete_object", {"key": "a"})
    assert unknown.value.code == -32601

    listed = {"key": "team/a..b.png", "url": "https://cdn.example.com/team/a..b.png", "bytes": len(PICTURE)}
    published = listed | {"content_type": "image/png"}
    assert await call(client, "put_object", **upload(" a..b.png\n")) == published
    assert setup.upstream.read(setup.bucket, "team/a..b.png") == PICTURE
    for key in ["a..b.png", "team/a..b.png"]:
        assert await call(client, "get_object_url", key=key) == published
    for prefix in ["", "/a..b", "team/a"]:
        assert await call(client, "list_objects", prefix=prefix) == {"objects": [listed], "truncated": False}
    assert (await failure(client, "get_object_url", key="absent.png")).startswith("head S3 object: ")

    wrapped = {"content_base64": f" {base64.encodebytes(png_of(5000)).decode()}"}
    assert (await call(client, "put_object", **upload("team/a..b.png") | wrapped))["bytes"] == 5000
    assert len(setup.upstream.s3.list_object_versions(Bucket=setup.bucket)["Versions"]) == 2


async def test_refusals_come_in_order_and_store_nothing(setup: Setup, client: Client) -> None:
    keys = {
        " ": "key is required",
        "/a/": 'key "/a/" must be relative, with no leading slash',
        "a//": 'key "a//" must name an object, not a folder',
        "a//..": 'key "a//.." has an empty path segment',
        "../a b": 'key "../a b" may not traverse',
        "é.png": 'key "é.png" may only use letters, digits, dash, underscore, dot, and slash',
        "a" * 1020: "key is 1025 bytes, over S3's 1024 byte limit",
    }
    for key, cause in keys.items():
        assert await failure(client, "put_object", **upload(key, b"", "a/b")) == f"mcp-beaver: {cause}"
        assert await failure(client, "get_object_url", key=key) == f"mcp-beaver: {cause}"
    whole = upload("a.png")["content_base64"]
    contents = [
        ("IMAGE/PNG", "?", 'content type "IMAGE/PNG" is outside this policy (allowed: image/png, text/plain)'),
        ("text/plain", "aGk", "content_base64 is not valid base64: "),
        ("image/png", "", "refusing to publish an empty object"),
        ("image/png", base64.b64encode(b"<html><script>").decode(), "the bytes are not image/png"),
        ("text/plain", whole, "the bytes are not text/plain"),
    ]
    for content_type, content, cause in contents:
        said = await failure(client, "put_object", key="a", content_base64=content, content_type=content_type)
        assert said.startswith(f"mcp-beaver: {cause}")
    middle = len(whole) // 8 * 4
    miscopied = upload("a.png") | {"content_base64": whole[:middle] + whole[middle + 32 :]}
    assert "miscopied" in await failure(client, "put_object", **miscopied)
    assert (await failure(client, "put_object", key="a")).startswith("invalid tool arguments: ")
    for prefix in ["..", "a/../../b"]:
        assert (
            await failure(client, "list_objects", prefix=prefix)
            == f'mcp-beaver: prefix "{prefix}" is outside this policy'
        )
    assert not setup.upstream.s3.list_object_versions(Bucket=setup.bucket).get("Versions")


async def test_the_default_cap_can_be_reached(server: Running) -> None:
    largest = upload("large.png", png_of(8 * 2**20))
    assert server.request("POST", "/api/put_object", json=largest).json()["structuredContent"]["bytes"] == 8 * 2**20
    async with http_client(f"{server.url}/mcp") as client:
        assert (await call(client, "put_object", **largest))["bytes"] == 8 * 2**20
        said = await failure(client, "put_object", **upload("over.png", bytes(8 * 2**20 + 1)))
        assert said == "mcp-beaver: 8388609 bytes exceeds the 8388608 byte cap this policy sets"


def test_a_listing_stops_at_200_and_escapes_foreign_keys(setup: Setup, server: Running) -> None:
    for key in ["other/a", "team/# ?.png", *(f"team/n{number}" for number in range(200))]:
        setup.upstream.s3.put_object(Bucket=setup.bucket, Key=key, Body=b"x")
    listed = server.request("POST", "/api/list_objects", json={}).json()["structuredContent"]
    assert (len(listed["objects"]), listed["truncated"]) == (200, True)
    assert listed["objects"][0]["url"] == "https://cdn.example.com/team/%23%20%3F.png"


def test_nothing_is_replaced_in_a_bucket_without_versions(tmp_path: Path, upstream: S3Server) -> None:
    setup = Setup(tmp_path, upstream, upstream.new_bucket())
    with setup.serve() as server:
        contents = [PICTURE, PICTURE, png_of(5000)]
        answers = [server.request("POST", "/api/put_object", json=upload("a.png", content)) for content in contents]
    assert [answer.status_code for answer in answers] == [200, 200, 409]
    assert "keeps no versions" in answers[2].json()["content"][0]["text"]
    assert (upstream.keys(setup.bucket), upstream.read(setup.bucket, "team/a.png")) == (["team/a.png"], PICTURE)


@pytest.mark.parametrize(("versioned", "may_ask"), [(True, True), (False, True), (False, False)])
def test_the_iam_policy_on_its_page_is_enough(
    tmp_path: Path, upstream: S3Server, versioned: bool, may_ask: bool
) -> None:
    if not upstream.is_minio:
        pytest.skip("only MinIO enforces IAM policies")
    setup = Setup(tmp_path, upstream, upstream.new_bucket(versioned=versioned))
    iam = (REPOSITORY / "docs/serve-s3.md").read_text().split("```json")[1].split("```")[0]
    assert "Delete" not in iam
    iam = iam if may_ask else iam.replace(', "s3:GetBucketVersioning"', "")
    session = boto3.Session("master", MASTER_KEY, region_name="us-east-1")
    role = session.client("sts", endpoint_url=upstream.url, config=Config(proxies={})).assume_role(
        RoleArn="arn:minio:iam:::role/publisher",
        RoleSessionName="publisher",
        Policy=iam.replace("example-assets", setup.bucket),
    )["Credentials"]
    keys = {"AWS_ACCESS_KEY_ID": role["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": role["SecretAccessKey"]}
    policy = POLICY.replace("prefix", "max-bytes 10000000; prefix")
    with setup.serve(policy=policy, AWS_SESSION_TOKEN=role["SessionToken"], **keys) as server:
        # The first goes up in parts.
        calls = [("put_object", upload("a.png", png_of(9_000_000))), ("put_object", upload("a.png"))]
        calls += [("get_object_url", {"key": "a.png"}), ("get_object_url", {"key": "b.png"}), ("list_objects", {})]
        statuses = [server.request("POST", f"/api/{tool}", json=given).status_code for tool, given in calls]
    assert statuses == [200, 200 if versioned else 409, 200, 404, 200]
    assert upstream.keys(setup.bucket) == ["team/a.png"]


async def test_store_publish_reaches_a_remote_bucket(setup: Setup) -> None:
    remote = {
        "bucket": setup.bucket,
        "region": "us-east-1",
        "endpoint_url": setup.upstream.url,
        "force_path_style": True,
    }
    publish = {"bucket": "site", "base_url": "https://cdn.example.com", "content_types": ["image/png"]}
    config = setup.home / "config.yaml"
    config.write_text(
        json.dumps({"buckets": {"site": {"storage": {"kind": "s3", "config": remote}}}, "publish": publish})
    )
    flags = ["--no-auth", "--listen", "127.0.0.1:0", "--config", str(config)]
    with running(setup.home, "serve", *flags, variables=CREDENTIALS) as server:
        server.request("PUT", "/files/plot.png", content=PICTURE).raise_for_status()
        async with http_client(f"{server.url}/mcp") as client:
            published = await call(client, "store_publish", **{"from": "files/plot.png"})
    assert published["url"] == "https://cdn.example.com/plot.png"
    assert setup.upstream.read(setup.bucket, "plot.png") == PICTURE


def test_the_other_endpoints(setup: Setup) -> None:
    with setup.serve(policy=POLICY.replace("prefix", 'max-bytes "10"; prefix')) as server:
        put = server.request("POST", "/api/put_object", json=upload("a.txt", b"ten bytes!", "text/plain"))
        assert (put.status_code, put.json()["isError"]) == (200, False)
        assert (put.headers["cache-control"], put.headers["x-content-type-options"]) == ("no-store", "nosniff")
        mistakes = [
            ("put_object", upload("/a"), 400),
            ("put_object", upload("a"), 413),
            ("get_object_url", {"key": "b"}, 404),
        ]
        for tool, arguments, status in mistakes:
            answer = server.request("POST", f"/api/{tool}", json=arguments)
            assert (answer.status_code, answer.json()["isError"]) == (status, True)
        refusals = [
            (server.request("GET", "/api/nothing"), 405, "method not allowed"),
            (server.request("POST", "/api/nothing"), 404, "tool not found"),
            (server.request("POST", "/api/list_objects", content=b"{}"), 415, "content type must be application/json"),
            (server.request("POST", "/api/list_objects", json={"a": "a" * 2**21}), 413, "request body exceeds 1 MiB"),
            (server.request("POST", "/api/list_objects", json=[]), 400, "request body must be one JSON object"),
            (server.request("DELETE", f"/{setup.bucket}/team/a.txt"), 404, "not found"),
        ]
        for answer, status, error in refusals:
            assert (answer.status_code, answer.json()) == (status, {"error": error})

        assert server.request("GET", "/healthz").json() == {"status": "ok"}
        reload, described = server.request("POST", "/admin/reload"), server.request("GET", "/admin/describe").json()
        assert (reload.status_code, reload.json()) == (409, described["reload"])
        assert described["reload"] == {
            "mode": "restart-only",
            "endpoint": "/admin/reload",
            "status": "restart-required",
        }
        assert described["projection"] == {"toolCount": 3, "tools": ["put_object", "get_object_url", "list_objects"]}
    assert not (setup.home / ".local").exists()
    with setup.serve(AWS_SECRET_ACCESS_KEY="wrong") as server:
        answer = server.request("POST", "/api/put_object", json=upload("a.png"))
        assert (answer.status_code, answer.json()["content"][0]["text"][:15]) == (502, "put S3 object: ")


def test_who_is_let_in(setup: Setup) -> None:
    def statuses(server: Running, key: str | None = None) -> list[int]:
        senders = [{}, {"Host": "assets.internal"}, {"Origin": "https://elsewhere.example"}]
        return [server.request("POST", "/api/list_objects", key, json={}, headers=sent).status_code for sent in senders]

    with setup.serve() as server:
        assert statuses(server) == [200, 403, 403]
    with setup.serve("--no-auth") as server:
        assert statuses(server) == [200, 200, 403]
    with setup.serve(HOLDALL_MASTER_KEY="the-key") as server:
        assert (statuses(server, "the-key"), statuses(server, "wrong")) == ([200, 200, 403], [401, 401, 403])
        paths = ["/healthz", "/mcp", "/admin/describe"]
        assert [server.request("GET", path).status_code for path in paths] == [200, 401, 401]
    # The port is taken, so that no test ever listens beyond loopback.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        everywhere = f":{taken.getsockname()[1]}"
        assert "HOLDALL_MASTER_KEY" in setup.refusal(POLICY, everywhere)
        assert f"cannot listen on 0.0.0.0{everywhere}" in setup.refusal(POLICY, everywhere, "--no-auth")
        assert f"cannot listen on 0.0.0.0{everywhere}" in setup.refusal(POLICY, everywhere, HOLDALL_MASTER_KEY="k")


def test_a_policy_as_people_save_it_means_the_same(setup: Setup) -> None:
    first_version = POLICY.replace("ward mcp aws s3", '"ward" "mcp" "aws" "s3" a=true').replace('"/team/"', 'r"team"')
    for grant in ["put object", "list objects", "get object-url"]:
        first_version = first_version.replace(grant, '"' + grant.replace(" ", '" "') + '"')
    with_extras = "// A comment\nother 1\n" + POLICY.replace("prefix", "prefix old\n/-unknown\nprefix note=x")
    for policy in ["\ufeff" + POLICY.replace("\n", "\r\n"), first_version, with_extras]:
        with setup.serve(policy=policy) as server:
            assert "as https://cdn.example.com/team/\n" in server.stop()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("}", "", "this is not KDL"),
        ("wrap ", "warp ", "must be inside `wrap ward mcp aws s3"),
        (" s3", " gcs", "must be inside"),
        ("prefix", "prefx", "line 5: unknown node `prefx`"),
        ('"image/png"', '"image/png" "image/gif"', "takes one value, not 2"),
        ("can put object", "can delete object", "`can delete object` is not a grant"),
        ("can put object", "", "lacks `can put object`"),
        ("bucket", "region", "lacks `bucket`"),
        ("https://cdn", "cdn", "the base URL"),
        ("/team/", "a/../b", "may not traverse"),
        *(("prefix", f"max-bytes {cap}; prefix", "`max-bytes` must be") for cap in ["0", "-1", "1.5", '"8MB"']),
        *(("text/plain", banned, "cannot be published") for banned in [" Text/HTML; charset=utf-8", "image/svg+xml"]),
        pytest.param("prefix", "a {" * 500, "blocks", id="nesting"),
        pytest.param("prefix", " " * 70_000, "16 KiB", id="size"),
        pytest.param("prefix", '"' * 16_000, "this is not KDL", id="quotes"),
        pytest.param("prefix", "/-" * 8_000, "this is not KDL", id="slashdashes"),
    ],
)
def test_a_wrong_policy_stops_the_start(setup: Setup, old: str, new: str, cause: str) -> None:
    assert cause in setup.refusal(POLICY.replace(old, new))
