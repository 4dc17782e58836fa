#include <stdio.h>
#include <stdlib.h>

#include "berth/berth.h"
#include "survey.h"

static const berth_ref LEDGER = {"v1/ConfigMap", "default", "ledger"};

static const char *label, *siblings, *weights;
static int64_t seats;

static const char *configure(void) {
  const char *reads[] = {
      "pod:metadata", "pod:requests", "node:metadata", "node:allocatable", "node:requested", "cluster:pods",
      "objects:v1/ConfigMap", "time", "pod:spec", "pod:limits", "pod:nonZeroRequests", "node:spec.taints",
      "node:imageBytes", "node:lastPodAdded", "node:objects:v1/ConfigMap@data.node", "cluster:nominated",
  };
  for (size_t i = 0; i < sizeof reads / sizeof *reads; i++) berth_reads("%s", reads[i]);
  return label ? NULL : "label is missing";
}

static bool has_mode(const char *mode) { return berth_equal(berth_pod_label("mode"), mode); }

static berth_verdict pre_filter(void) {
  static const char *const named[] = {"n1", "n2", NULL};
  siblings = berth_select(berth_pod_field("metadata.namespace"), "app", berth_pod_label("app"));
  if (has_mode("skip")) return BERTH_SKIP;
  if (has_mode("only")) return BERTH_ONLY(named);
  if (has_mode("later")) return BERTH_REJECT("not yet, café", .unresolvable = true, .retry_at = berth_now() + 60000);
  return has_mode("fail") ? BERTH_FAIL("told to fail") : BERTH_PASS;
}

static berth_verdict filter(berth_node node) {
  if (has_mode("survey")) return BERTH_REJECT(survey(node));
  if (has_mode("undeclared")) berth_node_field(node, "status.nodeInfo");
  const char *pool = berth_pod_label(label);
  if (pool && !berth_equal(berth_node_label(node, label), pool))
    return BERTH_REJECT("wrong pool", .unresolvable = true);
  if (berth_node_free(node, "cpu") < berth_pod_request("cpu")) return BERTH_REJECT("no room");
  return berth_node_count_pods(node, siblings) >= 2 ? BERTH_REJECT("crowded") : BERTH_PASS;
}

static berth_verdict pre_score(void) {
  weights = berth_json_member(berth_json_item(berth_find_objects(LEDGER.kind, "metadata.name", "weights"), 0), "data");
  return weights && !berth_pod_annotation("unscored") ? BERTH_PASS : BERTH_SKIP;
}

static double score(berth_node node) {
  if (has_mode("unscorable")) return berth_fail_score("no score");
  const char *weight = berth_json_member(weights, berth_node_label(node, label));
  return (weight ? strtod(weight, NULL) : 0) + (double)berth_node_free(node, "cpu");
}

static int seats_on(berth_node node) {
  const char *const *taken = berth_node_pod_fields(node, "metadata.annotations[example.com/seat]");
  int count = 0;
  while (taken[count]) count++;
  return count;
}

static berth_verdict reserve(berth_node node) {
  if (seats_on(node) >= seats) return BERTH_REJECT("no seat");
  int taken = 0;
  for (uint32_t i = 0; i < berth_cluster_size(); i++) taken += seats_on(berth_cluster_node(i));
  berth_annotate("example.com/seat", berth_format("%s/%d", berth_node_field(node, "metadata.name"), taken));
  if (has_mode("ledger") && berth_object(LEDGER)) {
    berth_write(LEDGER, berth_format("{\"data\":{\"pod\":%s}}", berth_json_quote(berth_pod_field("metadata.name"))));
    berth_wait(LEDGER, (berth_expectation){"data.ready", NULL}, (berth_expectation){"data.open", "yes"}, 60000);
  }
  return BERTH_PASS;
}

static berth_ref receipt(void) { return (berth_ref){LEDGER.kind, "default", berth_pod_field("metadata.name")}; }

static void unreserve(const char *node_name) {
  berth_log(BERTH_INFO, "unreserved %s from %s", berth_pod_field("metadata.name"), node_name);
  printf("printed %s\n", berth_pod_field("metadata.name"));
  if (has_mode("receipt")) berth_delete_object(receipt());
}

static berth_verdict queue_sort(berth_key *key) {
  const char *rank = berth_pod_label("rank");
  if (rank) key->numbers[0] = strtod(rank, NULL);
  return has_mode("fail") ? BERTH_FAIL("no key") : BERTH_PASS;
}

static berth_verdict pre_enqueue(void) { return has_mode("held") ? BERTH_REJECT("held back") : BERTH_PASS; }

static berth_verdict victims(berth_node node, berth_candidate *candidates, size_t count) {
  (void)node;
  for (berth_candidate *it = candidates; it < candidates + count; it++) {
    const char *eviction = berth_other_pod_field(it->pod, "metadata.labels[eviction]");
    const char *cpu = berth_other_pod_field(it->pod, "requests[cpu]");
    if (eviction) it->eviction = berth_equal(eviction, "allowed") ? BERTH_ALLOWED : BERTH_FORBIDDEN;
    if (cpu) it->cost = strtod(cpu, NULL);
  }
  return BERTH_PASS;
}

static berth_verdict post_filter(const berth_node *rejected, size_t count, const char **message) {
  (void)rejected;
  if (!has_mode("receipt")) return BERTH_PASS;
  berth_patch_object(receipt(), "{\"data\":{\"stuck\":\"yes\"}}");
  *message = berth_format("%zu rejected", count);
  return BERTH_PASS;
}

static berth_verdict post_bind(const char *node_name) {
  if (!has_mode("receipt")) return BERTH_PASS;
  berth_create_object(receipt(), berth_format("{\"data\":{\"node\":%s}}", berth_json_quote(node_name)));
  berth_ref itself = {"v1/Pod", berth_pod_field("metadata.namespace"), berth_pod_field("metadata.name")};
  berth_patch_status(itself, "{\"status\":{\"message\":\"seated\"}}");
  return BERTH_PASS;
}

const berth_plugin berth_this_plugin = {
    .settings = (const berth_setting[]){{"label", .string = &label}, {"seats", .integer = &seats}, {0}},
    .configure = configure,
    .pre_filter = pre_filter,
    .filter = filter,
    .pre_score = pre_score,
    .score = score,
    .normalize = berth_stretch,
    .reserve = reserve,
    .unreserve = unreserve,
    .queue_sort = queue_sort,
    .pre_enqueue = pre_enqueue,
    .victims = victims,
    .post_filter = post_filter,
    .post_bind = post_bind,
};
