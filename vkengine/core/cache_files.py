"""Files in the cache folder, which may be damaged, full, read-only or shared."""

import contextlib
import hashlib
import os
from pathlib import Path

_DIGEST_BYTES = 32
_LARGEST_FILE = 128 << 20  # Beyond this, reading costs more than it saves: start afresh.


def read_checked(path: Path) -> bytes:
    """The stored data if it is whole, else nothing. Drivers crash on damaged data."""
    try:
        content = path.read_bytes() if path.stat().st_size <= _LARGEST_FILE else b""
    except OSError:
        return b""
    digest, data = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == digest else b""


def write_checked(path: Path, data: bytes) -> None:
    """Store the data with a checksum, whole or not at all."""
    partial = path.with_suffix(f".{os.urandom(6).hex()}.partial")
    with contextlib.suppress(OSError):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(hashlib.sha256(data).digest() + data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
