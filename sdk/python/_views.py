"""The pod, the nodes and the other pods. Each fact is fetched once in a call."""

import functools
import json
from collections.abc import Callable, Iterable, Mapping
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
    """The pod being scheduled, a nominated pod or a possible victim."""

    def __init__(self, other: int | None = None) -> None:
        host = _host.current
        field: Callable[[str], str | None] = host.pod_field
        if other is not None:
            field = functools.partial(host.other_pod_field, other)
        self._fields = _Lazy(field)
        self._labels = _Lazy(lambda key: field(f"metadata.labels[{key}]"))
        self._requests = _Lazy(lambda resource: int(field(f"requests[{resource}]") or 0))

    @functools.cached_property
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

    def non_zero_request(self, resource: str) -> int:
        """Counts a default for containers that state no "cpu" or "memory". Reads pod:nonZeroRequests."""
        return int(self._fields[f"nonZeroRequests[{resource}]"] or 0)

    def limit(self, resource: str) -> int:
        """The request, or the sum of the containers' limits if that is higher. Reads pod:limits."""
        return int(self._fields[f"limits[{resource}]"] or 0)

    def get(self, path: str) -> Any:
        """Decodes a field that is not a string. An absent one is None."""
        return json.loads(self._fields[path] or "null")


class Selection:
    """Picks the pods with all these labels, in one namespace or in any. Make it once for each pod."""

    def __init__(self, labels: Mapping[str, str], namespace: str | None = None) -> None:
        scope: dict[str, object] = {"namespaceSelector": {}} if namespace is None else {"namespaces": [namespace]}
        self._json = json.dumps({"terms": [{"labelSelector": {"matchLabels": dict(labels)}, **scope}]})

    @classmethod
    def of_terms(cls, terms: Iterable[Mapping[str, object]], include_terminating: bool = False) -> "Selection":
        """Picks the pods that match every pod affinity term. Each needs `namespaces` or a `namespaceSelector`."""
        selection = cls({})
        selection._json = json.dumps({"terms": list(terms), "includeTerminating": include_terminating})
        return selection


class _Batch:
    def __init__(self, whole: bool) -> None:
        host = _host.current
        self.fields = _Lazy(lambda path: host.texts(path, whole))
        self.labels = _Lazy(lambda key: host.texts(f"metadata.labels[{key}]", whole))
        self.allocatable = _Lazy(lambda resource: host.integers(f"allocatable[{resource}]", whole))
        self.requested = _Lazy(lambda resource: host.integers(f"requested[{resource}]", whole))
        self.integers = _Lazy(lambda column: host.integers(column, whole))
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

    def non_zero_requested(self, resource: str) -> int:
        """As `requested`, counting a default for containers that state no "cpu" or "memory"."""
        return self._batch.integers[f"nonZeroRequested[{resource}]"][self._position]

    def limits(self, resource: str) -> int:
        """As `requested`, counting each pod's limit where that is higher."""
        return self._batch.integers[f"limits[{resource}]"][self._position]

    def last_pod_added(self) -> int:
        """When the node last got a pod, in Unix milliseconds, or 0. Reads node:lastPodAdded."""
        return self._batch.integers["lastPodAdded"][self._position]

    def image_bytes(self, image: str) -> int:
        """The image's size if the node holds it, and otherwise 0. Reads node:imageBytes."""
        return self._batch.integers[f"imageBytes[{image}]"][self._position]

    def integer(self, name: str) -> int:
        """Any column of numbers by its whole name, such as "volumes[ebs.csi.aws.com]"."""
        return self._batch.integers[name][self._position]

    def taints(self) -> list[dict[str, str]]:
        """Reads node:spec.taints."""
        return list(json.loads(self.field("spec.taints") or "[]"))

    def free(self, resource: str) -> int:
        """What is allocatable and not requested."""
        return self.allocatable(resource) - self.requested(resource)

    def pod_fields(self, path: str) -> list[str]:
        """One field of each of the node's pods that has it. Reads node:pods."""
        text = self.field(f"pods:{path}")
        rows = json.loads(text) if text else []
        return [it if isinstance(it, str) else json.dumps(it, separators=(",", ":")) for (it,) in rows]

    def pod_rows(self, *fields: str) -> list[list[Any]]:
        """A row of fields for each of the node's pods that has the first. Reads node:pods."""
        return list(json.loads(self.field("pods:" + ",".join(fields)) or "[]"))

    def object_rows(self, index: str, *fields: str) -> list[list[Any]]:
        """The same for the objects that belong to the node. Reads node:objects:INDEX, with the index KIND@PATH."""
        return list(json.loads(self.field(f"objects:{index}:" + ",".join(fields)) or "[]"))

    def count_pods(self, selection: Selection) -> int:
        """Answered by an index. Reads node:pods."""
        return self._batch.counts[selection._json][self._position]


def batch_of(count: int, whole: bool = False) -> list[Node]:
    batch = _Batch(whole)
    return [Node(batch, position) for position in range(count)]


def all_nodes() -> list[Node]:
    """Every node of the cluster. What is read of them is declared as "cluster:…"."""
    return batch_of(_host.current.node_count(), whole=True)


def requested(selection: Selection, *resources: str) -> list[int]:
    """For each resource, what the selected pods request in all. For "pods", their number. Reads cluster:pods."""
    return _host.current.requested(selection._json, list(resources))


def nominated_pods() -> list[Pod]:
    """The other pods for which preemption keeps room, at status.nominatedNodeName. Reads cluster:nominated."""
    return [Pod(it) for it in _host.current.nominated()]


def terms_selecting_pod() -> list[_host.PlacedTerm]:
    """Reads cluster:pods, pod:metadata.labels and pod:metadata.namespace."""
    return _host.current.terms()
