from dataclasses import dataclass
from datetime import timedelta

import berth
from survey import survey

SEAT = "metadata.annotations[example.com/seat]"
LEDGER = berth.ObjectRef("v1/ConfigMap", "default", "ledger")


@berth.register
@dataclass
class Policy(berth.Plugin):
    label: str
    seats: int

    def reads(self) -> list[str]:
        nodes = ["node:metadata", "node:allocatable", "node:requested", "cluster:pods"]
        surveyed = [
            "pod:spec",
            "pod:limits",
            "pod:nonZeroRequests",
            "node:spec.taints",
            "node:imageBytes",
            "node:lastPodAdded",
            "node:objects:v1/ConfigMap@data.node",
            "cluster:nominated",
        ]
        return ["pod:metadata", "pod:requests", *nodes, "objects:v1/ConfigMap", "time", *surveyed]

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
        if pod.label("mode") == "survey":
            return berth.Rejection(survey(pod, node))
        if pod.label("mode") == "undeclared":
            node.field("status.nodeInfo")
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
        if pod.label("mode") == "unscorable":
            raise RuntimeError("no score")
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
        if target := receipt(pod):
            berth.delete_object(target)

    def queue_sort(self, pod: berth.Pod) -> list[float]:
        if pod.label("mode") == "fail":
            raise RuntimeError("no key")
        return [float(pod.label("rank") or 0)]

    def pre_enqueue(self, pod: berth.Pod) -> berth.Rejection | None:
        return berth.Rejection("held back") if pod.label("mode") == "held" else None

    def victims(self, pod: berth.Pod, node: berth.Node, pods: list[berth.Pod]) -> list[berth.Candidate]:
        evictions = [berth.Eviction[(it.label("eviction") or "by_priority").upper()] for it in pods]
        return [berth.Candidate(eviction, it.request("cpu")) for eviction, it in zip(evictions, pods, strict=True)]

    def post_filter(self, pod: berth.Pod, rejected: list[berth.Node]) -> str | None:
        if not (target := receipt(pod)):
            return None
        berth.patch_object(target, {"data": {"stuck": "yes"}})
        return f"{len(rejected)} rejected"

    def post_bind(self, pod: berth.Pod, node_name: str) -> None:
        if target := receipt(pod):
            berth.create_object(target, {"data": {"node": node_name}})
            berth.patch_status(berth.ObjectRef("v1/Pod", pod.namespace, pod.name), {"status": {"message": "seated"}})


def receipt(pod: berth.Pod) -> berth.ObjectRef | None:
    return berth.ObjectRef(LEDGER.kind, "default", pod.name) if pod.label("mode") == "receipt" else None
