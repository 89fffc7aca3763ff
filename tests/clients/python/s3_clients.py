"""boto3, the AWS CLI and rclone, each given an endpoint, a key and a region, and nothing else."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import boto3
import pytest
from botocore.config import Config

from harness import MASTER_KEY, PATIENCE

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

REGION = "us-east-1"
AWS = [program] if (program := os.environ.get("HOLDALL_TEST_AWS")) else [sys.executable, "-m", "awscli"]

needs_rclone = pytest.mark.skipif(
    not shutil.which("rclone") and os.environ.get("CI") != "true", reason="rclone is not on the PATH"
)


def isolate(monkeypatch: pytest.MonkeyPatch, home: Path) -> None:
    """Hides the user's own settings and proxies from the clients, and keeps them from looking for other keys."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "BOTO_", "RCLONE_", "XDG_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "RCLONE_CONFIG"]:
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@dataclass(frozen=True)
class Clients:
    url: str
    key_id: str = "master"
    secret: str = MASTER_KEY
    ca: str | None = None
    """The file of the certificate authority that boto3 trusts."""

    def boto3(self, signature: str | None = None) -> "S3Client":
        session = boto3.Session(self.key_id, self.secret, region_name=REGION)
        config = Config(signature_version=signature) if signature else None
        client: S3Client = session.client("s3", endpoint_url=self.url, verify=self.ca, config=config)
        return client

    def aws(self, *arguments: str, status: int = 0) -> str:
        command = [*AWS, "--endpoint-url", self.url, "--region", REGION, *arguments]
        return _run(command, {"AWS_ACCESS_KEY_ID": self.key_id, "AWS_SECRET_ACCESS_KEY": self.secret}, status)

    def rclone(self, *arguments: str, status: int = 0) -> str:
        """The remote's name is `holdall`."""
        remote = {"TYPE": "s3", "PROVIDER": "Other", "ENDPOINT": self.url, "REGION": REGION}
        remote |= {"ACCESS_KEY_ID": self.key_id, "SECRET_ACCESS_KEY": self.secret}
        variables = {f"RCLONE_CONFIG_HOLDALL_{name}": value for name, value in remote.items()}
        output = _run(["rclone", *arguments], variables, status)
        assert status or "ERROR" not in output, "rclone succeeded only by trying again"
        return output


def _run(command: list[str], variables: dict[str, str], status: int) -> str:
    """Checks the exit status, and returns both outputs."""
    ended = subprocess.run(
        command,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=PATIENCE,
    )
    print(ended.stdout)
    assert ended.returncode == status
    return ended.stdout
