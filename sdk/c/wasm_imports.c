// Berth's answers, through the bindings that wit-bindgen generates.

#include <stdlib.h>
#include <string.h>

#include "bindings/plugin.h"
#include "internal.h"

#define LENT(text) (&(plugin_string_t){(uint8_t *)(text), strlen(text)})
#define SCOPE(of_cluster) ((of_cluster) ? BERTH_PLUGIN_TYPES_SCOPE_CLUSTER : BERTH_PLUGIN_TYPES_SCOPE_BATCH)

// Moves a list into the SDK's memory, with a zero after it.
static void *adopt(void *items, size_t count, size_t size) {
  void *copy = berth_allocate(count + 1, size);
  if (count) {
    memcpy(copy, items, count * size);
    free(items);
  }
  return copy;
}

const char *berth_host_pod_field(const char *path) {
  plugin_string_t text;
  return berth_plugin_pod_field(LENT(path), &text) ? adopt(text.ptr, text.len, 1) : NULL;
}

uint32_t berth_cluster_size(void) { return berth_plugin_nodes_count(); }

const int64_t *berth_host_integers(const char *column, bool of_cluster) {
  plugin_list_s64_t list;
  berth_plugin_nodes_integers(LENT(column), SCOPE(of_cluster), &list);
  return adopt(list.ptr, list.len, sizeof *list.ptr);
}

const uint32_t *berth_host_values(const char *column, bool of_cluster, size_t *count) {
  plugin_list_u32_t list;
  berth_plugin_nodes_values(LENT(column), SCOPE(of_cluster), &list);
  *count = list.len;
  return adopt(list.ptr, list.len, sizeof *list.ptr);
}

const char *berth_host_text(const char *column, uint32_t id) {
  plugin_string_t text;
  berth_plugin_nodes_text(LENT(column), id, &text);
  return adopt(text.ptr, text.len, 1);
}

const uint32_t *berth_host_count_pods(const char *selection, bool of_cluster) {
  plugin_list_u32_t list;
  berth_plugin_pods_count(LENT(selection), SCOPE(of_cluster), &list);
  return adopt(list.ptr, list.len, sizeof *list.ptr);
}

const char *berth_object(berth_ref object) {
  plugin_string_t text;
  const char *in_namespace = object.in_namespace ? object.in_namespace : "";
  bool is_found = berth_plugin_objects_get(LENT(object.kind), LENT(in_namespace), LENT(object.name), &text);
  return is_found ? adopt(text.ptr, text.len, 1) : NULL;
}

const char *berth_find_objects(const char *kind, const char *path, const char *value) {
  plugin_string_t text;
  plugin_tuple2_string_string_t pair = {*LENT(path ? path : ""), *LENT(value ? value : "")};
  berth_plugin_objects_find(LENT(kind), &(plugin_list_tuple2_string_string_t){&pair, path ? 1 : 0}, LENT(""), &text);
  return adopt(text.ptr, text.len, 1);
}

void berth_host_log(berth_level level, const char *message) { berth_plugin_host_log((uint8_t)level, LENT(message)); }

int64_t berth_now(void) { return berth_plugin_host_now(); }

uint64_t berth_random(void) { return berth_plugin_host_random(); }
