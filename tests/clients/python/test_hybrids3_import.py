"""`holdall import hybrids3`, on a folder laid out as hybrids3 leaves it."""

import hashlib
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from harness import PNG, digests
from stand_ins import run, running

WRITTEN, FAR_OFF = "2025-03-01T09:00:00.123000+00:00", "2199-01-01T00:00:00+00:00"
CONFIG = "buckets:\n  shots: {key: shots-key, ttl: 1h, max_file_size: 10}\n"


class Original:
    """Its rows are still in the database's log, as after a crash."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        self.database = sqlite3.connect(folder / "hybrids3.db", isolation_level=None)
        self.database.execute("PRAGMA journal_mode = WAL")
        columns = "bucket, key, content_type, size, etag, uploaded_at, expires_at, PRIMARY KEY (bucket, key)"
        self.database.execute(f"CREATE TABLE objects ({columns})")

    def add(self, name: str, content: bytes, expires: str | None = None, written: str = WRITTEN) -> Path:
        bucket, key = name.split("/", 1)
        row = (bucket, key, "type/kept", len(content), hashlib.md5(content).hexdigest(), written, expires)
        self.database.execute("REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path


@pytest.fixture
def original(tmp_path: Path) -> Iterator[Original]:
    (tmp_path / "config.yaml").write_text(CONFIG)
    original = Original(tmp_path / "old")
    with closing(original.database):
        yield original


def test_objects_keep_their_types_and_times(tmp_path: Path, original: Original) -> None:
    kept = {"a//b": b"two slashes", "/lead": b"", "c/./d": b"dot", "x.tmp.0123abcd": b"real", "日本": PNG.read_bytes()}
    for key, content in kept.items():
        original.add(f"shots/{key}", content, FAR_OFF if key == "日本" else None)
    original.add("shots/expired", b"old", "2025-03-02T09:00:00+00:00")
    original.add("shots/lost", b"gone").unlink()
    original.add("dropped/a", b"no longer configured")
    (original.folder / "shots/half.tmp.deadbeef").write_bytes(b"abandoned")
    source = Path(shutil.copytree(original.folder, tmp_path / "stopped"))
    before, config = digests(source), ["--config", str(tmp_path / "config.yaml")]

    said = run(tmp_path, "import", "hybrids3", str(source), *config, status=0)
    assert said.startswith("5 imported into ")
    assert "0 already there, 1 expired, 3 skipped" in said
    for line in ["shots/lost: it has a row but no file", "shots/half.tmp.deadbeef: it is a file", 'bucket "dropped"']:
        assert f"skipped {line}" in said
    assert digests(source) == before

    with running(tmp_path, "serve", "--as", "hybrids3", "--listen", "127.0.0.1:0", *config) as server:
        objects = server.request("GET", "/shots", "shots-key").json()["objects"]
        assert {
            (entry["key"], entry["content_type"], entry["uploaded_at"], entry["expires_at"]) for entry in objects
        } == {(key, "type/kept", WRITTEN, FAR_OFF if key == "日本" else None) for key in kept}
        for key, content in kept.items():
            assert server.request("GET", f"/shots/{key.replace('/', '%2F')}", "shots-key").content == content

        # Run again, it brings what changed there and keeps what changed here.
        server.request("PUT", "/shots/x.tmp.0123abcd", "shots-key", content=b"newer").raise_for_status()
        server.request("DELETE", "/shots/日本", "shots-key").raise_for_status()
        original.add("shots/a//b", b"changed", written="2025-04-01T00:00:00+00:00")
        said = run(tmp_path, "import", "hybrids3", str(original.folder), *config, status=0)
        assert said.startswith("1 imported")
        assert "3 already there" in said
        assert "it was imported before, and deleted here" in said
        assert server.request("GET", "/shots/a%2F%2Fb", "shots-key").content == b"changed"
        assert server.request("GET", "/shots/x.tmp.0123abcd", "shots-key").content == b"newer"
        assert server.request("GET", "/shots/日本", "shots-key").status_code == 404


def test_what_fails_its_check_is_named_and_fails_the_command(tmp_path: Path, original: Original) -> None:
    original.add("any/good", b"good")
    original.add("any/flipped", b"right").write_bytes(b"wrong")
    original.add("any/short", b"whole").write_bytes(b"who")
    original.add("any/../outside", b"private")
    link = original.add("any/link", b"private")
    link.unlink()
    link.symlink_to("../outside")
    original.add("health/a", b"a route has this name")

    said = run(tmp_path, "import", "hybrids3", str(original.folder))
    assert "5 could not be imported; 1 imported" in said
    for line in [
        "flipped: its file has another MD5",
        "short: its file has 3 bytes",
        "outside: its key leads",
        "link: ",
    ]:
        assert line in said
    assert '"health" is taken' in said


def test_the_wrong_folder_is_refused(tmp_path: Path, original: Original) -> None:
    assert "has no hybrids3.db" in run(tmp_path, "import", "hybrids3", str(tmp_path))
    folder = str(original.folder)
    assert "hybrids3's own folder" in run(tmp_path, "import", "hybrids3", folder, "--data", folder)
    (tmp_path / "hybrids3.db").write_text("not a database, but long enough to have a header " * 4)
    assert "not a database" in run(tmp_path, "import", "hybrids3", str(tmp_path))
