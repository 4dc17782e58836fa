// Runs a plugin in an ordinary program. It does not check declarations; `berth plugin check` does.
#ifndef BERTH_TESTING_H
#define BERTH_TESTING_H

#include "berth.h"

// Configures the plugin and empties the cluster. Returns NULL, or what is wrong.
const char *berth_test_start(const char *config_json);

// Gives a node a field or an amount, such as "metadata.labels[zone]" or "allocatable[cpu]". A count of
// pods is set by its selection, and their fields as "pods:PATH" with a value like [["a"],["b"]].
void berth_test_node(const char *node, const char *path, const char *value);
// Likewise for the pod being scheduled, as in "requests[cpu]".
void berth_test_pod(const char *path, const char *value);
void berth_test_object(berth_ref object, const char *json);
// In Unix milliseconds.
void berth_test_time(int64_t now);

// "pass", or the reason.
const char *berth_test_filter(const char *node);
// Normalised over all the nodes. NaN if the plugin skips the pod.
double berth_test_score(const char *node);
// "pass", or the reason.
const char *berth_test_reserve(const char *node);
// What the last Reserve gave: an annotation, or the patch for an object.
const char *berth_test_annotation(const char *key);
const char *berth_test_patch(berth_ref object);

#endif
