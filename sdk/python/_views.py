"""The pod, the nodes and the rest of the cluster. Each fact is fetched once in a call."""

import json
import logging
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

from . import _host

T = TypeVar("T")


class _Lazy(dict[str, T]):
    def __init__(self, fetch: Callable[[str], T]) -> None:
        self._fetch = fetch

    def __missing__(self, key: str) -> T:
        value = self[key] = self._fetch(key)
        return value


class Pod:
    """The pod being scheduled."""

    def __init__(self) -> None:
        field = _host.current.pod_field
        self._fields = _Lazy(field)
        self._labels = _Lazy(lambda key: field(f"metadata.labels[{key}]"))
        self._requests = _Lazy(lambda resource: int(field(f"requests[{resource}]") or 0))

    @property
    def name(self) -> str:
        """Reads pod:metadata.name."""
        return self._fields["metadata.name"] or ""

    @property
    def namespace(self) -> str:
        """Reads pod:metadata.namespace."""
        return self._fields["metadata.namespace"] or ""

    def field(self, path: str) -> str | None:
        """A field such as "spec.priorityClassName": a string as it is, anything else as JSON."""
        return self._fields[path]

    def label(self, key: str) -> str | None:
        """Reads pod:metadata.labels[key]."""
        return self._labels[key]

    def annotation(self, key: str) -> str | None:
        """Reads pod:metadata.annotations[key]."""
        return self._fields[f"metadata.annotations[{key}]"]

    def request(self, resource: str) -> int:
        """In millicores for "cpu", and otherwise in whole units. Reads pod:requests."""
        return self._requests[resource]


class Selection:
    """Picks the pods with all these labels, in one namespace or in any. Make it once for each pod."""

    def __init__(self, labels: Mapping[str, str], namespace: str | None = None) -> None:
        scope: dict[str, object] = {"namespaceSelector": {}} if namespace is None else {"namespaces": [namespace]}
        self._json = json.dumps({"terms": [{"labelSelector": {"matchLabels": dict(labels)}, **scope}]})


class _Batch:
    def __init__(self, whole: bool) -> None:
        host = _host.current
        self.fields = _Lazy(lambda path: host.texts(path, whole))
        self.labels = _Lazy(lambda key: host.texts(f"metadata.labels[{key}]", whole))
        self.allocatable = _Lazy(lambda resource: host.integers(f"allocatable[{resource}]", whole))
        self.requested = _Lazy(lambda resource: host.integers(f"requested[{resource}]", whole))
        self.counts = _Lazy(lambda selection: host.count_pods(selection, whole))


class Node:
    """A node, for the length of one call."""

    __slots__ = ("_batch", "_position")

    def __init__(self, batch: _Batch, position: int) -> None:
        self._batch = batch
        self._position = position

    @property
    def name(self) -> str:
        """Reads node:metadata.name."""
        return self._batch.fields["metadata.name"][self._position] or ""

    def field(self, path: str) -> str | None:
        """A field such as "spec.taints": a string as it is, anything else as JSON."""
        return self._batch.fields[path][self._position]

    def label(self, key: str) -> str | None:
        """Reads node:metadata.labels[key]."""
        return self._batch.labels[key][self._position]

    def annotation(self, key: str) -> str | None:
        """Reads node:metadata.annotations[key]."""
        return self.field(f"metadata.annotations[{key}]")

    def allocatable(self, resource: str) -> int:
        """Reads node:allocatable."""
        return self._batch.allocatable[resource][self._position]

    def requested(self, resource: str) -> int:
        """The sum over the node's pods. Reads node:requested."""
        return self._batch.requested[resource][self._position]

    def free(self, resource: str) -> int:
        """What is allocatable and not requested."""
        return self.allocatable(resource) - self.requested(resource)

    def pod_fields(self, path: str) -> list[str]:
        """One field of each of the node's pods that has it. Reads node:pods."""
        text = self.field(f"pods:{path}")
        rows = json.loads(text) if text else []
        return [it if isinstance(it, str) else json.dumps(it, separators=(",", ":")) for (it,) in rows]

    def count_pods(self, selection: Selection) -> int:
        """Answered by an index. Reads node:pods."""
        return self._batch.counts[selection._json][self._position]


def batch_of(count: int, whole: bool = False) -> list[Node]:
    batch = _Batch(whole)
    return [Node(batch, position) for position in range(count)]


def all_nodes() -> list[Node]:
    """Every node of the cluster. What is read of them is declared as "cluster:…"."""
    return batch_of(_host.current.node_count(), whole=True)


def get_object(kind: str, namespace: str, name: str) -> dict[str, Any] | None:
    """A watched object. The plugin must declare "objects:KIND", and be granted it."""
    text = _host.current.get_object(kind, namespace, name)
    return None if text is None else dict(json.loads(text))


def find_objects(kind: str, matching: Mapping[str, str] | None = None) -> list[dict[str, Any]]:
    """The watched objects whose fields equal all the given values."""
    return list(json.loads(_host.current.find_objects(kind, matching or {})))


def now() -> datetime:
    """The time of this attempt; `datetime.now` is only a stand-in. Reads "time"."""
    return datetime.fromtimestamp(_host.current.now() / 1000, UTC)


def random() -> int:
    """64 bits drawn from the scheduler's seed. Reads "random"."""
    return _host.current.random()


log = logging.getLogger("plugin")
"""Writes to the scheduler's log. So do other loggers, and `print`."""
log.setLevel(logging.DEBUG)
