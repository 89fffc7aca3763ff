"""Everyday work through boto3, the AWS CLI and rclone at their default settings."""

from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2
import pytest
import trustme

from agent import MODERN, Agent, connect
from harness import AWKWARD_NAMES, PATIENCE, PNG, File, Folder, digests, download_sha256, make_tree
from make_archive import make_archive
from proxy import reverse_proxy
from s3_clients import Clients, isolate, needs_rclone

NAME = "日本 語.txt"
BODY = "Ünïcode → 🧳\n".encode()
RCLONE = pytest.param("rclone", marks=needs_rclone)
NOTHING_TRANSFERRED = 9
"""rclone's exit status under --error-on-no-transfer."""

each_client = pytest.mark.parametrize(
    ("client", "scheme"),
    [("boto3", "http"), ("boto3", "https"), ("aws", "http"), pytest.param("rclone", "http", marks=needs_rclone)],
)
each_signature = pytest.mark.parametrize(
    ("signature", "marker"), [(None, "AWSAccessKeyId"), ("s3v4", "AWS4-HMAC-SHA256")], ids=["default", "s3v4"]
)


@pytest.fixture(autouse=True)
def _isolated(monkeypatch: pytest.MonkeyPatch, folder: Folder) -> None:
    isolate(monkeypatch, folder.root)


@pytest.fixture
def scheme() -> str:
    return "http"


@pytest.fixture
def clients(folder: Folder, scheme: str) -> Iterator[Clients]:
    flags, ca = [], None
    if scheme == "https":
        ca, cert, key = (str(folder.root / name) for name in ["ca.pem", "cert.pem", "key.pem"])
        authority = trustme.CA()
        issued = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(ca)
        issued.cert_chain_pems[0].write_to_path(cert)
        issued.private_key_pem.write_to_path(key)
        flags = ["--tls-cert", cert, "--tls-key", key]
    with folder.serve(*flags) as server:
        yield Clients(server.url, ca=ca)


@pytest.fixture
async def agent(folder: Folder) -> AsyncIterator[Agent]:
    """A second process on the server's data folder."""
    async with connect(folder, "stdio", MODERN) as agent:
        yield agent


@pytest.fixture
def http() -> Iterator[httpx2.Client]:
    with httpx2.Client(timeout=PATIENCE, trust_env=False) as http:
        yield http


def sync(clients: Clients, client: str, local: Path, *, up: bool) -> None:
    """Between `local` and files/tree/. The CLI and rclone do it twice, and must find nothing to do the second time."""
    s3 = clients.boto3()
    if client == "boto3" and up:
        for path in filter(Path.is_file, local.rglob("*")):
            s3.upload_file(str(path), "files", f"tree/{path.relative_to(local).as_posix()}")
    elif client == "boto3":
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket="files", Prefix="tree/"):
            for entry in page["Contents"]:
                path = local / entry["Key"].removeprefix("tree/")
                path.parent.mkdir(parents=True, exist_ok=True)
                s3.download_file("files", entry["Key"], str(path))
    else:
        remote = "s3://files/tree" if client == "aws" else "holdall:files/tree"
        ends = [str(local), remote] if up else [remote, str(local)]
        if client == "aws":
            assert clients.aws("s3", "sync", *ends) != ""
            assert clients.aws("s3", "sync", *ends) == ""
        else:
            clients.rclone("sync", "--error-on-no-transfer", *ends)
            clients.rclone("sync", "--error-on-no-transfer", *ends, status=NOTHING_TRANSFERRED)


@pytest.mark.anyio
@each_client
async def test_a_tree_goes_up_and_down_and_reads_back_through_mcp(
    clients: Clients, client: str, agent: Agent, folder: Folder, large_archive: File
) -> None:
    source, copy = folder.local / "source", folder.local / "copy"
    make_tree(source, large_archive)
    expected = digests(source)
    sync(clients, client, source, up=True)
    sync(clients, client, copy, up=False)
    assert digests(copy) == expected
    (copy / "large.tar").unlink()

    sizes = [(f"files/tree/{name}", (source / name).stat().st_size) for name in sorted(expected)]
    assert await agent.listing("files/") == sizes
    for name in [*AWKWARD_NAMES, "empty", *(name for name in expected if name.endswith(".rs"))]:
        assert await agent.read(f"files/tree/{name}") == (source / name).read_bytes().decode()
    await agent.call("store_copy", {"from": "files/tree/large.tar", "to": (copy / "large.tar").as_uri()})
    assert File.at(copy / "large.tar").sha256 == large_archive.sha256


