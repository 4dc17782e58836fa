// Stands in for Berth, with one table of everything that a test has set.

#include "testing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

enum { MAX_NODES = 1024 };

typedef struct entry {
  const struct entry *earlier;
  const char *owner, *path, *value;
} entry;

static const entry *table, *reserved;
static const char *nodes[MAX_NODES];
static uint32_t node_count, batch_start, batch_size;
static int64_t clock_now;

static void put(const entry **list, const char *owner, const char *path, const char *value) {
  entry *it = berth_allocate(1, sizeof *it);
  *it = (entry){*list, berth_format("%s", owner), berth_format("%s", path), value ? berth_format("%s", value) : NULL};
  *list = it;
}

static const char *get(const entry *list, const char *owner, const char *path) {
  for (; list; list = list->earlier) {
    if (berth_equal(list->owner, owner) && berth_equal(list->path, path)) return list->value;
  }
  return NULL;
}

static const char *key_of(berth_ref object) {
  return berth_format("%s/%s", object.in_namespace ? object.in_namespace : "", object.name);
}

static uint32_t position_of(const char *node) {
  for (uint32_t i = 0; i < node_count; i++) {
    if (berth_equal(nodes[i], node)) return i;
  }
  if (node_count == MAX_NODES) abort();
  nodes[node_count] = berth_format("%s", node);
  put(&table, node, "metadata.name", node);
  return node_count++;
}

const char *berth_test_start(const char *config_json) {
  table = reserved = NULL;
  node_count = 0;
  return berth_configure(config_json);
}

void berth_test_node(const char *node, const char *path, const char *value) {
  put(&table, nodes[position_of(node)], path, value);
}

void berth_test_pod(const char *path, const char *value) { put(&table, "", path, value); }

void berth_test_object(berth_ref object, const char *json) { put(&table, object.kind, key_of(object), json); }

void berth_test_time(int64_t now) { clock_now = now; }

static void begin(uint32_t start, uint32_t size) {
  batch_start = start;
  batch_size = size;
  berth_begin_call();
}

static const char *described(berth_verdict verdict) {
  if (verdict.kind == BERTH_KIND_FAIL) return berth_format("failed: %s", verdict.reason);
  return verdict.kind == BERTH_KIND_REJECT ? verdict.reason : "pass";
}

const char *berth_test_filter(const char *node) {
  begin(position_of(node), 1);
  berth_verdict prepared = berth_this_plugin.pre_filter ? berth_this_plugin.pre_filter() : BERTH_PASS;
  if (prepared.kind == BERTH_KIND_ONLY) {
    while (*prepared.only && !berth_equal(*prepared.only, node)) prepared.only++;
    prepared = *prepared.only ? BERTH_PASS : BERTH_REJECT("not named");
  }
  bool goes_on = prepared.kind == BERTH_KIND_PASS && berth_this_plugin.filter;
  return described(goes_on ? berth_this_plugin.filter((berth_node){0, false}) : prepared);
}

double berth_test_score(const char *node) {
  uint32_t position = position_of(node);
  begin(0, node_count);
  if (berth_this_plugin.pre_score && berth_this_plugin.pre_score().kind != BERTH_KIND_PASS) return NAN;
  double *scores = berth_allocate(node_count, sizeof *scores);
  for (uint32_t i = 0; i < node_count; i++) scores[i] = berth_this_plugin.score((berth_node){i, false});
  if (berth_this_plugin.normalize) berth_this_plugin.normalize(scores, node_count);
  return scores[position];
}

const char *berth_test_reserve(const char *node) {
  reserved = NULL;
  begin(position_of(node), 1);
  return described(berth_this_plugin.reserve((berth_node){0, false}));
}

const char *berth_test_annotation(const char *key) { return get(reserved, "", key); }

const char *berth_test_patch(berth_ref object) { return get(reserved, object.kind, key_of(object)); }

void berth_annotate(const char *key, const char *value) { put(&reserved, "", key, value); }

void berth_write(berth_ref object, const char *patch) { put(&reserved, object.kind, key_of(object), patch); }

void berth_wait(berth_ref object, berth_expectation until, berth_expectation as_long_as, uint32_t timeout_ms) {
  (void)object, (void)until, (void)as_long_as, (void)timeout_ms;
}

void berth_host_declare(const char *declaration) { (void)declaration; }

const char *berth_host_pod_field(const char *path) { return get(table, "", path); }

uint32_t berth_cluster_size(void) { return node_count; }

const uint32_t *berth_host_values(const char *column, bool of_cluster, size_t *count) {
  *count = of_cluster ? node_count : batch_size;
  uint32_t *ids = berth_allocate(*count, sizeof *ids), start = of_cluster ? 0 : batch_start;
  for (uint32_t i = 0; i < *count; i++) ids[i] = get(table, nodes[start + i], column) ? start + i + 1 : 0;
  return ids;
}

const char *berth_host_text(const char *column, uint32_t id) { return get(table, nodes[id - 1], column); }

const int64_t *berth_host_integers(const char *column, bool of_cluster) {
  size_t count = 0;
  const uint32_t *ids = berth_host_values(column, of_cluster, &count);
  int64_t *amounts = berth_allocate(count, sizeof *amounts);
  for (size_t i = 0; i < count; i++) amounts[i] = ids[i] ? strtoll(berth_host_text(column, ids[i]), NULL, 10) : 0;
  return amounts;
}

const uint32_t *berth_host_count_pods(const char *selection, bool of_cluster) {
  const int64_t *amounts = berth_host_integers(selection, of_cluster);
  uint32_t count = of_cluster ? node_count : batch_size, *counts = berth_allocate(count, sizeof *counts);
  for (uint32_t i = 0; i < count; i++) counts[i] = (uint32_t)amounts[i];
  return counts;
}

const char *berth_object(berth_ref object) { return get(table, object.kind, key_of(object)); }

static const char *descend(const char *json, const char *path) {
  while (*path) {
    bool is_bracketed = *path == '[';
    path += is_bracketed || *path == '.';
    size_t length = strcspn(path, is_bracketed ? "]" : ".[");
    json = berth_json_member(json, berth_copy(path, length));
    path += length + (is_bracketed && path[length]);
  }
  return json;
}

const char *berth_find_objects(const char *kind, const char *path, const char *value) {
  const char *items = "";
  for (const entry *it = table; it; it = it->earlier) {
    bool is_current = berth_equal(it->owner, kind) && it->value && get(table, kind, it->path) == it->value;
    if (is_current && (!path || berth_equal(descend(it->value, path), value))) {
      items = berth_format("%s%s%s", it->value, *items ? "," : "", items);
    }
  }
  return berth_format("[%s]", items);
}

void berth_host_log(berth_level level, const char *message) { (void)fprintf(stderr, "%d: %s\n", (int)level, message); }

int64_t berth_now(void) { return clock_now; }

uint64_t berth_random(void) {
  static uint64_t draws;
  return ++draws * 0x9e3779b97f4a7c15U;
}
