import unittest

import berth
from berth.testing import Cluster, Node, Pod
from plugin import MeasuredLoad

NODES = [Node("idle"), Node("busy"), Node("garbled"), Node("new")]
READINGS = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"namespace": "kube-system", "name": "node-load"},
    "data": {"idle": "0.25", "busy": "1.5", "garbled": "nan"},
}


class MeasuredLoadTest(unittest.TestCase):
    def test_busy_nodes_are_rejected_and_idle_ones_preferred(self):
        cluster = Cluster(NODES, objects=[READINGS])
        self.assertEqual(cluster.filter(MeasuredLoad(), Pod()), ["pass", "node(s) were overloaded", "pass", "pass"])
        self.assertEqual(cluster.score(MeasuredLoad(), Pod()), [75, 0, 50, 50])

    def test_without_readings_it_has_no_opinion(self):
        self.assertIsNone(Cluster(NODES).score(MeasuredLoad(), Pod()))

    def test_the_configuration_is_typed(self):
        self.assertEqual(berth.configure(MeasuredLoad, {"maxLoad": 1}).max_load, 1.0)
        with self.assertRaisesRegex(TypeError, "maxLoad: expected float"):
            berth.configure(MeasuredLoad, {"maxLoad": "high"})
