#include "berth/berth.h"

// A label that a node must have.
static const char *require;

static const char *configure(void) {
  berth_reads("pod:metadata.labels");
  berth_reads("node:metadata.labels");
  return NULL;
}

static berth_verdict filter(berth_node node) {
  if (require && !berth_node_label(node, require)) return BERTH_REJECT("node(s) lacked the required label");
  return BERTH_PASS;
}

static double score(berth_node node) {
  return berth_equal(berth_node_label(node, "example.com/spot"), "true") ? 100 : 0;
}

const berth_plugin berth_this_plugin = {
    .settings = (const berth_setting[]){{"require", .string = &require}, {0}},
    .configure = configure,
    .filter = filter,
    .score = score,
};
