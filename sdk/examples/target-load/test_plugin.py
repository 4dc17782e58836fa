import unittest

from berth.testing import Cluster, Node, Pod
from plugin import TargetLoad


def load(node, value, age=0):
    metadata = {"name": node, "labels": {"node": node}}
    return {
        "apiVersion": "data.berth.dev/v1",
        "kind": "CpuLoad",
        "metadata": metadata,
        "value": value,
        "ageSeconds": age,
    }


class TargetLoadTest(unittest.TestCase):
    def test_the_score_peaks_at_the_target(self):
        nodes = [Node(name, allocatable={"cpu": 8000}) for name in ("idle", "warm", "hot", "stale", "unknown")]
        loads = [load("idle", 0), load("warm", 0.375), load("hot", 0.625), load("stale", 0.375, age=301)]
        scores = Cluster(nodes, loads).score(TargetLoad(target_percent=50), Pod(requests={"cpu": 1000}))
        self.assertEqual(scores, [62.5, 100, 25, 0, 0])
