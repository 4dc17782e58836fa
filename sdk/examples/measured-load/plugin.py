"""Places by measured load. Your monitoring keeps a ConfigMap from each node's name to its load, from 0 to 1."""

from dataclasses import dataclass

import berth

OVERLOADED = berth.Rejection("node(s) were overloaded", unresolvable=True)


@berth.register
@dataclass
class MeasuredLoad(berth.Plugin):
    namespace: str = "kube-system"
    config_map: str = "node-load"
    max_load: float = 0.9
    unknown_load: float = 0.5
    """For a node with no reading, or with one that is no number."""

    def reads(self) -> list[str]:
        return ["node:metadata.name", "objects:v1/ConfigMap"]

    def pre_filter(self, pod: berth.Pod) -> berth.Skip | None:
        config_map = berth.get_object("v1/ConfigMap", self.namespace, self.config_map) or {}
        self._readings: dict[str, str] = config_map.get("data", {})
        return None if self._readings else berth.SKIP

    def filter(self, pod: berth.Pod, node: berth.Node) -> berth.Rejection | None:
        return OVERLOADED if self._load(node) > self.max_load else None

    def pre_score(self, pod: berth.Pod) -> berth.Skip | None:
        return self.pre_filter(pod)

    def score(self, pod: berth.Pod, node: berth.Node) -> float:
        return 100 * (1 - min(self._load(node), 1))

    def _load(self, node: berth.Node) -> float:
        try:
            load = float(self._readings.get(node.name, self.unknown_load))
        except ValueError:
            return self.unknown_load
        return load if load >= 0 else self.unknown_load
