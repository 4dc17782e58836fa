"""Packs nodes up to a target of measured CPU load, and spreads pods once all are above it."""

from dataclasses import dataclass

import berth

# Each series of the query has the label `node`, and a value from 0 to 1.
LOAD = "data.berth.dev/v1/CpuLoad@metadata.labels[node]"


@berth.register
@dataclass
class TargetLoad(berth.Plugin):
    target_percent: int = 40
    max_age_seconds: int = 300
    """An older measurement counts as none."""

    def __post_init__(self) -> None:
        if not 0 < self.target_percent < 100:
            raise ValueError("targetPercent must be from 1 to 99")

    def reads(self) -> list[str]:
        return ["pod:nonZeroRequests", "node:allocatable", "node:pods", f"node:objects:{LOAD}"]

    def score(self, pod: berth.Pod, node: berth.Node) -> float:
        rows = node.object_rows(LOAD, "value", "ageSeconds")
        if not rows or rows[0][1] > self.max_age_seconds or node.allocatable("cpu") == 0:
            return 0
        # Pods that have not started are not in the measurement yet.
        residents = node.pod_rows("nonZeroRequests[cpu]", "status.phase")
        expected = pod.non_zero_request("cpu") + sum(cpu for cpu, phase in residents if phase != "Running")
        percent: float = 100 * (rows[0][0] + expected / node.allocatable("cpu"))
        target = self.target_percent
        if percent <= target:
            return target + (100 - target) * max(percent, 0) / target
        return target * max(100 - percent, 0) / (100 - target)
