// Write Berth scheduler plugins in C: define `berth_this_plugin`.
//
// Berth owns every string that it returns, and NULL stands for absent. What `pre_filter` gets or stores
// is good for the pod's `filter`, `score` and `reserve` calls, and what `pre_score` does for `score`.
// Keep nothing else: Berth skips calls whose results it has cached. Standard output and error go to the log.
#ifndef BERTH_H
#define BERTH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A node, for the length of one call.
typedef struct {
  uint32_t position;
  bool of_cluster;
} berth_node;

// A nominated pod or a possible victim, for the length of one call.
typedef struct {
  uint32_t id;
} berth_other_pod;

typedef enum { BERTH_KIND_PASS, BERTH_KIND_REJECT, BERTH_KIND_SKIP, BERTH_KIND_ONLY, BERTH_KIND_FAIL } berth_kind;

typedef struct {
  berth_kind kind;
  // The pod's message counts the nodes for each reason, as in "3 node(s) were too far away".
  const char *reason;
  // Removing pods from the node cannot help, so preemption need not try.
  bool unresolvable;
  // When to try the pod again even if nothing has changed, in Unix milliseconds. Or 0, or BERTH_TRANSIENT.
  int64_t retry_at;
  const char *const *only;
} berth_verdict;

// The `retry_at` of a rejection that will end by itself, as when a volume is still being detached.
#define BERTH_TRANSIENT INT64_MIN

#define BERTH_PASS ((berth_verdict){.kind = BERTH_KIND_PASS})
// As in BERTH_REJECT("node(s) were too far away", .unresolvable = true).
#define BERTH_REJECT(...) ((berth_verdict){.kind = BERTH_KIND_REJECT, .reason = __VA_ARGS__})
// Makes `pre_filter` pass every node, and `pre_score` leave the pod unscored.
#define BERTH_SKIP ((berth_verdict){.kind = BERTH_KIND_SKIP})
// Makes `pre_filter` go on with only these nodes. The array ends in NULL, and must outlive the call.
#define BERTH_ONLY(names) ((berth_verdict){.kind = BERTH_KIND_ONLY, .only = (names)})
// A failure of the plugin, as opposed to an answer.
#define BERTH_FAIL(message) ((berth_verdict){.kind = BERTH_KIND_FAIL, .reason = (message)})

// A failure of the plugin in `score`, as in `return berth_fail_score("no price is known");`.
double berth_fail_score(const char *message);

typedef enum {
  // The pod may be evicted if its priority is lower, unless another plugin says otherwise.
  BERTH_BY_PRIORITY,
  // Whatever its priority, unless another plugin forbids it.
  BERTH_ALLOWED,
  BERTH_FORBIDDEN,
} berth_eviction;

// One of a node's pods, and what `victims` says of it. That starts as zero, which leaves it to priority.
typedef struct {
  berth_other_pod pod;
  berth_eviction eviction;
  // From 0 up. The costliest pods are spared first, and the node whose victims cost least is chosen.
  double cost;
  // When a ban on eviction ends by itself, in Unix milliseconds, or 0.
  int64_t retry_at;
} berth_candidate;

// A pod's place in the queue. Its numbers are compared in turn, and the lowest key goes first.
typedef struct {
  double numbers[8];
} berth_key;

// A key of the configuration, and the variable that gets its value. Set one of the pointers.
typedef struct {
  const char *key;
  const char **string;
  int64_t *integer;
  double *number;
  bool *boolean;
  // For a list or a map.
  const char **json;
} berth_setting;

