"""Runs a plugin under unittest or pytest.

Berth itself answers the plugin's reads, so one that is not declared raises a RuntimeError.
"""

import json
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from random import Random
from typing import Any

from . import _host, _views
from ._plugin import SKIP, Candidate, Only, Plugin, PreFiltered, Rejection, Reservation

# The Berth that wrote this copy of the SDK.
_PROGRAM = "{{berth}}"


@dataclass
class _Object:
    name: str = "pod"
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    fields: Mapping[str, str] = field(default_factory=dict)
    """Anything else by path, and a whole manifest under the empty path."""

    def _flat(self) -> dict[str, str]:
        labels = {f"metadata.labels[{key}]": value for key, value in self.labels.items()}
        annotations = {f"metadata.annotations[{key}]": value for key, value in self.annotations.items()}
        # The default must not replace a manifest's own name.
        name = {} if self.name == "pod" else {"metadata.name": self.name}
        return {**name, **labels, **annotations, **self.fields}


@dataclass
class Pod(_Object):
    """A pod, with requests in millicores for "cpu"."""

    namespace: str = "default"
    requests: Mapping[str, int] = field(default_factory=dict)

    def _flat(self) -> dict[str, str]:
        requests = {f"requests[{resource}]": str(amount) for resource, amount in self.requests.items()}
        namespace = {} if self.namespace == "default" else {"metadata.namespace": self.namespace}
        return {**namespace, **requests, **super()._flat()}


@dataclass
class Node(_Object):
    """A node, with the pods that are on it and those that are nominated to it."""

    allocatable: Mapping[str, int] = field(default_factory=dict)
    pods: Sequence[Pod] = ()
    nominated: Sequence[Pod] = ()

    def _for_berth(self) -> dict[str, object]:
        amounts = {f"allocatable[{resource}]": str(amount) for resource, amount in self.allocatable.items()}
        return {
            "fields": {**amounts, **self._flat()},
            "pods": [it._flat() for it in self.pods],
            "nominated": [it._flat() for it in self.nominated],
        }


@dataclass
class Cluster:
    """What a plugin is tried on. Its objects are written as in manifests. No call places a pod or changes an object."""

    nodes: Sequence[Node]
    objects: Sequence[Mapping[str, Any]] = ()
    now: datetime = datetime(2030, 1, 1, tzinfo=UTC)
    kubernetes: str = "1.34"
    """The version to decide as."""
    writes: list[str] = field(default_factory=list, init=False, compare=False)
    """What the last call asked for, each as "VERB KIND NAMESPACE/NAME BODY"."""

    def queue_sort(self, plugin: Plugin, pod: Pod) -> list[float]:
        """The pod's key."""
        return list(plugin.queue_sort(self._enter(plugin, "queue-sort", pod, [])[0]))

    def pre_enqueue(self, plugin: Plugin, pod: Pod) -> str:
        """Either "pass", or why the pod is held back."""
        hold = plugin.pre_enqueue(self._enter(plugin, "pre-enqueue", pod, [])[0])
        return "pass" if hold is None else hold.reason

    def filter(self, plugin: Plugin, pod: Pod) -> list[str]:
        """For each node, "pass" or the reason."""
        prepared = self._pre_filter(plugin, pod)
        view, nodes = self._enter(plugin, "filter", pod, range(len(self.nodes)))

        def verdict(name: str, node: _views.Node) -> str:
            if isinstance(prepared, Only) and name not in prepared.names:
                return "not named"
            outcome = prepared if prepared is SKIP or isinstance(prepared, Rejection) else plugin.filter(view, node)
            return outcome.reason if isinstance(outcome, Rejection) else "pass"

        return [verdict(written.name, node) for written, node in zip(self.nodes, nodes, strict=True)]

    def score(self, plugin: Plugin, pod: Pod) -> list[float] | None:
        """Each node's normalised score, or None if the plugin skips the pod."""
        self._pre_filter(plugin, pod)
        view, nodes = self._enter(plugin, "score", pod, range(len(self.nodes)))
        if plugin.pre_score(view) is SKIP:
            return None
        scores = plugin.normalize([plugin.score(view, node) for node in nodes])
        if not all(0 <= score <= 100 for score in scores):
            raise ValueError("a score must be from 0 to 100")
        return scores

    def victims(self, plugin: Plugin, pod: Pod, node_name: str) -> list[Candidate]:
        """An answer for each of the node's `pods`, in the order of that list."""
        self._pre_filter(plugin, pod)
        view, (node,) = self._enter(plugin, "victims", pod, self._named(node_name))
        positions = self._scene.ask("victims")
        answers = plugin.victims(view, node, [_views.Pod(it) for it in range(len(positions))])
        return [answer for _, answer in sorted(zip(positions, answers, strict=True))]

    def post_filter(self, plugin: Plugin, pod: Pod, *rejected: str) -> str | None:
        """Takes the names of the nodes that the plugin's own `filter` has rejected."""
        self._pre_filter(plugin, pod)
        return plugin.post_filter(*self._enter(plugin, "post-filter", pod, self._named(*rejected)))

    def reserve(self, plugin: Plugin, pod: Pod, node_name: str) -> Reservation | Rejection:
        """Asks for the node of this name."""
        self._pre_filter(plugin, pod)
        view, (node,) = self._enter(plugin, "reserve", pod, self._named(node_name))
        return plugin.reserve(view, node)

    def unreserve(self, plugin: Plugin, pod: Pod, node_name: str) -> None:
        """Tells the plugin that a reservation was dropped."""
        plugin.unreserve(self._enter(plugin, "unreserve", pod, [])[0], node_name)

    def post_bind(self, plugin: Plugin, pod: Pod, node_name: str) -> None:
        """Tells the plugin that the pod is bound."""
        plugin.post_bind(self._enter(plugin, "post-bind", pod, [])[0], node_name)

    def _pre_filter(self, plugin: Plugin, pod: Pod) -> PreFiltered:
        return plugin.pre_filter(self._enter(plugin, "pre-filter", pod, [])[0])

    def _named(self, *names: str) -> list[int]:
        return sorted(map([it.name for it in self.nodes].index, names))

    def _enter(
        self, plugin: Plugin, point: str, pod: Pod, batch: Sequence[int]
    ) -> tuple[_views.Pod, list[_views.Node]]:
        request = {
            "point": point,
            "declared": list(plugin.reads()),
            "pod": pod._flat(),
            "nodes": [it._for_berth() for it in self.nodes],
            "objects": [(f"{it['apiVersion']}/{it['kind']}", {"": json.dumps(it)}) for it in self.objects],
            "batch": list(batch),
            "kubernetes": self.kubernetes,
        }
        self.writes = []
        _host.current = self._scene = _Scene(request, self.now, self.writes)
        return _views.Pod(), _views.batch_of(len(batch))


