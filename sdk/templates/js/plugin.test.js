import assert from "node:assert/strict";
import test from "node:test";

import { configure } from "./berth/index.js";
import { Cluster } from "./berth/testing.js";
import Policy from "./plugin.js";

test("it requires a label and prefers spot nodes", () => {
  const cluster = new Cluster([
    { name: "a", labels: { ssd: "true" } },
    { name: "b", labels: { "example.com/spot": "true" } },
  ]);
  const policy = configure(Policy, { require: "ssd" });
  assert.deepEqual(cluster.filter(policy, {}), ["pass", "node(s) lacked the required label"]);
  assert.deepEqual(cluster.score(policy, {}), [0, 100]);
});
