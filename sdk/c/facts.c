// The pod and the nodes. Each fact is fetched once in a call, and for all its nodes at once.

#include <stdlib.h>
#include <string.h>

#include "internal.h"

typedef enum { FIELD, LABEL, ANNOTATION, REQUEST, ALLOCATABLE, REQUESTED, INTEGERS, POD_FIELDS, COUNT } family;
typedef enum { OF_BATCH, OF_CLUSTER, OF_POD, OWNERS } owner;

// With this many nodes and distinct values, one call for all texts is cheaper than one for each.
enum { MANY_NODES = 256, MANY_VALUES = 64 };

static const char *const OPENINGS[] = {
    "", "metadata.labels[", "metadata.annotations[", "requests[", "allocatable[", "requested[", "", "pods:", "",
};

typedef struct fact {
  struct fact *earlier;
  const char *key, *name;
  const int64_t *integers;
  const uint32_t *ids;
  // By id for a column, and just one for the pod.
  const char **texts;
} fact;

static fact *known[OWNERS][COUNT + 1];

void berth_begin_call(void) { memset((void *)known, 0, sizeof known); }

static void fetch_all_texts(fact *it, size_t largest_id) {
  size_t length = 0;
  const char *joined = berth_host_all_texts(it->name, &length);
  for (size_t id = 0, at = 0; id <= largest_id && at < length; id++) {
    if (joined[at]) it->texts[id] = joined + at;
    at += strlen(joined + at) + 1;
  }
}

static fact *fetch(owner of, family kind, const char *key) {
  fact *it = berth_allocate(1, sizeof *it);
  it->key = berth_copy(key, strlen(key));
  it->name = berth_format("%s%s%s", OPENINGS[kind], key, strchr(OPENINGS[kind], '[') ? "]" : "");
  if (of == OF_POD) {
    it->texts = (const char **)berth_allocate(1, sizeof *it->texts);
    it->texts[0] = berth_host_pod_field(it->name);
  } else if (kind == ALLOCATABLE || kind == REQUESTED || kind == INTEGERS) {
    it->integers = berth_host_integers(it->name, of == OF_CLUSTER);
  } else if (kind == COUNT) {
    it->ids = berth_host_count_pods(key, of == OF_CLUSTER);
  } else {
    size_t count = 0, largest = 0;
    it->ids = berth_host_values(it->name, of == OF_CLUSTER, &count);
    for (size_t i = 0; i < count; i++) largest = it->ids[i] > largest ? it->ids[i] : largest;
    it->texts = (const char **)berth_allocate(largest + 1, sizeof *it->texts);
    if (count >= MANY_NODES && largest >= MANY_VALUES) fetch_all_texts(it, largest);
  }
  it->earlier = known[of][kind];
  return known[of][kind] = it;
}

static fact *find(owner of, family kind, const char *key) {
  for (fact *it = known[of][kind]; it; it = it->earlier) {
    if (strcmp(it->key, key) == 0) return it;
  }
  return fetch(of, kind, key);
}

static fact *column(berth_node node, family kind, const char *key) {
  return find(node.of_cluster ? OF_CLUSTER : OF_BATCH, kind, key);
}

static const char *node_text(berth_node node, family kind, const char *key) {
  fact *it = column(node, kind, key);
  uint32_t id = it->ids[node.position];
  if (id && !it->texts[id]) it->texts[id] = berth_host_text(it->name, id);
  return it->texts[id];
}

const char *berth_pod_field(const char *path) { return find(OF_POD, FIELD, path)->texts[0]; }

const char *berth_pod_label(const char *key) { return find(OF_POD, LABEL, key)->texts[0]; }

const char *berth_pod_annotation(const char *key) { return find(OF_POD, ANNOTATION, key)->texts[0]; }

static int64_t pod_amount(family kind, const char *key) {
  const char *amount = find(OF_POD, kind, key)->texts[0];
  return amount ? strtoll(amount, NULL, 10) : 0;
}

int64_t berth_pod_request(const char *resource) { return pod_amount(REQUEST, resource); }

