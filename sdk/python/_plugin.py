"""The class that plugins extend, and what its methods return."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import NamedTuple, TypeVar

from ._views import Node, Pod


class Rejection(NamedTuple):
    """Why a pod cannot go to a node."""

    reason: str
    """The pod's message counts the nodes for each reason, as in "3 node(s) were too far away"."""
    unresolvable: bool = False
    """Removing pods from the node cannot help, so preemption need not try."""
    retry_at: datetime | None = None
    """When to try the pod again, even if nothing has changed."""


TRANSIENT = datetime.min.replace(tzinfo=UTC)
"""The `retry_at` of a rejection that will end by itself, as when a volume is still being detached."""


class Eviction(Enum):
    """Whether preemption may evict a pod."""

    BY_PRIORITY = 0
    """If its priority is lower, unless another plugin says otherwise."""
    ALLOWED = 1
    """Whatever its priority, unless another plugin forbids it."""
    FORBIDDEN = 2


class Candidate(NamedTuple):
    """What `victims` says of one pod."""

    eviction: Eviction = Eviction.BY_PRIORITY
    cost: float = 0
    """From 0 up. The costliest pods are spared first, and the node whose victims cost least is chosen."""
    retry_at: datetime | None = None
    """When a ban on eviction ends by itself."""


class Skip(Enum):
    """Makes `pre_filter` pass every node, and `pre_score` leave the pod unscored."""

    SKIP = "skip"


SKIP = Skip.SKIP


@dataclass(frozen=True)
class Only:
    """Makes `pre_filter` go on with only the nodes of these names."""

    names: Sequence[str]


PreFiltered = Skip | Only | Rejection | None


class ObjectRef(NamedTuple):
    """A watched object. The kind is written like "v1/ConfigMap"."""

    kind: str
    namespace: str
    name: str


@dataclass(frozen=True)
class Write:
    """A JSON merge patch, applied before the binding. The configuration must grant it."""

    target: ObjectRef
    patch: Mapping[str, object]


@dataclass(frozen=True)
class Wait:
    """Holds the binding back. Each mapping goes from a field to its value, or to None for any value."""

    target: ObjectRef
    timeout: timedelta
    until: Mapping[str, str | None]
    as_long_as: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Reservation:
    """What must happen for the pod to be bound. Other pods' attempts see the annotations at once."""

    annotations: Mapping[str, str] = field(default_factory=dict)
    writes: Sequence[Write] = ()
    waits: Sequence[Wait] = ()


class Plugin:
    """Override the methods that you need. As a dataclass, its fields are its configuration.

    What `pre_filter` stores on `self` is there for the pod's `filter`, `score` and `reserve` calls, and
    what `pre_score` stores for `score`. Keep nothing else: Berth skips calls whose results it has cached.
    An exception is a failure of the plugin, and in `__post_init__` it refuses the configuration.
    """

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        # A dataclass would take an inherited method for the default of a setting with its name.
        for name in inspect.get_annotations(cls):
            if name not in vars(cls) and inspect.isfunction(getattr(cls, name, None)):
                setattr(cls, name, field())

    def reads(self) -> Sequence[str]:
        """Such as "pod:metadata.labels[team]". Berth refuses other reads, and caches by these."""
        return ()

    def queue_sort(self, pod: Pod) -> Sequence[float]:
        """At most 8 numbers, compared in turn. The lowest key goes first; priority and time waited break ties."""
        return ()

    def pre_enqueue(self, pod: Pod) -> Rejection | None:
        """A rejection holds the pod back until a declared read changes."""
        return None

    def pre_filter(self, pod: Pod) -> PreFiltered:
        """Runs once before a pod's `filter` calls."""
        return None

    def filter(self, pod: Pod, node: Node) -> Rejection | None:
        """Returns None if the pod may run on the node."""
        return None

    def victims(self, pod: Pod, node: Node, pods: list[Pod]) -> Sequence[Candidate]:
        """One answer for each of the node's pods, which come least important first. They need node:pods."""
        return [Candidate()] * len(pods)

    def post_filter(self, pod: Pod, rejected: list[Node]) -> str | None:
        """No node fits, and this plugin rejected these. It may ask for writes, and add to the pod's message."""
        return None

    def pre_score(self, pod: Pod) -> Skip | None:
        """Runs once before a pod's `score` calls."""
        return None

    def score(self, pod: Pod, node: Node) -> float:
        """From 0 to 100, or any finite number if the plugin has `normalize`."""
        return 0

    def normalize(self, scores: list[float]) -> list[float]:
        """Maps the raw scores of all feasible nodes to 0 to 100. See `stretch`."""
        return scores

    def reserve(self, pod: Pod, node: Node) -> Reservation | Rejection:
        """Claims something on the chosen node. Read what is in use with `Node.pod_fields`."""
        return Reservation()

    def unreserve(self, pod: Pod, node_name: str) -> None:
        """Hears that a reservation was dropped, and its annotations with it. It may ask for writes."""

    def post_bind(self, pod: Pod, node_name: str) -> None:
        """Hears that a pod is bound. It may ask for writes, and is called again if those fail."""


P = TypeVar("P", bound=Plugin)
registered: list[type[Plugin]] = []


def register(plugin: type[P]) -> type[P]:
    """Makes this class the module's plugin."""
    registered.append(plugin)
    return plugin


def stretch(scores: list[float]) -> list[float]:
    """The lowest becomes 0 and the highest 100. Equal scores all become 0."""
    low = min(scores, default=0)
    span = max(scores, default=0) - low or 1
    return [(score - low) / span * 100 for score in scores]
