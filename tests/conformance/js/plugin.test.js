// The SDK's stand-in for Berth must answer as Berth does.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";

import { configure } from "./berth/index.js";
import { Cluster } from "./berth/testing.js";
import Policy from "./plugin.js";

test("the stand-in serves every extension point", () => {
  const seated = { labels: { app: "web" }, annotations: { "example.com/seat": "x" }, requests: { cpu: 1 } };
  const nodes = [
    { name: "n0", allocatable: { cpu: 10 }, labels: { pool: "a" } },
    { name: "n1", allocatable: { cpu: 10 }, pods: [seated, seated] },
    { name: "n2" },
  ];
  const objects = [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "weights" }, data: { a: "10" } }];
  const [cluster, plugin] = [new Cluster(nodes, { objects }), configure(Policy, { label: "pool", seats: 2 })];
  const only = { labels: { app: "web", mode: "only" }, requests: { cpu: 1 } };
  assert.deepEqual(cluster.filter(plugin, only), ["not named", "crowded", "no room"]);
  assert.deepEqual(cluster.score(plugin, only), [100, 40, 0]);
  assert.deepEqual(cluster.reserve(plugin, only, "n0"), { annotations: { "example.com/seat": "n0/2" } });
  assert.deepEqual(cluster.reserve(plugin, only, "n1"), { reason: "no seat" });
});

const podOf = (manifest) => ({ fields: { "": JSON.stringify(manifest) } });

function answer(cluster, { point, pod, node }) {
  const method = point.replace(/-(.)/, (_, letter) => letter.toUpperCase());
  let parts;
  try {
    parts = [cluster[method](configure(Policy, { label: "pool", seats: 3 }), podOf(pod), node) ?? []].flat();
  } catch {
    return "failed";
  }
  if (point === "victims") parts = parts.map((it) => `${[undefined, "allowed", "forbidden"].indexOf(it.eviction)}:${it.cost}`);
  if (point === "score") parts = parts.map(Math.trunc);
  return [...parts, ...cluster.writes].join("; ");
}

test("the stand-in answers the shared cases", () => {
  const { nodes, objects, cases, kubernetes } = JSON.parse(readFileSync("../cases.json", "utf8"));
  const nodeOf = ({ manifest, pods, nominated }) => ({
    ...podOf(manifest),
    name: manifest.metadata.name,
    pods: pods.map(podOf),
    nominated: nominated.map(podOf),
  });
  const cluster = new Cluster(nodes.map(nodeOf), { objects, kubernetes });
  for (const it of cases) assert.equal(answer(cluster, it), it.expected);
});