// Set the members that you need.
typedef struct {
  // Ends in {0}. An unknown key or a value of another type is an error.
  const berth_setting *settings;
  // Runs once the settings are in. It calls `berth_reads`, and returns NULL or what is wrong.
  const char *(*configure)(void);
  berth_verdict (*pre_filter)(void);
  berth_verdict (*filter)(berth_node node);
  berth_verdict (*pre_score)(void);
  // From 0 to 100, or any finite number if there is a `normalize`.
  double (*score)(berth_node node);
  // Maps the raw scores of all feasible nodes to 0 to 100, in place. See `berth_stretch`.
  void (*normalize)(double *scores, size_t count);
  // Claims something on the chosen node, with `berth_annotate`, `berth_write` and `berth_wait`.
  berth_verdict (*reserve)(berth_node node);
  void (*unreserve)(const char *node_name);
  // Fills in a key that starts as zeros. Priority and time waited break ties. This and the last three
  // return BERTH_PASS or BERTH_FAIL.
  berth_verdict (*queue_sort)(berth_key *key);
  // A rejection holds the pod back until a declared read changes.
  berth_verdict (*pre_enqueue)(void);
  // The node's pods come least important first. Reading them needs node:pods.
  berth_verdict (*victims)(berth_node node, berth_candidate *candidates, size_t count);
  // No node fits, and this plugin rejected these. It may set a sentence for the pod's message.
  berth_verdict (*post_filter)(const berth_node *rejected, size_t count, const char **message);
  // The pod is bound. It is called again if the writes that it asks for fail.
  berth_verdict (*post_bind)(const char *node_name);
} berth_plugin;

extern const berth_plugin berth_this_plugin;

#define BERTH_PRINTF(position) __attribute__((format(printf, position, (position) + 1)))

// Declares a read, such as "node:metadata.labels[%s]". Berth refuses other reads, and caches by these.
BERTH_PRINTF(1) void berth_reads(const char *format, ...);

// A field such as "metadata.name": a string as it is, anything else as JSON.
const char *berth_pod_field(const char *path);
const char *berth_pod_label(const char *key);
const char *berth_pod_annotation(const char *key);
// In millicores for "cpu", and otherwise in whole units. Reads pod:requests.
int64_t berth_pod_request(const char *resource);
// Counts a default for containers that state no "cpu" or "memory". Reads pod:nonZeroRequests.
int64_t berth_pod_non_zero_request(const char *resource);
// The request, or the sum of the containers' limits if that is higher. Reads pod:limits.
int64_t berth_pod_limit(const char *resource);

// As `berth_pod_field`, so "requests[cpu]" is a request.
const char *berth_other_pod_field(berth_other_pod pod, const char *path);
// The other pods for which preemption keeps room, at status.nominatedNodeName. Reads cluster:nominated.
const berth_other_pod *berth_nominated_pods(size_t *count);

const char *berth_node_field(berth_node node, const char *path);
const char *berth_node_label(berth_node node, const char *key);
const char *berth_node_annotation(berth_node node, const char *key);
int64_t berth_node_allocatable(berth_node node, const char *resource);
int64_t berth_node_requested(berth_node node, const char *resource);
int64_t berth_node_free(berth_node node, const char *resource);
// As `berth_node_requested`, counting a default for containers that state no "cpu" or "memory".
int64_t berth_node_non_zero_requested(berth_node node, const char *resource);
// As `berth_node_requested`, counting each pod's limit where that is higher.
int64_t berth_node_limits(berth_node node, const char *resource);
// When the node last got a pod, in Unix milliseconds, or 0. Reads node:lastPodAdded.
int64_t berth_node_last_pod_added(berth_node node);
// The image's size if the node holds it, and otherwise 0. Reads node:imageBytes.
int64_t berth_node_image_bytes(berth_node node, const char *image);
// Any column of numbers by its whole name, such as "volumes[ebs.csi.aws.com]".
int64_t berth_node_integer(berth_node node, const char *name);
// A JSON array with a row of the comma-separated fields for each of the node's pods that has the first.
const char *berth_node_pod_rows(berth_node node, const char *fields);
// The same for the objects that belong to the node. Reads node:objects:INDEX, with the index KIND@PATH.
const char *berth_node_object_rows(berth_node node, const char *index, const char *fields);
// One field of each of the node's pods that has it, ending in NULL. Reads node:pods.
const char *const *berth_node_pod_fields(berth_node node, const char *path);
// The pods with one label, in one namespace or, with NULL, in any. Make it once for each pod.
const char *berth_select(const char *in_namespace, const char *key, const char *value);
// The pods that match every one of a JSON array of pod affinity terms. Each needs namespaces or a namespaceSelector.
const char *berth_select_terms(const char *terms, bool include_terminating);
uint32_t berth_node_count_pods(berth_node node, const char *selection);
// What the selected pods request in all. For "pods", their number. Reads cluster:pods.
int64_t berth_requested(const char *selection, const char *resource);

