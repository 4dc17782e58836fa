// The stand-in on the shared cases, and the SDK's own JSON reader. Both are run with the sanitizers.

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "berth/testing.h"

static const char DOCUMENT[] =
    "{\"a\": [1, \"x\\\"]\", {\"b\": null}], \"k\\u00e9y\": \"\\ud83d\\ude00\\n\", \"\": {}}";

static void read_everything(const char *json) {
  berth_json_member(berth_json_item(berth_json_member(json, "a"), 2), "b");
  berth_json_member(json, "kéy");
  berth_json_item(json, 7);
  berth_test_start(json);
}

static void load_cluster(const char *file) {
  const char *error = berth_test_start("{\"label\": \"pool\", \"seats\": 3}"), *item, *pod;
  assert(!error);
  for (size_t i = 0; (item = berth_json_item(berth_json_member(file, "nodes"), i)); i++) {
    const char *manifest = berth_json_member(item, "manifest");
    const char *name = berth_json_member(berth_json_member(manifest, "metadata"), "name");
    berth_test_node(name, "", manifest);
    for (size_t j = 0; (pod = berth_json_item(berth_json_member(item, "pods"), j)); j++) berth_test_pod_on(name, pod);
    for (size_t j = 0; (pod = berth_json_item(berth_json_member(item, "nominated"), j)); j++) berth_test_nominee(name, pod);
  }
  for (size_t i = 0; (item = berth_json_item(berth_json_member(file, "objects"), i)); i++) {
    const char *name = berth_json_member(berth_json_member(item, "metadata"), "name");
    berth_test_object((berth_ref){"v1/ConfigMap", "default", name}, item);
  }
}

static const char *with_writes(const char *text) {
  for (const char *line = berth_test_writes(); *line; line += strcspn(line, "\n") + 1) {
    text = berth_format("%s%s%.*s", text, *text ? "; " : "", (int)strcspn(line, "\n"), line);
  }
  return text;
}

static const char *answer(const char *point, const char *node) {
  const char *text = NULL;
  if (berth_equal(point, "queue-sort")) {
    berth_key key;
    text = berth_test_queue_sort(&key);
    return berth_equal(text, "pass") ? berth_format("%g", key.numbers[0]) : text;
  } else if (berth_equal(point, "pre-enqueue")) {
    return berth_test_pre_enqueue();
  } else if (berth_equal(point, "filter")) {
    return berth_format("%s; %s; %s", berth_test_filter("n0"), berth_test_filter("n1"), berth_test_filter("n2"));
  } else if (berth_equal(point, "score")) {
    double a = berth_test_score("n0"), b = berth_test_score("n1"), c = berth_test_score("n2");
    return isnan(a) ? "failed" : berth_format("%d; %d; %d", (int)a, (int)b, (int)c);
  } else if (berth_equal(point, "victims")) {
    const berth_candidate *it = NULL;
    berth_test_victims(node, &it);
    return berth_format("%d:%g; %d:%g; %d:%g", (int)it[0].eviction, it[0].cost, (int)it[1].eviction, it[1].cost,
                        (int)it[2].eviction, it[2].cost);
  } else if (berth_equal(point, "post-filter")) {
    berth_test_post_filter((const char *const[]){node, NULL}, &text);
    return with_writes(text);
  }
  (berth_equal(point, "unreserve") ? berth_test_unreserve : berth_test_post_bind)(node);
  return with_writes("");
}

static void answer_the_shared_cases(void) {
  static char file[1 << 16];
  FILE *stream = fopen("../cases.json", "r");
  assert(stream);
  size_t length = fread(file, 1, sizeof file - 1, stream);
  assert(length > 0);
  (void)fclose(stream);
  load_cluster(file);
  berth_test_kubernetes(berth_json_member(file, "kubernetes"));
  const char *it;
  for (size_t i = 0; (it = berth_json_item(berth_json_member(file, "cases"), i)); i++) {
    berth_test_pod("", berth_json_member(it, "pod"));
    const char *got = answer(berth_json_member(it, "point"), berth_json_member(it, "node"));
    if (!berth_equal(strncmp(got, "failed", 6) ? got : "failed", berth_json_member(it, "expected"))) {
      (void)fprintf(stderr, "case %zu gave %s\n", i, got);
      abort();
    }
  }
}

int main(void) {
  answer_the_shared_cases();
  assert(berth_equal(berth_json_item(berth_json_member(DOCUMENT, "a"), 1), "x\"]"));
  assert(berth_equal(berth_json_member(DOCUMENT, "kéy"), "😀\n") && berth_equal(berth_json_member(DOCUMENT, ""), "{}"));
  assert(!berth_json_member(DOCUMENT, "b") && !berth_json_item("[]", 0) && !berth_json_item("[null]", 0));
  assert(berth_equal(berth_json_item(berth_format("[%s]", berth_json_quote("\"\\\n")), 0), "\"\\\n"));
  assert(berth_equal(berth_test_start("{\"seats\": 1.5}"), "seats: expected a whole number, and found 1.5"));

  // Each truncation with each byte changed, in memory of exactly its length.
  for (size_t length = 1; length < sizeof DOCUMENT; length++) {
    for (size_t position = 0; position < length; position++) {
      for (const char *byte = "\"\\{}[],:u "; *byte; byte++) {
        char *json = calloc(length + 1, 1);
        assert(json);
        memcpy(json, DOCUMENT, length);
        json[position] = *byte;
        read_everything(json);
        free(json);
      }
    }
  }
}
