"""Atomic file output."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from skpas.exceptions import DataError


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a temporary binary file that replaces `path` only if the block raises no exception.

    The permissions of an existing file are preserved, and symbolic links are followed.
    """
    target_path = Path(os.path.realpath(Path(path).expanduser()))
    temporary_path = target_path.parent / f".skpas-{uuid4().hex}.part"
    try:
        if target_path.exists() and not target_path.is_file():
            raise DataError(f"Cannot write {str(path)!r}: it is not a regular file. Give a file name.", "invalid_path")
        with open(temporary_path, "xb") as file:
            if target_path.exists():
                shutil.copymode(target_path, temporary_path)
            yield file
        os.replace(temporary_path, target_path)
    except OSError as error:
        hint = "Check that its directory exists and is writable, and that no other program has the file open."
        raise DataError(f"Cannot write {str(path)!r}: {error.strerror or error}.", "write_failed", hint) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()
