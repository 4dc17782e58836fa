// The live page. It polls the scheduler, and redraws the parts that have changed.
//
// Names and messages come from users and plugins, so they reach the page only as text nodes.
"use strict";

/**
 * @typedef {{message: string, pods: number, examples: string[]}} Cause
 * @typedef {{name: string, minimum: ?number, bound: number, pending: number, message: ?string}} Gang
 * @typedef {{namespace: string, resources: Record<string, {used: number, min: ?number, max: ?number}>}} Quota
 * @typedef {{name: string, zone: string, isCordoned: boolean, amounts: [number, number][]}} NodeState
 * @typedef {{placedPods: number, pendingPods: number, causes: Cause[], gangCount: number, gangs: Gang[],
 *   quotas: Quota[], resources: string[], nodes: NodeState[]}} Overview
 * @typedef {{name: string, mode: ?string, digest: ?string, source: ?string, since: ?string, calls: number,
 *   seconds: number, failures: number, lastFailure: ?string, lastLoadError: ?string, compiling: ?object,
 *   compared: number, disagreements: number, lastDisagreement: ?string}} PluginState
 * @typedef {{isReady: boolean, isLeading: boolean, apiServerFault: ?string, recordFault: ?string,
 *   configError: ?string, plugins: PluginState[], overviewVersion: number}} Status
 * @typedef {{time: string, node: ?string, message: ?string, ranked: number, profile: string,
 *   policy: Record<string, string>, weights: Record<string, number>, nominatedNode?: string, victims?: string[],
 *   candidates: {name: string, total: number, scores: Record<string, number>}[],
 *   rejections: {plugin: string, reason: string, nodes: number, examples: string[]}[],
 *   shadows?: {plugin: string, agrees: boolean, failed?: boolean, node: ?string, reason?: string}[]}} Decision
 * @typedef {Node | string} Content
 */

const POLL_MS = 1000;
const TIMEOUT_MS = 10000;
const TYPING_MS = 150;
/** With more nodes, the map's cells are small. */
const MANY_NODES = 400;

/** The data that each part was last drawn from. @type {Map<string, string>} */
const drawn = new Map();
/** The map's cells, by node. @type {Map<string, HTMLElement>} */
const cells = new Map();
/** @type {?Overview} */
let overview = null;
let overviewVersion = -1;
/** The pod whose decisions are shown. */
let chosenPod = "";

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const resourceBox = /** @type {HTMLSelectElement} */ (byId("resource"));

/**
 * @param {string} spec A tag and its classes, such as `td.number`.
 * @param {Content[]} children
 */
function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

/**
 * @param {string[]} headers One that starts with `#` heads a column of numbers.
 * @param {Content[][]} rows
 */
