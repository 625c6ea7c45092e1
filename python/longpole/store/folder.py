"""The history's files, on any file system."""

import os
import stat
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from pyarrow import fs

from longpole.errors import LongpoleError
from longpole.filesystems.locations import hadoop_uri, is_local, open_location, shown
from longpole.model.spark_values import is_true
from longpole.settings import setting

T = TypeVar("T")
R = TypeVar("R")

_REQUESTS_AT_ONCE = 16
_MANY_LOCAL_FILES = 256  # more than a driver indexes in the background


class Folder:
    """Files are named relative to the root, and are read and written whole.

    Making one does no I/O. Whatever goes wrong with the store is an OSError.
    """

    def __init__(self, location: str) -> None:
        self.location = location
        self.shown = shown(location)
        self.is_local = is_local(location)

    @cached_property
    def _opened(self) -> tuple[fs.FileSystem, str]:
        try:
            return open_location(self.location)
        except LongpoleError as error:
            raise OSError(str(error)) from None

    @property
    def filesystem(self) -> fs.FileSystem:
        return self._opened[0]

    @property
    def root(self) -> str:
        return self._opened[1]

    @property
    def hadoop_uri(self) -> str | None:
        try:
            return hadoop_uri(self.location)
        except LongpoleError as error:
            raise OSError(str(error)) from None

    def write(self, name: str, data: pa.Buffer | bytes) -> None:
        """Readers see the old file or the new one, never a part."""
        path = f"{self.root}/{name}"
        if self.filesystem.type_name == "hadoop":
            self.filesystem.write(self.root, name, data, is_shared())
            return
        if self.filesystem.type_name in ("s3", "gcs"):
            self._put(path, data)  # They show an object once it is whole.
            return
        folder, _, base = path.rpartition("/")
        temporary = f"{folder}/.{base}.{os.urandom(6).hex()}.tmp"
        if self.is_local:
            _make_folder(Path(self.root), Path(folder))
            _write_locally(temporary, path, data)
            return
        self.filesystem.create_dir(folder)
        try:
            self._put(temporary, data)
            with suppress(NotImplementedError):  # Azure, without a hierarchical namespace
                self.filesystem.move(temporary, path)
                return
            self.filesystem.copy_file(temporary, path)
        except OSError:
            with suppress(OSError):
                self.filesystem.delete_file(temporary)
            raise
        self.filesystem.delete_file(temporary)

    def read(self, name: str) -> bytes:
        path = f"{self.root}/{name}"
        if self.is_local:
            with open(path, "rb", buffering=0) as file:
                return file.readall()
        with self.filesystem.open_input_file(path) as remote:
            data: bytes = remote.read()
            return data

    def exists(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(f"{self.root}/{name}").is_file)

    def list(self, name: str) -> list[fs.FileInfo]:
        """Like Spark, it passes over hidden files."""
        selector = fs.FileSelector(f"{self.root}/{name}", allow_not_found=True)
        found = self.filesystem.get_file_info(selector)
        return [info for info in found if info.is_file and info.base_name[0] not in "._"]

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(f"{self.root}/{name}")

    def for_each(self, action: Callable[[T], R], items: Sequence[T]) -> Sequence[R]:
        """A remote store's delay is waited out for many files at once, and Arrow frees the GIL."""
        threads, fewest = (2, _MANY_LOCAL_FILES) if self.is_local else (_REQUESTS_AT_ONCE, 2)
        # Once Python is exiting, a pool takes no work.
        if len(items) < fewest or not threading.main_thread().is_alive():
            return [action(item) for item in items]
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(threads) as pool:
            return [*pool.map(action, items)]

    def _put(self, path: str, data: pa.Buffer | bytes) -> None:
        with self.filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(data)


def is_shared() -> bool:
    return is_true(setting("shared"))


def _make_folder(root: Path, folder: Path) -> None:
    """Where others may add to a history, they may add to its folders, and remove only their own."""
    for each in () if folder.is_dir() else reversed([folder, *folder.parents]):
        with suppress(FileExistsError):
            if not each.is_dir():
                each.mkdir(mode=0o777 if is_shared() else 0o700)
                mode = stat.S_IMODE(root.stat().st_mode) if each.parent == root else 0
                if mode & (stat.S_IWGRP | stat.S_IWOTH):
                    with suppress(OSError):  # A mounted bucket has no modes to change.
                        each.chmod(mode if is_shared() else mode | stat.S_ISVTX)


def _write_locally(temporary: str, path: str, data: pa.Buffer | bytes) -> None:
    access = 0o666 if is_shared() else 0o600
    handle = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, access)
    try:
        with open(handle, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