int64_t berth_pod_non_zero_request(const char *resource) {
  return pod_amount(FIELD, berth_format("nonZeroRequests[%s]", resource));
}

int64_t berth_pod_limit(const char *resource) { return pod_amount(FIELD, berth_format("limits[%s]", resource)); }

const char *berth_node_field(berth_node node, const char *path) { return node_text(node, FIELD, path); }

const char *berth_node_label(berth_node node, const char *key) { return node_text(node, LABEL, key); }

const char *berth_node_annotation(berth_node node, const char *key) { return node_text(node, ANNOTATION, key); }

int64_t berth_node_allocatable(berth_node node, const char *resource) {
  return column(node, ALLOCATABLE, resource)->integers[node.position];
}

int64_t berth_node_requested(berth_node node, const char *resource) {
  return column(node, REQUESTED, resource)->integers[node.position];
}

int64_t berth_node_free(berth_node node, const char *resource) {
  return berth_node_allocatable(node, resource) - berth_node_requested(node, resource);
}

int64_t berth_node_integer(berth_node node, const char *name) {
  return column(node, INTEGERS, name)->integers[node.position];
}

int64_t berth_node_non_zero_requested(berth_node node, const char *resource) {
  return berth_node_integer(node, berth_format("nonZeroRequested[%s]", resource));
}

int64_t berth_node_limits(berth_node node, const char *resource) {
  return berth_node_integer(node, berth_format("limits[%s]", resource));
}

int64_t berth_node_last_pod_added(berth_node node) { return berth_node_integer(node, "lastPodAdded"); }

int64_t berth_node_image_bytes(berth_node node, const char *image) {
  return berth_node_integer(node, berth_format("imageBytes[%s]", image));
}

const char *berth_node_pod_rows(berth_node node, const char *fields) {
  const char *rows = node_text(node, POD_FIELDS, fields);
  return rows ? rows : "[]";
}

const char *berth_node_object_rows(berth_node node, const char *index, const char *fields) {
  const char *rows = node_text(node, FIELD, berth_format("objects:%s:%s", index, fields));
  return rows ? rows : "[]";
}

const char *const *berth_node_pod_fields(berth_node node, const char *path) {
  const char *rows = node_text(node, POD_FIELDS, path), *key, *row;
  size_t count = 0;
  for (const char *at = rows; berth_json_next(&at, &key, &row);) count++;
  const char **values = (const char **)berth_allocate(count + 1, sizeof *values);
  for (size_t i = 0; berth_json_next(&rows, &key, &row); i++) values[i] = berth_json_item(row, 0);
  return values;
}

const char *berth_select(const char *in_namespace, const char *key, const char *value) {
  const char *scope =
      in_namespace ? berth_format("\"namespaces\":[%s]", berth_json_quote(in_namespace)) : "\"namespaceSelector\":{}";
  return berth_format("{\"terms\":[{\"labelSelector\":{\"matchLabels\":{%s:%s}},%s}]}", berth_json_quote(key),
                      berth_json_quote(value ? value : ""), scope);
}

const char *berth_select_terms(const char *terms, bool include_terminating) {
  return berth_format("{\"terms\":%s,\"includeTerminating\":%s}", terms, include_terminating ? "true" : "false");
}

uint32_t berth_node_count_pods(berth_node node, const char *selection) {
  return column(node, COUNT, selection)->ids[node.position];
}

berth_node berth_cluster_node(uint32_t position) { return (berth_node){position, true}; }

const berth_node *berth_batch(size_t count) {
  berth_node *nodes = berth_allocate(count, sizeof *nodes);
  for (uint32_t i = 0; i < count; i++) nodes[i].position = i;
  return nodes;
}

void berth_stretch(double *scores, size_t count) {
  double low = count ? scores[0] : 0, high = low;
  for (size_t i = 0; i < count; i++) {
    low = scores[i] < low ? scores[i] : low;
    high = scores[i] > high ? scores[i] : high;
  }
  for (size_t i = 0; i < count; i++) scores[i] = high > low ? (scores[i] - low) / (high - low) * 100 : 0;
}