@pytest.mark.anyio
@each_client
async def test_what_mcp_writes_comes_down(clients: Clients, client: str, agent: Agent, folder: Folder) -> None:
    source, copy = folder.local / "source", folder.local / "copy"
    source.mkdir()
    for name, text in {"empty": "", **{name: name for name in AWKWARD_NAMES}}.items():
        (source / name).write_text(text, encoding="utf-8")
        await agent.call("store_write", {"ref": f"files/tree/{name}", "text": text})
    # Large enough for boto3 and the CLI to fetch it in ranges.
    archive = make_archive(source / "archive.tar", mib=20)
    await agent.call("store_copy", {"from": archive.as_uri(), "to": "files/tree/archive.tar"})
    sync(clients, client, copy, up=False)
    assert digests(copy) == digests(source)


@pytest.mark.parametrize("scheme", ["https"])
def test_boto3_sends_its_checksum_in_a_trailer_over_https(clients: Clients) -> None:
    s3, sent = clients.boto3(), []
    s3.meta.events.register("before-send.s3.PutObject", lambda request, **_: sent.append(request.headers))
    put = s3.put_object(Bucket="files", Key=NAME, Body=BODY)
    assert [headers["X-Amz-Content-SHA256"] for headers in sent] == [b"STREAMING-UNSIGNED-PAYLOAD-TRAILER"]
    got = s3.get_object(Bucket="files", Key=NAME)
    assert (got["Body"].read(), got["ChecksumCRC32"]) == (BODY, put["ChecksumCRC32"])
    assert "ContentEncoding" not in got


@each_signature
@pytest.mark.parametrize("content_type", [None, "text/markdown; charset=utf-8"])
@pytest.mark.parametrize("metadata", [{}, {"author": "an agent"}], ids=["bare", "metadata"])
def test_presigned_put_and_get(
    clients: Clients,
    http: httpx2.Client,
    signature: str | None,
    marker: str,
    content_type: str | None,
    metadata: dict[str, str],
) -> None:
    s3, target = clients.boto3(signature), {"Bucket": "files", "Key": NAME}
    params: dict[str, Any] = target | ({"Metadata": metadata} if metadata else {})
    headers = {f"x-amz-meta-{name}": value for name, value in metadata.items()}
    if content_type:
        params["ContentType"] = headers["content-type"] = content_type
    put, get = s3.generate_presigned_url("put_object", params), s3.generate_presigned_url("get_object", target)
    assert marker in put
    assert marker in get
    http.put(put, content=BODY, headers=headers).raise_for_status()
    for name in headers:
        # A SigV2 link carries the signed value, which wins. A SigV4 link only names the header.
        changed = http.put(put, content=BODY, headers=headers | {name: "text/other"})
        assert changed.status_code == (403 if signature else 200)
    got = http.get(get).raise_for_status()
    assert got.content == BODY
    assert {name: got.headers[name] for name in headers} == headers


@each_signature
def test_a_presigned_form_keeps_its_conditions(
    clients: Clients, http: httpx2.Client, signature: str | None, marker: str
) -> None:
    s3, picture = clients.boto3(signature), PNG.read_bytes()
    conditions = [{"Content-Type": "image/png"}, ["content-length-range", 1, len(picture)]]
    form = s3.generate_presigned_post("files", "in/${filename}", {"Content-Type": "image/png"}, conditions)
    assert marker in str(form["fields"])

    def post(content: bytes, **changed: str) -> int:
        return http.post(form["url"], data=form["fields"] | changed, files={"file": ("a b.png", content)}).status_code

    assert [post(picture), post(picture + b"!"), post(picture, key="out/a.png")] == [204, 400, 403]
    assert [entry["Key"] for entry in s3.list_objects_v2(Bucket="files")["Contents"]] == ["in/a b.png"]
    got = s3.get_object(Bucket="files", Key="in/a b.png")
    assert (got["Body"].read(), got["ContentType"]) == (picture, "image/png")


