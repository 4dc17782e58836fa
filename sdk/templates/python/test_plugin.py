import unittest

from berth.testing import Cluster, Node, Pod
from plugin import Policy


class PolicyTest(unittest.TestCase):
    def test_it_requires_a_label_and_prefers_spot_nodes(self):
        cluster = Cluster([Node("a", labels={"ssd": "true"}), Node("b", labels={"example.com/spot": "true"})])
        policy = Policy(require="ssd")
        self.assertEqual(cluster.filter(policy, Pod()), ["pass", "node(s) lacked the required label"])
        self.assertEqual(cluster.score(policy, Pod()), [0, 100])
