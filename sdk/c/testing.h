// Runs a plugin in an ordinary program. No call places a pod or changes an object.
// Berth itself answers the plugin's reads, so one that is not declared is a failure here too.
#ifndef BERTH_TESTING_H
#define BERTH_TESTING_H

#include "berth.h"

// Configures the plugin and empties the cluster. Returns NULL, or what is wrong.
const char *berth_test_start(const char *config_json);

// Gives a node a field or an amount, such as "metadata.labels[zone]" or "allocatable[cpu]". The empty
// path takes a whole manifest. A column or a selection as the path overrules what the node's pods give.
void berth_test_node(const char *node, const char *path, const char *value);
// Likewise for the pod being scheduled, as in "requests[cpu]".
void berth_test_pod(const char *path, const char *value);
// A pod that is on the node, or one that is nominated to it.
void berth_test_pod_on(const char *node, const char *manifest);
void berth_test_nominee(const char *node, const char *manifest);
void berth_test_object(berth_ref object, const char *json);
// In Unix milliseconds.
void berth_test_time(int64_t now);
// The version to decide as, such as "1.37". Without one it is 1.34.
void berth_test_kubernetes(const char *version);

// Each of these returns "pass", the reason of a rejection, or "failed: " and the cause.
const char *berth_test_queue_sort(berth_key *key);
const char *berth_test_pre_enqueue(void);
const char *berth_test_filter(const char *node);
// It gives an answer for each of the node's pods, in the order added.
const char *berth_test_victims(const char *node, const berth_candidate **answers);
// It takes the nodes that the plugin's own `filter` has rejected, ending in NULL.
const char *berth_test_post_filter(const char *const *rejected, const char **message);
const char *berth_test_reserve(const char *node);
const char *berth_test_unreserve(const char *node);
const char *berth_test_post_bind(const char *node);

// Normalised over all the nodes. NaN if the plugin skips the pod, or fails.
double berth_test_score(const char *node);

// What the last Reserve gave: an annotation, or the patch for an object.
const char *berth_test_annotation(const char *key);
const char *berth_test_patch(berth_ref object);
// The other writes of the last call, each as a line "VERB KIND NAMESPACE/NAME BODY".
const char *berth_test_writes(void);

#endif