class _Scene:
    """Passes the reads of one call to Berth, with the test's cluster."""

    def __init__(self, request: Mapping[str, object], now: datetime, writes: list[str]) -> None:
        self._request, self._now, self._writes, self._random = request, now, writes, Random(0)

    def ask(self, question: str, *arguments: object) -> Any:
        request = json.dumps([self._request, {question: arguments}])
        command = [_PROGRAM, "plugin", "answer"]
        answer = subprocess.run(command, input=request, capture_output=True, encoding="utf-8", check=False)
        if answer.returncode != 0:
            raise RuntimeError(answer.stderr.strip())
        return json.loads(answer.stdout)

    def _text(self, question: str, *arguments: object) -> str | None:
        text = self.ask(question, *arguments)
        return None if text is None else str(text)

    def pod_field(self, path: str) -> str | None:
        return self._text("pod-field", path)

    def node_count(self) -> int:
        return int(self.ask("node-count"))

    def integers(self, column: str, whole: bool) -> list[int]:
        return list(self.ask("integers", column, whole))

    def texts(self, column: str, whole: bool) -> list[str | None]:
        return list(self.ask("texts", column, whole))

    def count_pods(self, selection: str, whole: bool) -> list[int]:
        return list(self.ask("count-pods", selection, whole))

    def terms(self) -> list[_host.PlacedTerm]:
        keys = ("anti", "required", "weight", "topologyKey", "nodes")
        return [_host.PlacedTerm(*map(term.get, keys)) for term in self.ask("terms")]

    def requested(self, selection: str, resources: list[str]) -> list[int]:
        return list(self.ask("requested", selection, resources))

    def nominated(self) -> list[int]:
        return list(self.ask("nominated"))

    def other_pod_field(self, pod: int, path: str) -> str | None:
        return self._text("other-pod-field", pod, path)

    def get_object(self, kind: str, namespace: str, name: str) -> str | None:
        return self._text("object", kind, namespace, name)

    def find_objects(self, kind: str, matching: Mapping[str, str], select: str) -> str:
        return str(self.ask("find-objects", kind, list(matching.items()), select))

    def write(self, verb: str, kind: str, namespace: str, name: str, body: str) -> None:
        self.ask("write", verb, kind, namespace, name, body)
        self._writes.append(f"{verb} {kind} {namespace}/{name} {body}".strip())

    def now(self) -> int:
        self.ask("now")
        return round(self._now.timestamp() * 1000)

    def random(self) -> int:
        self.ask("random")
        return self._random.getrandbits(64)

    def feature(self, name: str) -> bool:
        return bool(self.ask("feature", name))
