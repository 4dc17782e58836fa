from dataclasses import dataclass
from datetime import timedelta

import berth

SEAT = "metadata.annotations[example.com/seat]"
LEDGER = berth.ObjectRef("v1/ConfigMap", "default", "ledger")


@berth.register
@dataclass
class Policy(berth.Plugin):
    label: str
    seats: int

    def reads(self) -> list[str]:
        nodes = ["node:metadata", "node:allocatable", "node:requested", "cluster:pods"]
        return ["pod:metadata", "pod:requests", *nodes, "objects:v1/ConfigMap", "time"]

    def pre_filter(self, pod: berth.Pod) -> berth.PreFiltered:
        self.siblings = berth.Selection({"app": pod.label("app") or ""}, pod.namespace)
        match pod.label("mode"):
            case "skip":
                return berth.SKIP
            case "only":
                return berth.Only(["n1", "n2"])
            case "later":
                return berth.Rejection("not yet, café", True, berth.now() + timedelta(minutes=1))
            case "fail":
                raise RuntimeError("told to fail")
        return None

    def filter(self, pod: berth.Pod, node: berth.Node) -> berth.Rejection | None:
        pool = pod.label(self.label)
        if pool and node.label(self.label) != pool:
            return berth.Rejection("wrong pool", unresolvable=True)
        if node.free("cpu") < pod.request("cpu"):
            return berth.Rejection("no room")
        return berth.Rejection("crowded") if node.count_pods(self.siblings) >= 2 else None

    def pre_score(self, pod: berth.Pod) -> berth.Skip | None:
        self.weights = berth.find_objects(LEDGER.kind, {"metadata.name": "weights"})
        return None if self.weights and pod.annotation("unscored") is None else berth.SKIP

    def score(self, pod: berth.Pod, node: berth.Node) -> float:
        return float(self.weights[0]["data"].get(node.label(self.label), 0)) + node.free("cpu")

    def normalize(self, scores: list[float]) -> list[float]:
        return berth.stretch(scores)

    def reserve(self, pod: berth.Pod, node: berth.Node) -> berth.Reservation | berth.Rejection:
        if len(node.pod_fields(SEAT)) >= self.seats:
            return berth.Rejection("no seat")
        taken = sum(len(other.pod_fields(SEAT)) for other in berth.all_nodes())
        annotations = {"example.com/seat": f"{node.name}/{taken}"}
        if pod.label("mode") != "ledger" or not berth.get_object(*LEDGER):
            return berth.Reservation(annotations)
        wait = berth.Wait(LEDGER, timedelta(minutes=1), until={"data.ready": None}, as_long_as={"data.open": "yes"})
        return berth.Reservation(annotations, [berth.Write(LEDGER, {"data": {"pod": pod.name}})], [wait])

    def unreserve(self, pod: berth.Pod, node_name: str) -> None:
        berth.log.info("unreserved %s from %s", pod.name, node_name)
        print("printed", pod.name)
