"""Watched objects, the time and the log.

Only `reserve`, `unreserve`, `post_filter` and `post_bind` may ask for writes. Those are sent in order once the
call has succeeded.
"""

import json
import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from . import _host
from ._plugin import ObjectRef


def get_object(kind: str, namespace: str, name: str) -> dict[str, Any] | None:
    """A watched object. The plugin must declare "objects:KIND", and be granted it."""
    text = _host.current.get_object(kind, namespace, name)
    return None if text is None else dict(json.loads(text))


def find_objects(kind: str, matching: Mapping[str, str] | None = None) -> list[dict[str, Any]]:
    """The watched objects whose fields equal all the given values."""
    return select_objects(kind, matching or {}, "")


def select_objects(kind: str, matching: Mapping[str, str], field: str) -> list[Any]:
    """As `find_objects`, giving only one field of each object that has it."""
    return list(json.loads(_host.current.find_objects(kind, matching, field)))


def patch_object(target: ObjectRef, patch: Mapping[str, object]) -> None:
    """Asks for a JSON merge patch. Needs the grant "write"."""
    _write("patch", target, patch)


def patch_status(target: ObjectRef, patch: Mapping[str, object]) -> None:
    """Applies the status of a JSON merge patch, through /status. Needs the grant "writeStatus"."""
    _write("patch-status", target, patch)


def create_object(target: ObjectRef, body: Mapping[str, object]) -> None:
    """Berth fills in the body's kind, namespace and name. Needs the grant "create"."""
    _write("create", target, body)


def delete_object(target: ObjectRef) -> None:
    """Needs the grant "delete"."""
    _host.current.write("delete", *target, "")


def _write(verb: str, target: ObjectRef, body: Mapping[str, object]) -> None:
    _host.current.write(verb, *target, json.dumps(body, separators=(",", ":")))


def now() -> datetime:
    """The time of this attempt; `datetime.now` is only a stand-in. Reads "time"."""
    return datetime.fromtimestamp(_host.current.now() / 1000, UTC)


def random() -> int:
    """64 bits drawn from the scheduler's seed. Reads "random"."""
    return _host.current.random()


def feature(name: str) -> bool:
    """Whether the version of Kubernetes that Berth decides as has a feature, such as "DRADeviceTaints".

    It needs no declaration. The answer changes when the cluster is upgraded, so ask for each pod.
    """
    return _host.current.feature(name)


log = logging.getLogger("plugin")
"""Writes to the scheduler's log. So do other loggers, and `print`."""
log.setLevel(logging.DEBUG)
