"""A path or URI as a file system: Hadoop's or Arrow's, set up to give up soon in an outage."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, unquote, urlencode

from longpole.errors import LongpoleError

if TYPE_CHECKING:
    from pyarrow import fs

# One letter is a Windows drive.
_URI = re.compile(r"([a-zA-Z][\w+.-]+):/")
_ARROW_SCHEMES = {"s3a": "s3", "s3n": "s3"} | {s: s for s in ("s3", "gs", "gcs", "abfs", "abfss")}
_URI_DEFAULTS = {
    "gs": {"retry_limit_seconds": 3},
    "gcs": {"retry_limit_seconds": 3},
    "hdfs": {"ipc.client.connect.max.retries": 1, "ipc.client.connect.max.retries.on.timeouts": 0},
}
# A password may hold a slash, but hdfs://host:8020/user/jane@corp has none.
_CREDENTIALS = re.compile(
    r"(?:(?<=://)|(?<=:/)(?!/))(?!(?<=hdfs://)[^/@]*:\d+/)[^/@]*:[^?]*@|\?.*", re.DOTALL
)


def is_uri(text: str) -> bool:
    """Hadoop writes one slash where it leaves the host out, as in `hdfs:/logs`."""
    return _URI.match(text) is not None


def is_local(location: str) -> bool:
    return location.startswith("file:") or not is_uri(location)


def local_path(location: str) -> str:
    path = re.sub(r"^file:(//(localhost(?=/))?)?", "", location)
    # A URI escapes its spaces, but Hadoop prints them as they are.
    if path != location and not os.path.exists(path):
        path = unquote(path)
    return os.path.abspath(os.path.expanduser(path))


def shown(location: str) -> str:
    """The location without a URI's password or options, which may hold a signature."""
    return location if is_local(location) else _CREDENTIALS.sub("", location)


def open_location(location: str) -> tuple[fs.FileSystem, str]:
    """A path or URI as a file system and a path in it."""
    from pyarrow import fs

    if is_local(location):
        return fs.LocalFileSystem(), local_path(location)
    scheme, rest = _split(location)
    if _is_for_hadoop(location):
        from longpole.filesystems.hadoop import HadoopFileSystem

        return HadoopFileSystem(scheme, partial(_reopened, location)), unquote(rest).rstrip("/")
    return _with_arrow(location)


def hadoop_uri(location: str) -> str | None:
    """What the driver's JVM calls this place, if it is one that Hadoop opens."""
    if is_local(location):
        return f"file:{local_path(location)}"
    if not _is_for_hadoop(location):
        return None
    filesystem, path = open_location(location)
    return str(filesystem.uri(path))


def _split(location: str) -> tuple[str, str]:
    """The scheme, and the rest from the host or bucket on."""
    scheme, _, rest = location.partition(":")
    scheme = scheme.lower()
    if rest.startswith("//"):
        return scheme, rest[2:]
    if scheme in _ARROW_SCHEMES:
        raise LongpoleError(
            f"{shown(location)} names no bucket: write {scheme}://BUCKET/PATH, and not as a "
            "pathlib.Path, which drops a slash"
        )
    return scheme, rest


def _is_for_hadoop(location: str) -> bool:
    """A driver's own connectors come first. A password or options in a URI are Arrow's."""
    from longpole.filesystems.hadoop import driver_opens

    scheme, _ = _split(location)
    return shown(location) == location and (scheme not in _ARROW_SCHEMES or driver_opens(scheme))


def _reopened(location: str) -> fs.FileSystem:
    # Arrow spells an Azure path in a way of its own.
    from longpole.filesystems.hadoop import HadoopFileSystem

    scheme, _ = _split(location)
    if scheme.startswith("abfs"):
        return HadoopFileSystem(scheme, partial(_reopened, location))
    return open_location(location)[0]


def _with_arrow(location: str) -> tuple[fs.FileSystem, str]:
    from pyarrow import ArrowException, fs

    scheme, rest = _split(location)
    given = parse_qs(rest.partition("?")[2])
    if defaults := {k: v for k, v in _URI_DEFAULTS.get(scheme, {}).items() if k not in given}:
        rest += ("&" if "?" in rest else "?") + urlencode(defaults)
    uri = f"{_ARROW_SCHEMES.get(scheme, scheme)}://{rest}"
    try:
        filesystem, path = fs.FileSystem.from_uri(uri)
    except (OSError, ValueError, ArrowException) as error:
        # Arrow's own words quote the URI, whole or in pieces.
        from longpole.redaction.redactor import Redactor

        reason = Redactor().text(re.sub(r"'.*'|\S+://\S+|\n(?s:.*)", "...", str(error)))
        raise LongpoleError(f"cannot open {shown(location)}: {reason}") from None
    if filesystem.type_name == "s3":
        filesystem = _impatient(filesystem)
    return filesystem, path.rstrip("/")


def _impatient(s3: fs.FileSystem) -> fs.FileSystem:
    """A URI cannot say these, so the file system that it gave is made again with them."""
    from pyarrow import fs

    pickled: Any = s3.__reduce__()
    _, (options,) = pickled
    options |= {"connect_timeout": 2, "request_timeout": 3}  # the latter is for a stalled transfer
    if "allow_delayed_open" in options:
        options["allow_delayed_open"] = True  # One request for a small file, not three.
    return fs.S3FileSystem(**options, retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=2))
