import assert from "node:assert/strict";
import test from "node:test";

import { configure } from "./berth/index.js";
import { Cluster } from "./berth/testing.js";
import MaintenanceWindow from "./plugin.js";

const node = (name, window) => ({ name, annotations: { "example.com/maintenance": window } });

test("a near window rejects a node, and a later one lowers its score", () => {
  const nodes = [
    node("soon", "2030-01-01T00:30:00Z/2030-01-01T02:00:00Z"),
    node("later", "2030-01-01T12:00:00Z/2030-01-01T14:00:00Z"),
    node("over", "2029-01-01T00:00:00Z/2029-01-02T00:00:00Z"),
    node("garbled", "Tuesday"),
  ];
  const cluster = new Cluster(nodes, { now: new Date("2030-01-01T00:00:00Z") });
  const plugin = configure(MaintenanceWindow);
  assert.deepEqual(cluster.filter(plugin, {}), ["node(s) were near a maintenance window", "pass", "pass", "pass"]);
  assert.deepEqual(cluster.score(plugin, {}).slice(1), [50, 100, 100]);
});

test("the configuration is typed", () => {
  assert.throws(() => configure(MaintenanceWindow, { marginMinutes: "1h" }), /marginMinutes: expected number/);
});
