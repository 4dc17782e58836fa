// Write Berth scheduler plugins in C: define `berth_this_plugin`.
//
// Berth owns every string that it returns, and NULL stands for absent. What `pre_filter` gets or stores
// is good for the `filter` calls that follow, and likewise for `pre_score` and `score`. Keep nothing
// else: Berth skips calls whose results it has cached. Standard output and error go to the log.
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

typedef enum { BERTH_KIND_PASS, BERTH_KIND_REJECT, BERTH_KIND_SKIP, BERTH_KIND_ONLY, BERTH_KIND_FAIL } berth_kind;

typedef struct {
  berth_kind kind;
  // The pod's message counts the nodes for each reason, as in "3 node(s) were too far away".
  const char *reason;
  // Removing pods from the node cannot help, so preemption need not try.
  bool unresolvable;
  // When to try the pod again even if nothing has changed, in Unix milliseconds, or 0.
  int64_t retry_at;
  const char *const *only;
} berth_verdict;

#define BERTH_PASS ((berth_verdict){.kind = BERTH_KIND_PASS})
// As in BERTH_REJECT("node(s) were too far away", .unresolvable = true).
#define BERTH_REJECT(...) ((berth_verdict){.kind = BERTH_KIND_REJECT, .reason = __VA_ARGS__})
// Makes `pre_filter` pass every node, and `pre_score` leave the pod unscored.
#define BERTH_SKIP ((berth_verdict){.kind = BERTH_KIND_SKIP})
// Makes `pre_filter` go on with only these nodes. The array ends in NULL, and must outlive the call.
#define BERTH_ONLY(names) ((berth_verdict){.kind = BERTH_KIND_ONLY, .only = (names)})
// A failure of the plugin, as opposed to an answer.
#define BERTH_FAIL(message) ((berth_verdict){.kind = BERTH_KIND_FAIL, .reason = (message)})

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

const char *berth_node_field(berth_node node, const char *path);
const char *berth_node_label(berth_node node, const char *key);
const char *berth_node_annotation(berth_node node, const char *key);
int64_t berth_node_allocatable(berth_node node, const char *resource);
int64_t berth_node_requested(berth_node node, const char *resource);
int64_t berth_node_free(berth_node node, const char *resource);
// One field of each of the node's pods that has it, ending in NULL. Reads node:pods.
const char *const *berth_node_pod_fields(berth_node node, const char *path);
// The pods with one label, in one namespace or, with NULL, in any. Make it once for each pod.
const char *berth_select(const char *in_namespace, const char *key, const char *value);
uint32_t berth_node_count_pods(berth_node node, const char *selection);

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

// A string that Berth owns.
BERTH_PRINTF(1) const char *berth_format(const char *format, ...);
// Whether the two are equal, or both absent.
bool berth_equal(const char *a, const char *b);
// The lowest becomes 0 and the highest 100. Equal scores all become 0.
void berth_stretch(double *scores, size_t count);

#endif
