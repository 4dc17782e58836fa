"""The SDK's stand-in for Berth must answer as Berth does."""

import unittest
from dataclasses import dataclass, field
from typing import Literal

import berth
from berth.testing import Cluster, Node, Pod
from plugin import Policy


@dataclass
class Tier:
    size: Literal["small", "large"]


@dataclass
class Nested:
    by_name: dict[str, list[Tier]] = field(default_factory=dict)
    limit: int | None = None


class StandInTest(unittest.TestCase):
    def test_it_serves_every_extension_point(self):
        seated = Pod(labels={"app": "web"}, annotations={"example.com/seat": "x"}, requests={"cpu": 1})
        room = {"cpu": 10}
        nodes = [
            Node("n0", {"pool": "a"}, allocatable=room),
            Node("n1", allocatable=room, pods=[seated] * 2),
            Node("n2"),
        ]
        weights = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "weights"}, "data": {"a": "10"}}
        cluster, plugin = Cluster(nodes, [weights]), Policy("pool", 2)
        only = Pod(labels={"app": "web", "mode": "only"}, requests={"cpu": 1})
        self.assertEqual(cluster.filter(plugin, only), ["not named", "crowded", "no room"])
        self.assertEqual(cluster.score(plugin, only), [100, 40, 0])
        self.assertEqual(cluster.reserve(plugin, only, "n0"), berth.Reservation({"example.com/seat": "n0/2"}))
        self.assertEqual(cluster.reserve(plugin, only, "n1"), berth.Rejection("no seat"))

    def test_nested_settings_are_typed(self):
        config = {"byName": {"a": [{"size": "small"}]}, "limit": None}
        self.assertEqual(berth.configure(Nested, config), Nested({"a": [Tier("small")]}))
        for bad, complaint in [
            ({"byName": {"a": [{"size": "huge"}]}}, r"byName.a\[0\].size: expected"),
            ({"byName": {"a": [{}]}}, r"missing field `byName.a\[0\].size`"),
            ({"limit": True}, "limit: expected int | None"),
            ({"by_name": {}}, "unknown field `by_name`"),
        ]:
            with self.assertRaisesRegex((TypeError, ValueError), complaint):
                berth.configure(Nested, bad)