@each_signature
def test_presigned_links_work_through_a_proxy(
    folder: Folder, http: httpx2.Client, signature: str | None, marker: str
) -> None:
    with reverse_proxy() as proxy, folder.serve(config=f"public_url: {proxy.url}") as server:
        proxy.upstream = server.url
        s3, target = Clients(proxy.url).boto3(signature), {"Bucket": "files", "Key": NAME}
        put, get = (s3.generate_presigned_url(operation, target) for operation in ["put_object", "get_object"])
        assert put.startswith(f"{proxy.url}/files/{quote(NAME)}?")
        assert marker in put
        http.put(put, content=BODY).raise_for_status()
        assert http.get(get).raise_for_status().content == BODY
        for method, url in [("PUT", put), ("GET", get)]:
            refused = http.request(method, url.replace(quote(NAME), "other.txt"))
            assert refused.status_code == 403
            assert "<Code>SignatureDoesNotMatch</Code>" in refused.text
        # Version 2 leaves the prefix unsigned, so its holder could take it off.
        narrow = s3.generate_presigned_url("list_objects_v2", {"Bucket": "files", "Prefix": "other"})
        assert http.get(narrow).status_code == (403 if "AWSAccessKeyId" in narrow else 200)
        assert http.get(narrow.replace("prefix=other", "prefix=")).status_code == 403
        listing = Clients(server.url).boto3().list_objects_v2(Bucket="files")
        assert [entry["Key"] for entry in listing["Contents"]] == [NAME]


@pytest.mark.parametrize("client", ["aws", RCLONE])
@pytest.mark.parametrize(("mib", "multipart"), [(0, False), (20, True)], ids=["plain", "multipart"])
def test_an_object_is_copied_on_the_server(
    clients: Clients, client: str, folder: Folder, mib: int, multipart: bool
) -> None:
    s3, archive = clients.boto3(), File.at(make_archive(folder.local / "archive.tar", mib))
    s3.upload_file(str(archive.path), "files", f"from/{NAME}")
    assert ("-" in s3.head_object(Bucket="files", Key=f"from/{NAME}")["ETag"]) == multipart
    s3.create_bucket(Bucket="other")
    if client == "aws":
        assert "copy: " in clients.aws("s3", "cp", f"s3://files/from/{NAME}", "s3://other/to/")
    else:
        assert "server-side copy" in clients.rclone("copy", "--verbose", "holdall:files/from", "holdall:other/to")
    s3.delete_object(Bucket="files", Key=f"from/{NAME}")
    link = s3.generate_presigned_url("get_object", {"Bucket": "other", "Key": f"to/{NAME}"})
    assert download_sha256(link) == archive.sha256


def test_the_cli_makes_and_removes_a_bucket(clients: Clients) -> None:
    def buckets() -> list[str]:
        return [line.split()[-1] for line in clients.aws("s3", "ls").splitlines()]

    clients.aws("s3", "mb", "s3://scratch")
    clients.aws("s3", "cp", str(PNG), f"s3://scratch/deep/{NAME}")
    assert "BucketNotEmpty" in clients.aws("s3", "rb", "s3://scratch", status=1)
    assert buckets() == ["files", "results", "scratch"]
    clients.aws("s3", "rb", "--force", "s3://scratch")
    assert buckets() == ["files", "results"]


@needs_rclone
def test_rclone_works_with_the_key_of_one_bucket(folder: Folder) -> None:
    with folder.serve(config="buckets: {uploads: {key: the-key-of-one-bucket}}") as server:
        clients = Clients(server.url, "uploads", "the-key-of-one-bucket")
        clients.rclone("copy", str(PNG), "holdall:uploads/in")
        clients.rclone("move", "holdall:uploads/in", str(folder.local))
        assert digests(folder.local) == {PNG.name: File.at(PNG).sha256}
        assert clients.rclone("lsf", "--recursive", "holdall:") == "uploads/\n"
        assert "AccessDenied" in clients.rclone("lsf", "holdall:files", status=1)
