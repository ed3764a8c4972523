"""Writing a file so that a failure leaves the old one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from bayesmix.errors import InputError


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file.")
    if not path.exists() and not os.access(path.absolute().parent, os.W_OK):
        raise InputError(f"Cannot write {path}: its folder is missing or read-only.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Return a path to write to, which takes the place of `path` once the block has succeeded."""
    check_writable(path)
    if path.exists() and not path.is_file():  # a pipe or a device
        yield path
        return
    path = path.resolve()
    draft = path.with_name(f".{uuid4().hex}{path.suffix}")
    try:
        draft.touch(0o600 if path.exists() else 0o666)
        if path.exists():  # whose permissions the umask must not narrow
            draft.chmod(path.stat().st_mode & 0o777)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())  # some file systems report a full disk only now
        draft.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
