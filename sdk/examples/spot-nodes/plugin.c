// Prefers spot nodes, which are cheap, and keeps off them the pods that must not be interrupted.

#include "berth/berth.h"

#define CRITICAL "example.com/critical"

static const char *label = "example.com/spot", *value = "true";

static const char *configure(void) {
  berth_reads("pod:metadata.labels[" CRITICAL "]");
  berth_reads("node:metadata.labels[%s]", label);
  return NULL;
}

static bool is_spot(berth_node node) { return berth_equal(berth_node_label(node, label), value); }

static berth_verdict pre_filter(void) {
  return berth_equal(berth_pod_label(CRITICAL), "true") ? BERTH_PASS : BERTH_SKIP;
}

static berth_verdict filter(berth_node node) {
  return is_spot(node) ? BERTH_REJECT("node(s) could be interrupted", .unresolvable = true) : BERTH_PASS;
}

static double score(berth_node node) { return is_spot(node) ? 100 : 0; }

const berth_plugin berth_this_plugin = {
    .settings = (const berth_setting[]){{"label", .string = &label}, {"value", .string = &value}, {0}},
    .configure = configure,
    .pre_filter = pre_filter,
    .filter = filter,
    .score = score,
};
