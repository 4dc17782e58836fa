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

const char *berth_host_all_texts(const char *column, size_t *length) {
  plugin_string_t texts;
  berth_plugin_nodes_all_texts(LENT(column), &texts);
  *length = texts.len;
  return adopt(texts.ptr, texts.len, 1);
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

int64_t berth_requested(const char *selection, const char *resource) {
  plugin_list_s64_t list;
  berth_plugin_pods_requested(LENT(selection), &(plugin_list_string_t){LENT(resource), 1}, &list);
  return *(int64_t *)adopt(list.ptr, list.len, sizeof *list.ptr);
}

const berth_other_pod *berth_nominated_pods(size_t *count) {
  berth_plugin_pods_list_pod_id_t list;
  berth_plugin_pods_nominated(&list);
  *count = list.len;
  return adopt(list.ptr, list.len, sizeof *list.ptr);
}

const char *berth_other_pod_field(berth_other_pod pod, const char *path) {
  plugin_string_t text;
  return berth_plugin_pods_field(pod.id, LENT(path), &text) ? adopt(text.ptr, text.len, 1) : NULL;
}

const berth_placed_term *berth_terms_selecting_pod(size_t *count) {
  berth_plugin_pods_list_affinity_term_t list;
  berth_plugin_pods_terms_selecting_pod(&list);
  berth_placed_term *terms = berth_allocate(*count = list.len, sizeof *terms);
  const berth_plugin_pods_affinity_term_t *it = adopt(list.ptr, list.len, sizeof *list.ptr);
  for (size_t i = 0; i < *count; i++, it++) {
    const char *key = adopt(it->topology_key.ptr, it->topology_key.len, 1);
    const uint32_t *nodes = adopt(it->nodes.ptr, it->nodes.len, sizeof *nodes);
    terms[i] = (berth_placed_term){it->anti, it->required, it->weight, key, nodes, it->nodes.len};
  }
  return terms;
}

const char *berth_object(berth_ref object) {
  plugin_string_t text;
  const char *in_namespace = object.in_namespace ? object.in_namespace : "";
  bool is_found = berth_plugin_objects_get(LENT(object.kind), LENT(in_namespace), LENT(object.name), &text);
  return is_found ? adopt(text.ptr, text.len, 1) : NULL;
}

const char *berth_select_objects(const char *kind, const char *const *matching, const char *field) {
  plugin_list_tuple2_string_string_t pairs = {0};
  while (matching && matching[2 * pairs.len]) pairs.len++;
  pairs.ptr = berth_allocate(pairs.len, sizeof *pairs.ptr);
  for (size_t i = 0; i < pairs.len; i++) {
    pairs.ptr[i] = (plugin_tuple2_string_string_t){*LENT(matching[2 * i]), *LENT(matching[2 * i + 1])};
  }
  plugin_string_t text;
  berth_plugin_objects_find(LENT(kind), &pairs, LENT(field ? field : ""), &text);
  return adopt(text.ptr, text.len, 1);
}

void berth_host_write(const char *verb, berth_ref object, const char *body) {
  const char *in_namespace = object.in_namespace ? object.in_namespace : "";
  berth_plugin_objects_write(LENT(verb), LENT(object.kind), LENT(in_namespace), LENT(object.name), LENT(body));
}

void berth_host_log(berth_level level, const char *message) { berth_plugin_host_log((uint8_t)level, LENT(message)); }

int64_t berth_now(void) { return berth_plugin_host_now(); }

uint64_t berth_random(void) { return berth_plugin_host_random(); }

bool berth_feature(const char *name) { return berth_plugin_host_feature(LENT(name)); }
