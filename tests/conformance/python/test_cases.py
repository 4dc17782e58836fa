import json
import unittest
from pathlib import Path

from berth.testing import Cluster, Node, Pod
from plugin import Policy


def pod_of(manifest):
    return Pod(fields={"": json.dumps(manifest)})


def node_of(manifest, pods, nominated):
    name, fields = manifest["metadata"]["name"], {"": json.dumps(manifest)}
    return Node(name, fields=fields, pods=[*map(pod_of, pods)], nominated=[*map(pod_of, nominated)])


def answer(cluster, point, pod, node):
    call, plugin = getattr(cluster, point.replace("-", "_")), Policy("pool", 3)
    try:
        result = call(plugin, pod, node) if node else call(plugin, pod)
    except RuntimeError:
        return "failed"
    if point == "victims":
        result = [f"{it.eviction.value}:{it.cost}" for it in result]
    elif point in ("queue-sort", "score"):
        result = [str(int(it)) for it in result]
    return "; ".join(([result] if isinstance(result, str) else result or []) + cluster.writes)


class SharedCasesTest(unittest.TestCase):
    def test_the_stand_in_answers_them(self):
        file = json.loads(Path("../cases.json").read_text(encoding="utf-8"))
        cluster = Cluster([node_of(**it) for it in file["nodes"]], file["objects"], kubernetes=file["kubernetes"])
        for case in file["cases"]:
            self.assertEqual(answer(cluster, case["point"], pod_of(case["pod"]), case["node"]), case["expected"])
