// Lets a PriorityClass protect its pods from all but much more important ones, for a time or for ever.

import { type Candidate, type Node, type Pod, Plugin, getObject, now } from "./berth/index.js";

const CLASS = "scheduling.k8s.io/v1/PriorityClass";
const PREFIX = "preemption-toleration.scheduling.x-k8s.io/";

function setting(priorityClass: Record<string, any>, key: string, fallback: number): number {
  const text = priorityClass.metadata.annotations?.[PREFIX + key];
  if (text === undefined) return fallback;
  if (!/^-?\d+$/.test(text)) throw new Error(`${key} of ${priorityClass.metadata.name} is not a whole number`);
  return Number(text);
}

function judge(victim: Pod, preemptorPriority: number): Candidate {
  const priorityClass = getObject(CLASS, "", victim.field("spec.priorityClassName") ?? "");
  if (!priorityClass) return {};
  if (preemptorPriority >= setting(priorityClass, "minimum-preemptable-priority", priorityClass.value + 1)) return {};

  const seconds = setting(priorityClass, "toleration-seconds", 0);
  if (seconds < 0) return { eviction: "forbidden" };
  const conditions: Record<string, string>[] = victim.get("status.conditions") ?? [];
  const scheduled = conditions.find((it) => it.type === "PodScheduled" && it.status === "True");
  // A pod whose binding is still on its way has no such condition yet.
  const since = scheduled ? new Date(scheduled.lastTransitionTime) : now();
  const ends = new Date(since.getTime() + seconds * 1000);
  return ends > now() ? { eviction: "forbidden", retryAt: ends } : {};
}

export default class PreemptionToleration extends Plugin {
  reads(): string[] {
    return ["pod:spec.priority", "node:pods", `objects:${CLASS}`, "time"];
  }

  victims(pod: Pod, _node: Node, pods: Pod[]): Candidate[] {
    return pods.map((victim) => judge(victim, pod.get("spec.priority") ?? 0));
  }
}
