"""Usage: make_archive.py PATH [MIB]. Writes a tar file of this repository's crates and MIB of random bytes."""

import os
import sys
import tarfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]


def make_archive(path: Path, mib: int | None = None) -> Path:
    """Random bytes make a block that is lost, repeated or out of place change the digest."""
    noise = tarfile.TarInfo("noise.bin")
    noise.size = (int(os.environ.get("HOLDALL_TEST_LARGE_MIB", "32")) if mib is None else mib) << 20
    with tarfile.open(path, "w") as archive, open("/dev/urandom", "rb") as random:
        archive.add(REPOSITORY / "crates", "crates")
        archive.addfile(noise, random)
    return path


if __name__ == "__main__":
    make_archive(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None)
