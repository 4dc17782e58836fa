// Among pods of equal priority, Guaranteed ones go first and BestEffort ones last.

#include <stdlib.h>

#include "berth/berth.h"

static const char *configure(void) {
  berth_reads("pod:spec.priority");
  berth_reads("pod:status.qosClass");
  return NULL;
}

static berth_verdict queue_sort(berth_key *key) {
  const char *priority = berth_pod_field("spec.priority"), *qos = berth_pod_field("status.qosClass");
  // The lowest key goes first.
  key->numbers[0] = priority ? -strtod(priority, NULL) : 0;
  key->numbers[1] = berth_equal(qos, "Guaranteed") ? 0 : berth_equal(qos, "Burstable") ? 1 : 2;
  return BERTH_PASS;
}

const berth_plugin berth_this_plugin = {.configure = configure, .queue_sort = queue_sort};
