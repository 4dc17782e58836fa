"""Runs a plugin under unittest or pytest. It does not check declarations; `berth plugin check` does."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random
from typing import Any

from . import _host, _views
from ._plugin import SKIP, Only, Plugin, Rejection, Reservation


@dataclass
class _Object:
    name: str = "pod"
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    fields: Mapping[str, str] = field(default_factory=dict)
    """Anything else, by path."""

    def _flat(self) -> dict[str, str]:
        labels = {f"metadata.labels[{key}]": value for key, value in self.labels.items()}
        annotations = {f"metadata.annotations[{key}]": value for key, value in self.annotations.items()}
        return {"metadata.name": self.name, **labels, **annotations, **self.fields}


@dataclass
class Pod(_Object):
    """A pod, with requests in millicores for "cpu"."""

    namespace: str = "default"
    requests: Mapping[str, int] = field(default_factory=dict)

    def _flat(self) -> dict[str, str]:
        requests = {f"requests[{resource}]": str(amount) for resource, amount in self.requests.items()}
        return {"metadata.namespace": self.namespace, **requests, **super()._flat()}


@dataclass
class Node(_Object):
    """A node, with the pods that are on it."""

    allocatable: Mapping[str, int] = field(default_factory=dict)
    pods: Sequence[Pod] = ()


@dataclass
class Cluster:
    """What a plugin is tried on. Its objects are written as in manifests."""

    nodes: Sequence[Node]
    objects: Sequence[Mapping[str, Any]] = ()
    now: datetime = datetime(2030, 1, 1, tzinfo=UTC)

    def filter(self, plugin: Plugin, pod: Pod) -> list[str]:
        """For each node, "pass" or the reason."""
        view, nodes = self._enter(pod, self.nodes)
        prepared = plugin.pre_filter(view)

        def verdict(node: _views.Node) -> str:
            if isinstance(prepared, Only) and node.name not in prepared.names:
                return "not named"
            outcome = prepared if prepared is SKIP or isinstance(prepared, Rejection) else plugin.filter(view, node)
            return outcome.reason if isinstance(outcome, Rejection) else "pass"

        return [verdict(node) for node in nodes]

    def score(self, plugin: Plugin, pod: Pod) -> list[float] | None:
        """Each node's normalised score, or None if the plugin skips the pod."""
        view, nodes = self._enter(pod, self.nodes)
        if plugin.pre_score(view) is SKIP:
            return None
        return plugin.normalize([plugin.score(view, node) for node in nodes])

    def reserve(self, plugin: Plugin, pod: Pod, node_name: str) -> Reservation | Rejection:
        """Places nothing."""
        view, (node,) = self._enter(pod, [it for it in self.nodes if it.name == node_name])
        return plugin.reserve(view, node)

    def unreserve(self, plugin: Plugin, pod: Pod, node_name: str) -> None:
        """Tells the plugin that a reservation was dropped."""
        plugin.unreserve(self._enter(pod, [])[0], node_name)

    def _enter(self, pod: Pod, batch: Sequence[Node]) -> tuple[_views.Pod, list[_views.Node]]:
        _host.current = _Scene(self, pod, batch)
        return _views.Pod(), _views.batch_of(len(batch))


class _Scene:
    """Stands in for Berth during one call."""

    def __init__(self, cluster: Cluster, pod: Pod, batch: Sequence[Node]) -> None:
        self._cluster, self._pod, self._random = cluster, pod, Random(0)
        self._scopes = (batch, cluster.nodes)

    def pod_field(self, path: str) -> str | None:
        return self._pod._flat().get(path)

    def node_count(self) -> int:
        return len(self._cluster.nodes)

    def integers(self, column: str, whole: bool) -> list[int]:
        family, resource = column.removesuffix("]").split("[")
        if family == "allocatable":
            return [node.allocatable.get(resource, 0) for node in self._scopes[whole]]
        return [sum({**it.requests, "pods": 1}.get(resource, 0) for it in node.pods) for node in self._scopes[whole]]

    def texts(self, column: str, whole: bool) -> list[str | None]:
        if not column.startswith("pods:"):
            return [node._flat().get(column) for node in self._scopes[whole]]
        path = column.removeprefix("pods:")
        return [
            json.dumps([[it[path]] for it in map(Pod._flat, node.pods) if path in it]) for node in self._scopes[whole]
        ]

    def count_pods(self, selection: str, whole: bool) -> list[int]:
        (term,) = json.loads(selection)["terms"]

        def matches(pod: Pod) -> bool:
            labelled: bool = term["labelSelector"]["matchLabels"].items() <= pod.labels.items()
            return labelled and pod.namespace in term.get("namespaces", [pod.namespace])

        return [sum(map(matches, node.pods)) for node in self._scopes[whole]]

    def get_object(self, kind: str, namespace: str, name: str) -> str | None:
        found = self._find(kind, {"metadata.namespace": namespace, "metadata.name": name})
        return json.dumps(found[0]) if found else None

    def find_objects(self, kind: str, matching: Mapping[str, str]) -> str:
        return json.dumps(self._find(kind, matching))

    def _find(self, kind: str, matching: Mapping[str, str]) -> list[Mapping[str, Any]]:
        of_kind = (it for it in self._cluster.objects if f"{it['apiVersion']}/{it['kind']}" == kind)
        return [it for it in of_kind if all(_descend(it, path) == value for path, value in matching.items())]

    def now(self) -> int:
        return round(self._cluster.now.timestamp() * 1000)

    def random(self) -> int:
        return self._random.getrandbits(64)


def _descend(value: Any, path: str) -> str:
    for bracketed, plain in re.findall(r"\[([^\]]*)\]|([^.\[]+)", path):
        value = value.get(bracketed or plain, "") if isinstance(value, Mapping) else ""
    return value if isinstance(value, str) else json.dumps(value)
