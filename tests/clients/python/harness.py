"""The real binary on a temporary folder, and real files to give it. Nothing here depends on a protocol's client."""

import hashlib
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import httpx2

from make_archive import REPOSITORY

BINARY = Path(os.environ.get("HOLDALL_BIN", REPOSITORY / "target/debug/holdall")).resolve()
MASTER_KEY = "master-key-for-the-client-tests"
PNG = REPOSITORY / "tests/clients/picture.png"
AWKWARD_NAMES = ["日本 語.txt", "a+b=c&d.txt", "100% #1?.txt", "%2F%20.txt", '<it\'s> "(a)" [b]~;,@$!*.txt']

PATIENCE = 300
"""Seconds after which a wait counts as a hang."""


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)


def environment() -> dict[str, str]:
    """Leaves out the user's own Holdall settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HOLDALL_")}
    return inherited | {"HOLDALL_MASTER_KEY": MASTER_KEY}


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    url: str

    def kill(self) -> None:
        """Sends SIGKILL and waits for the end."""
        self.process.kill()
        self.process.wait()


class Folder:
    """A data folder, and beside it a directory for local files."""

    def __init__(self, root: Path) -> None:
        self.root, self.data, self.local = root, root / "data", root / "local"
        self.local.mkdir()

    def command(self, name: str, *flags: str, config: str | None = None) -> list[str]:
        if config is not None:
            path = self.root / "config.yaml"
            path.write_text(config, encoding="utf-8")
            flags += ("--config", str(path))
        return [str(BINARY), name, "--data", str(self.data), *flags]

    @contextmanager
    def serve(self, *flags: str, config: str | None = None) -> Iterator[Server]:
        """Runs `holdall serve` on a free loopback port. `config` is the text of a config file."""
        command = self.command("serve", "--listen", "127.0.0.1:0", *flags, config=config)
        log = self.root / "serve.log"
        with log.open("wb") as stderr:
            process = subprocess.Popen(command, env=environment(), stdin=subprocess.DEVNULL, stderr=stderr)
        try:
            wait_until(lambda: b"\n" in log.read_bytes() or process.poll() is not None, "the server to start")
            address = log.read_text(encoding="utf-8").partition("\n")[0].rpartition(" ")[2]
            if not address.startswith("127.0.0.1:"):
                raise RuntimeError("the server did not start; its output is under captured stdout")
            yield Server(process, f"{'https' if '--tls-cert' in flags else 'http'}://{address}")
        finally:
            process.kill()
            process.wait()
            print(log.read_text(encoding="utf-8"))


@dataclass(frozen=True)
class File:
    path: Path
    size: int
    sha256: str

    @classmethod
    def at(cls, path: Path) -> Self:
        with path.open("rb") as content:
            return cls(path, path.stat().st_size, hashlib.file_digest(content, "sha256").hexdigest())


def rust_sources() -> dict[str, str]:
    """This repository's Rust source, by relative path."""
    paths = REPOSITORY.glob("crates/**/*.rs")
    return {path.relative_to(REPOSITORY).as_posix(): path.read_bytes().decode() for path in paths}


def make_tree(root: Path, large: File) -> None:
    """Fills `root` with this repository's crates, files with awkward names, an empty one and `large.tar`."""
    shutil.copytree(REPOSITORY / "crates", root / "crates")
    for name in AWKWARD_NAMES:
        (root / name).write_text(name, encoding="utf-8")
    (root / "empty").touch()
    (root / "large.tar").hardlink_to(large.path)
    # S3 keeps whole seconds, so a file written in the second of its upload would look newer than its object.
    for path in root.rglob("*"):
        os.utime(path, (1_700_000_000, 1_700_000_000))


def digests(root: Path) -> dict[str, str]:
    """The SHA-256 of each file under `root`, by relative path."""
    return {path.relative_to(root).as_posix(): File.at(path).sha256 for path in root.rglob("*") if path.is_file()}


def upload(url: str, path: Path) -> None:
    """Streams a file to a link."""
    with path.open("rb") as content:
        httpx2.put(url, content=content, timeout=PATIENCE, trust_env=False).raise_for_status()


def download_sha256(url: str) -> str:
    """Streams a link into a digest."""
    digest = hashlib.sha256()
    with httpx2.stream("GET", url, timeout=PATIENCE, trust_env=False) as response:
        for chunk in response.raise_for_status().iter_bytes():
            digest.update(chunk)
    return digest.hexdigest()


def answers(url: str) -> bool:
    """Whether the link gets any answer yet."""
    try:
        httpx2.head(url, timeout=PATIENCE, trust_env=False)
    except httpx2.ConnectError:
        return False
    return True