// An inter-pod affinity term of placed pods.
typedef struct {
  bool anti, required;
  // 0 for a required term.
  int32_t weight;
  const char *topology_key;
  // For each pod that carries the term, its node's position for `berth_cluster_node`.
  const uint32_t *nodes;
  size_t node_count;
} berth_placed_term;

// Reads cluster:pods, pod:metadata.labels and pod:metadata.namespace.
const berth_placed_term *berth_terms_selecting_pod(size_t *count);

// Every node of the cluster. What is read of them is declared as "cluster:…".
uint32_t berth_cluster_size(void);
berth_node berth_cluster_node(uint32_t position);

// A watched object. The kind is written like "v1/ConfigMap"; declare "objects:KIND", and grant it.
typedef struct {
  const char *kind;
  const char *in_namespace;
  const char *name;
} berth_ref;

// As JSON.
const char *berth_object(berth_ref object);
// A JSON array of the objects whose field has this value, or of all if the path is NULL.
const char *berth_find_objects(const char *kind, const char *path, const char *value);
// The same for any number of paths, each followed by its value, ending in NULL. With a `field`, the
// array has only that field of each object that has it.
const char *berth_select_objects(const char *kind, const char *const *matching, const char *field);

// Writes, which `reserve`, `unreserve`, `post_filter` and `post_bind` may ask for. They are sent in order
// once the call has succeeded. The grants that they need are write, writeStatus, create and delete.
void berth_patch_object(berth_ref object, const char *merge_patch);
void berth_patch_status(berth_ref object, const char *merge_patch);
void berth_create_object(berth_ref object, const char *body);
void berth_delete_object(berth_ref object);

// Kubernetes' rules. Selectors, labels, taints and tolerations are JSON, as a manifest has them, or NULL.
// An empty label selector matches everything, and NULL nothing.
bool berth_matches_labels(const char *selector, const char *labels);
// Whether any of the nodeSelectorTerms matches. Reads node:metadata.labels and node:metadata.name.
bool berth_matches_node(const char *selector, berth_node node);
bool berth_is_tolerated(const char *taint, const char *tolerations);
// Whether the taint keeps off a pod with these tolerations, as opposed to discouraging it.
bool berth_repels(const char *taint, const char *tolerations);
// Reads an amount such as "500m", "1.5Gi" or "2e3". False unless it is well formed, finite and not negative.
bool berth_parse_quantity(const char *text, double *amount);

// A member of a JSON object or an item of an array: a string as it is, anything else as JSON.
const char *berth_json_member(const char *json, const char *key);
const char *berth_json_item(const char *json, size_t position);
// The text as a JSON string.
const char *berth_json_quote(const char *text);

void berth_annotate(const char *key, const char *value);
// A JSON merge patch, applied before the binding.
void berth_write(berth_ref object, const char *patch);

// A field and its value, or NULL for any value.
typedef struct {
  const char *field;
  const char *value;
} berth_expectation;

// Holds the binding back. An expectation with no field is left out.
void berth_wait(berth_ref object, berth_expectation until, berth_expectation as_long_as, uint32_t timeout_ms);

typedef enum { BERTH_DEBUG, BERTH_INFO, BERTH_WARN, BERTH_ERROR } berth_level;

BERTH_PRINTF(2) void berth_log(berth_level level, const char *format, ...);
// The time of this attempt, in Unix milliseconds. Reads "time".
int64_t berth_now(void);
// Drawn from the scheduler's seed. Reads "random".
uint64_t berth_random(void);
// Whether the version of Kubernetes that Berth decides as has a feature, such as "DRADeviceTaints".
// It needs no declaration. The answer changes when the cluster is upgraded, so ask for each pod.
bool berth_feature(const char *name);

// A string that Berth owns.
BERTH_PRINTF(1) const char *berth_format(const char *format, ...);
// Whether the two are equal, or both absent.
bool berth_equal(const char *a, const char *b);
// The lowest becomes 0 and the highest 100. Equal scores all become 0.
void berth_stretch(double *scores, size_t count);

#endif