function table(headers, rows) {
  const kind = (/** @type {number} */ column) => (headers[column].startsWith("#") ? ".number" : "");
  const head = element("tr", ...headers.map((text, column) => element("th" + kind(column), text.replace(/^#/, ""))));
  const body = rows.map((row) => element("tr", ...row.map((cell, column) => element("td" + kind(column), cell))));
  return element("table", head, ...body);
}

/**
 * Redraws a part only if its data is new, so that what the reader has selected or opened stays.
 * @param {string} id
 * @param {unknown} data
 * @param {() => Content[]} content
 */
function draw(id, data, content) {
  const key = JSON.stringify(data);
  if (drawn.get(id) !== key) {
    drawn.set(id, key);
    byId(id).replaceChildren(...content());
  }
}

const faint = (/** @type {string} */ text) => element("p.faint", text);
const count = (/** @type {number} */ number) => number.toLocaleString("en");
const counted = (/** @type {number} */ number, /** @type {string} */ noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const digest = (/** @type {string} */ text) => element("span.code", text.slice("sha256:".length, "sha256:".length + 12));
const time = (/** @type {string} */ text) => new Date(text).toLocaleString("sv");

/**
 * @param {string} resource
 * @param {?number} value In millicores for `cpu`, and in whole units otherwise.
 */
function amount(resource, value) {
  if (value === null) return "-";
  if (resource === "cpu") return count(value / 1000);
  const isBytes = resource === "memory" || resource === "ephemeral-storage" || resource.startsWith("hugepages-");
  return isBytes ? `${count(Math.round((10 * value) / 2 ** 30) / 10)}Gi` : count(value);
}

/** @param {string} pod */
function podButton(pod) {
  const button = element("button", pod);
  button.addEventListener("click", async () => {
    chosenPod = pod;
    await refreshDecisions();
    byId("decisions").firstElementChild?.scrollIntoView({ block: "nearest" });
  });
  return button;
}

/** @param {Overview} overview */
function drawPending({ causes, pendingPods }) {
  draw("pending", [causes, pendingPods], () => {
    const rows = causes.map(({ message, pods, examples }) => {
      const more = pods > examples.length ? [element("span.faint", `and ${count(pods - examples.length)} more`)] : [];
      const detail = element("div", element("div", message), element("div.pods", ...examples.map(podButton), ...more));
      return element("div.cause", element("b", count(pods)), detail);
    });
    const others = pendingPods - causes.reduce((sum, cause) => sum + cause.pods, 0);
    if (others > 0) rows.push(faint(`Rarer causes hold ${counted(others, "more pod")}.`));
    return rows.length > 0 ? rows : [faint("No pod is pending.")];
  });
}

/** @param {Overview} overview */
function drawGangs({ gangs, gangCount }) {
  draw("gangs", [gangs, gangCount], () => {
    if (gangs.length === 0) return [faint("No pod is in a gang.")];
    const rows = gangs.map(({ name, minimum, bound, pending, message }) => {
      const state = message ? element("span.bad", message) : element("span.good", bound > 0 ? "running" : "starting");
      return [name, minimum === null ? "-" : count(minimum), count(bound), count(pending), state];
    });
    const more = gangCount > gangs.length ? [faint(`and ${count(gangCount - gangs.length)} more`)] : [];
    return [table(["Gang", "#Minimum", "#Bound", "#Pending", "State"], rows), ...more];
  });
}

/** @param {Overview} overview */
function drawQuotas({ quotas }) {
  draw("quotas", quotas, () => {
    if (quotas.length === 0) return [faint("No ElasticQuota is in force.")];
    const rows = quotas.flatMap(({ namespace, resources }) =>
      Object.entries(resources).map(([resource, { used, min, max }]) => {
        const borrowed = used > (min ?? 0) ? `borrows ${amount(resource, used - (min ?? 0))}` : "";
        return [namespace, resource, ...[used, min, max].map((value) => amount(resource, value)), borrowed];
      }),
    );
    return [table(["Namespace", "Resource", "#Used", "#Min", "#Max", ""], rows)];
  });
}

/** The cells are made anew only when the nodes change, since 5,000 of them take a while. @param {Overview} overview */
function drawNodes({ nodes, resources }) {
  const chosen = resources.includes(resourceBox.value) ? resourceBox.value : resources[0];
  draw("resource", resources, () => resources.map((name) => new Option(name, name, false, name === chosen)));
  draw("nodes", nodes.map(({ name, zone }) => [name, zone]), () => layOut(nodes));
  byId("nodes").classList.toggle("many", nodes.length > MANY_NODES);
  const column = resources.indexOf(chosen);
  for (const { name, isCordoned, amounts } of nodes) {
    const [used, total] = amounts[column];
    const title = `${name}: ${amount(chosen, used)} of ${amount(chosen, total)} ${chosen}${isCordoned ? ", cordoned" : ""}`;
    const cell = cells.get(name);
    if (cell && cell.title !== title) {
      cell.title = title;
      cell.style.setProperty("--full", `${Math.min(100, Math.round((100 * used) / Math.max(total, 1)))}%`);
      cell.classList.toggle("over", used > total);
      cell.classList.toggle("lacking", total === 0);
      cell.classList.toggle("cordoned", isCordoned);
    }
  }
}

/** @param {NodeState[]} nodes */
function layOut(nodes) {
  const compare = new Intl.Collator("en", { numeric: true }).compare;
  /** @type {Map<string, HTMLElement>} */
  const zones = new Map();
  cells.clear();
  for (const { name, zone } of nodes.toSorted((a, b) => compare(a.zone, b.zone) || compare(a.name, b.name))) {
    const cell = element("span.cell");
    cells.set(name, cell);
    if (!zones.has(zone)) zones.set(zone, element("div.zone"));
    zones.get(zone)?.append(cell);
  }
  if (zones.size === 0) return [faint("There are no nodes.")];
  return [...zones].flatMap(([zone, row]) => [faint(`${zone || "No zone"} (${count(row.childElementCount)})`), row]);
}

/** @param {PluginState} plugin */
function remarks(plugin) {
  const lines = [];
  if (plugin.compiling) lines.push(element("div", "A new version is being compiled."));
  if (plugin.lastLoadError) lines.push(element("div.bad", `Refused: ${plugin.lastLoadError}`));
  if (plugin.lastFailure) lines.push(element("div.bad", `Last failure: ${plugin.lastFailure}`));
  if (plugin.mode === "shadow") {
    lines.push(element("div", `Disagrees with ${count(plugin.disagreements)} of ${counted(plugin.compared, "decision")}.`));
  }
  if (plugin.lastDisagreement) lines.push(element("div.faint", plugin.lastDisagreement));
  return element("div", ...lines);
}

/** @param {PluginState[]} plugins */
function drawPlugins(plugins) {
  // What has changed last is what the reader is looking for.
  const rank = (/** @type {PluginState} */ it) => `${it.since ?? "never"} ${it.source !== "stock"} ${it.mode}`;
  const rows = () => plugins.toSorted((a, b) => rank(b).localeCompare(rank(a))).map((plugin) => [
    plugin.name,
    plugin.mode ?? "not running",
    digest(plugin.digest ?? ""),
    plugin.source ?? "",
    plugin.since ? time(plugin.since) : "",
    count(plugin.calls),
    plugin.calls > 0 ? count(Math.round((1e6 * plugin.seconds) / plugin.calls)) : "",
    element(plugin.failures > 0 ? "span.bad" : "span", count(plugin.failures)),
    remarks(plugin),
  ]);
  const headers = ["Plugin", "Mode", "Version", "Source", "#Since", "#Calls", "#µs a call", "#Failures", ""];
  draw("plugins", plugins, () => [table(headers, rows())]);
}

/** @param {Decision} decision */
function decisionArticle(decision) {
  const { node, candidates, rejections, weights } = decision;
  const outcome = node ? element("b.good", `Placed on ${node}`) : element("span.bad", decision.message ?? "Not placed");
  const parts = [element("p", element("span.faint", `${time(decision.time)} `), outcome)];
  if (decision.victims) parts.push(element("p", `Preempts ${decision.victims.join(", ")} on ${decision.nominatedNode}.`));
  const scorers = Object.keys(candidates[0]?.scores ?? {});
  if (scorers.length > 0) {
    const rows = scorers.map((plugin) => [plugin, count(weights[plugin]), ...candidates.map((it) => it.scores[plugin].toFixed(1))]);
    rows.push(["Total", "", ...candidates.map((it) => it.total.toFixed(1))]);
    parts.push(table([`Best of ${count(decision.ranked)} scored`, "#Weight", ...candidates.map((it) => `#${it.name}`)], rows));
  }
  if (rejections.length > 0) {
    const rows = rejections.map((it) => [count(it.nodes), it.plugin, it.reason, it.examples.join(", ")]);
    parts.push(table(["#Nodes", "Rejected by", "Reason", "Such as"], rows));
  }
  for (const shadow of decision.shadows ?? []) {
    const dissent = shadow.failed ? "fails" : `would choose ${shadow.node ?? "no node"}`;
    const opinion = shadow.agrees ? "agrees" : `${dissent}: ${shadow.reason}`;
    parts.push(element("p", `The shadow ${shadow.plugin} ${opinion}.`));
  }
  const digests = Object.entries(decision.policy).map(([plugin, version]) => [plugin, digest(version)]);
  parts.push(element("details", element("summary.faint", `Modules of the profile ${decision.profile}`), table(["Plugin", "Version"], digests)));
  return element("article", ...parts);
}

/**
 * @param {string} path
 * @param {Record<string, string>} query
 * @returns {Promise<any>}
 */
async function ask(path, query = {}) {
  // A page that was opened with a password in its address may not fetch relative to that.
  const url = new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error.message);
  return body;
}

async function refreshMatches() {
  const search = searchBox.value.trim();
  try {
    /** @type {string[]} */
    const pods = await ask("decisions/pods", { search });
    if (search !== searchBox.value.trim()) return;
    const shown = search ? pods : pods.slice(0, 6);
    draw("matches", shown, () => (shown.length > 0 ? shown.map(podButton) : [faint("No pod in the record matches.")]));
    const meant = pods.length === 1 ? pods[0] : pods.find((pod) => pod === search || pod.endsWith(`/${search}`));
    if (search && meant) {
      chosenPod = meant;
      await refreshDecisions();
    }
  } catch (error) {
    draw("matches", String(error), () => [element("p.bad", String(error))]);
  }
}

async function refreshDecisions() {
  const pod = chosenPod;
  try {
    /** @type {Decision[]} */
    const decisions = pod ? await ask("decisions", { pod }) : [];
    if (!pod || pod !== chosenPod) return;
    const articles = () => (decisions.length > 0 ? decisions.map(decisionArticle) : [faint("The record has no decision on it.")]);
    draw("decisions", [pod, decisions], () => [element("h3", pod), ...articles()]);
  } catch (error) {
    draw("decisions", String(error), () => [element("p.bad", String(error))]);
  }
}

/**
 * @param {string} state
 * @param {string[]} alerts
 */
function drawState(state, alerts) {
  draw("state", state, () => [state]);
  byId("state").classList.toggle("bad", state !== "Live");
  draw("alerts", alerts, () => alerts.map((text) => element("p", text)));
}

async function refresh() {
  /** @type {Status} */
  const status = await ask("page/status");
  const alerts = [
    status.apiServerFault && `The API server cannot be reached: ${status.apiServerFault}`,
    status.configError && `The configuration on offer was refused: ${status.configError}`,
    status.recordFault && `Decisions are not being saved: ${status.recordFault}`,
    status.isReady && !status.isLeading && "This replica is standing by. The leader knows why pods are pending.",
  ];
  drawState(!status.isReady ? "Starting" : status.isLeading ? "Live" : "Standing by", alerts.filter((it) => typeof it === "string"));
  drawPlugins(status.plugins);
  if (status.overviewVersion === overviewVersion || !status.isReady) return;

  overview = /** @type {Overview} */ (await ask("page/overview"));
  overviewVersion = status.overviewVersion;
  const { nodes, placedPods, pendingPods } = overview;
  byId("totals").textContent = `${counted(nodes.length, "node")}, ${counted(placedPods, "pod")} placed, ${count(pendingPods)} pending`;
  for (const part of [drawPending, drawGangs, drawQuotas, drawNodes]) part(overview);
  if (!searchBox.value) await refreshMatches();
  await refreshDecisions();
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    drawState("Not connected", [`The scheduler does not answer, so this page is out of date. ${error}`]);
  }
  setTimeout(poll, POLL_MS);
}

let typing = 0;
searchBox.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(refreshMatches, TYPING_MS);
});
resourceBox.addEventListener("change", () => overview && drawNodes(overview));
poll();
