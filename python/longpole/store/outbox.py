"""Runs that ended while a remote history was down wait on the local disk."""

import hashlib
import os

from longpole.model.run import TABLES
from longpole.settings import user_data_folder
from longpole.store.catalog import Catalog
from longpole.store.folder import Folder
from longpole.store.writer import Files


def _outbox(remote: Folder) -> Catalog:
    name = hashlib.sha256(remote.location.encode()).hexdigest()[:16]
    return Catalog(os.path.join(user_data_folder(), "outbox", name))


def keep(remote: Folder, files: Files) -> None:
    local = _outbox(remote).folder
    for name, encode in files.items():
        local.write(name, encode())


def deliver(remote: Folder) -> None:
    """Files go as they are, each run's own row last, and only then are removed here."""
    local = _outbox(remote)
    for row in local.rows():
        names = [name for table in (*TABLES, "runs") for name in local.files(table, [row.run_id])]
        for name in names:
            remote.write(name, local.folder.read(name))
        for name in reversed(names):
            local.folder.delete(name)
