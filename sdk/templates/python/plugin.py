from dataclasses import dataclass

import berth


@berth.register
@dataclass
class Policy(berth.Plugin):
    """Its fields are the plugin's configuration."""

    require: str | None = None
    """A label that a node must have."""

    def reads(self) -> list[str]:
        return ["pod:metadata.labels", "node:metadata.labels"]

    def filter(self, pod: berth.Pod, node: berth.Node) -> berth.Rejection | None:
        if self.require and node.label(self.require) is None:
            return berth.Rejection("node(s) lacked the required label")
        return None

    def score(self, pod: berth.Pod, node: berth.Node) -> float:
        return 100 if node.label("example.com/spot") == "true" else 0
