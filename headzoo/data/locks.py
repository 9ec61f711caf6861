"""Letting one run at a time write to a folder or a file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from headzoo.errors import UserError, write_errors

FOLDER_LOCK = ".headzoo.lock"


@contextmanager
def sole_writer(target: Path, lock_file: Path | None = None) -> Iterator[None]:
    """Refuses at once if another run is inside. The system ends the lock with its process, however that ends.

    The lock is a file in the folder `target`, unless `lock_file` names another. No empty folder is left behind.
    """
    lock_file = lock_file or target / FOLDER_LOCK
    new_folders = [folder for folder in lock_file.absolute().parents if not folder.exists()]
    lock = FileLock(lock_file, blocking=False)
    with write_errors(target):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise UserError(f"another run is writing to {target}. Wait for it, or write somewhere else.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot delete an open file, so there filelock does on release
            lock_file.unlink()
        lock.release()
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()
