#include "survey.h"

#include <stdlib.h>

static const char TERMS[] = "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution";
static const char NODES[] = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";

static const char *line;

static void add(const char *name, int64_t value) {
  line = berth_format("%s%s%s=%lld", line, *line ? " " : "", name, (long long)value);
}

static int64_t sum_of_first_column(const char *rows) {
  double total = 0, amount = 0;
  const char *row;
  for (size_t i = 0; (row = berth_json_item(rows, i)); i++) {
    if (berth_parse_quantity(berth_json_item(row, 0), &amount)) total += amount;
  }
  return (int64_t)total;
}

static int64_t nominated_cpu(berth_node node) {
  size_t count = 0;
  const berth_other_pod *pods = berth_nominated_pods(&count);
  int64_t total = 0;
  for (size_t i = 0; i < count; i++) {
    if (berth_equal(berth_other_pod_field(pods[i], "status.nominatedNodeName"), berth_node_field(node, "metadata.name")))
      total += strtoll(berth_other_pod_field(pods[i], "requests[cpu]"), NULL, 10);
  }
  return total;
}

static int64_t count_taints(berth_node node, bool (*rule)(const char *, const char *)) {
  const char *taints = berth_node_field(node, "spec.taints"), *taint;
  int64_t count = 0;
  for (size_t i = 0; (taint = berth_json_item(taints, i)); i++) count += rule(taint, berth_pod_field("spec.tolerations"));
  return count;
}

static void add_placed_terms(void) {
  size_t count = 0;
  const berth_placed_term *terms = berth_terms_selecting_pod(&count);
  int64_t barred = 0, weight = 0;
  for (const berth_placed_term *it = terms; it < terms + count; it++) {
    if (it->anti && it->required) barred += it->nodes[0];
    if (berth_equal(it->topology_key, "pool")) weight += it->weight;
  }
  add("barred", barred);
  add("weight", weight);
}

const char *survey(berth_node node) {
  const char *terms = berth_pod_field(TERMS), *selection = berth_select_terms(terms, true);
  const char *selector = berth_json_member(berth_json_item(terms, 0), "labelSelector");
  const char *sizes = berth_select_objects("v1/ConfigMap", (const char *const[]){"data.node", "n0", NULL}, "data.size");
  size_t size_count = 0;
  while (berth_json_item(sizes, size_count)) size_count++;
  line = "";
  add("limits", berth_node_limits(node, "cpu"));
  add("nonZero", berth_node_non_zero_requested(node, "memory"));
  add("added", berth_node_last_pod_added(node));
  add("image", berth_node_image_bytes(node, "app:1"));
  add("rows", sum_of_first_column(berth_node_pod_rows(node, "spec.priority,metadata.name")));
  add("objects", sum_of_first_column(berth_node_object_rows(node, "v1/ConfigMap@data.node", "data.size")));
  add("selected", berth_node_count_pods(node, selection));
  add("nominated", nominated_cpu(node));
  add("affine", berth_matches_node(berth_pod_field(NODES), node));
  add("repels", count_taints(node, berth_repels));
  add("tolerated", count_taints(node, berth_is_tolerated));
  add("limit", berth_pod_limit("cpu"));
  add("request", berth_pod_non_zero_request("memory"));
  add("sum", berth_requested(selection, "cpu"));
  add("own", berth_matches_labels(selector, berth_pod_field("metadata.labels")));
  add_placed_terms();
  add("sizes", (int64_t)size_count);
  return line;
}
