// Keeps what a test has set, and passes each read of the plugin to Berth with all of it.

#define _POSIX_C_SOURCE 200809L

#include "testing.h"

#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "internal.h"

// The Berth that wrote this copy of the SDK.
static const char PROGRAM[] = "{{berth}}";

enum { MAX_NODES = 1024 };

typedef struct entry {
  const struct entry *earlier;
  const char *owner, *path, *value;
} entry;

// Lists of JSON values are kept as text, with commas between them.
static struct {
  const char *name, *pods, *nominated;
} nodes[MAX_NODES];
static uint32_t node_count;
// The fields of the nodes and, with an empty owner, of the pod.
static const entry *fields, *objects, *reserved;
static const char *declared, *point, *batch, *writes;
static int64_t clock_now;
static char kubernetes[32] = "1.34";

// The texts of the call's columns. An id is a position counted from 1.
static const char **texts;
static uint32_t text_count;

// Where a call ends that Berth would end with a failure, and why.
static jmp_buf on_failure;
static const char *failure;

#define CATCH_FAILURE(result) \
  if (setjmp(on_failure)) return (result)
#define FAILED berth_format("failed: %s", failure)

static _Noreturn void fail(const char *cause) {
  failure = cause;
  longjmp(on_failure, 1);
}

static void append(const char **list, const char *json) {
  *list = berth_format("%s%s%s", *list ? *list : "", *list ? "," : "", json);
}

static const char *array(const char *list) { return berth_format("[%s]", list ? list : ""); }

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

static bool is_current(const entry *list, const entry *it) {
  return it->value && get(list, it->owner, it->path) == it->value;
}

// The object's namespace and name, as members of a JSON object.
static const char *key_of(berth_ref object) {
  const char *in_namespace = berth_json_quote(object.in_namespace ? object.in_namespace : "");
  return berth_format("\"metadata.namespace\":%s,\"metadata.name\":%s", in_namespace, berth_json_quote(object.name));
}

static uint32_t position_of(const char *node) {
  for (uint32_t i = 0; i < node_count; i++) {
    if (berth_equal(nodes[i].name, node)) return i;
  }
  if (node_count == MAX_NODES) abort();
  nodes[node_count].name = berth_format("%s", node);
  put(&fields, node, "metadata.name", node);
  return node_count++;
}

const char *berth_test_start(const char *config_json) {
  fields = objects = reserved = NULL;
  declared = NULL;
  memset(nodes, 0, node_count * sizeof *nodes);
  node_count = 0;
  return berth_configure(config_json);
}

void berth_test_node(const char *node, const char *path, const char *value) {
  const char *name = nodes[position_of(node)].name;
  put(&fields, name, path, value);
}

void berth_test_pod(const char *path, const char *value) { put(&fields, "", path, value); }

static const char *whole(const char *manifest) { return berth_format("{\"\":%s}", berth_json_quote(manifest)); }

void berth_test_pod_on(const char *node, const char *manifest) { append(&nodes[position_of(node)].pods, whole(manifest)); }

void berth_test_nominee(const char *node, const char *manifest) {
  append(&nodes[position_of(node)].nominated, whole(manifest));
}

void berth_test_object(berth_ref object, const char *json) { put(&objects, object.kind, key_of(object), json); }

void berth_test_time(int64_t now) { clock_now = now; }

void berth_test_kubernetes(const char *version) { (void)snprintf(kubernetes, sizeof kubernetes, "%s", version); }

static void print_fields(FILE *out, const char *owner) {
  const char *separator = "";
  (void)fputc('{', out);
  for (const entry *it = fields; it; it = it->earlier) {
    if (!berth_equal(it->owner, owner) || !is_current(fields, it)) continue;
    (void)fprintf(out, "%s%s:%s", separator, berth_json_quote(it->path), berth_json_quote(it->value));
    separator = ",";
  }
  (void)fputc('}', out);
}

static void print_scene(FILE *out) {
  const char *listed = NULL;
  for (const entry *it = objects; it; it = it->earlier) {
    if (!is_current(objects, it)) continue;
    append(&listed, berth_format("[%s,{\"\":%s,%s}]", berth_json_quote(it->owner), berth_json_quote(it->value), it->path));
  }
  (void)fprintf(out, "{\"point\":\"%s\",\"declared\":%s,\"batch\":%s,\"objects\":%s,\"pod\":", point, array(declared),
                array(batch), array(listed));
  print_fields(out, "");
  (void)fprintf(out, ",\"kubernetes\":%s,\"nodes\":[", berth_json_quote(kubernetes));
  for (uint32_t i = 0; i < node_count; i++) {
    (void)fprintf(out, "%s{\"pods\":%s,\"nominated\":%s,\"fields\":", i ? "," : "", array(nodes[i].pods),
                  array(nodes[i].nominated));
    print_fields(out, nodes[i].name);
    (void)fputc('}', out);
  }
  (void)fputs("]}", out);
}

// Returns the answer as JSON. The arguments are JSON too, with commas between them.
static const char *ask(const char *question, const char *arguments) {
  FILE *request = tmpfile(), *reply = tmpfile();
  if (!request || !reply) abort();
  (void)fputc('[', request);
  print_scene(request);
  (void)fprintf(request, ",{\"%s\":[%s]}]", question, arguments);
  if (fseek(request, 0, SEEK_SET) != 0) abort();
  pid_t child = fork();
  if (child == 0) {
    dup2(fileno(request), STDIN_FILENO);
    dup2(fileno(reply), STDOUT_FILENO);
    dup2(fileno(reply), STDERR_FILENO);
    execl(PROGRAM, PROGRAM, "plugin", "answer", (char *)NULL);
    dprintf(STDERR_FILENO, "cannot run %s; run `berth plugin sdk .`", PROGRAM);
    _exit(1);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0 || fseek(reply, 0, SEEK_END) != 0) abort();
  size_t length = (size_t)ftell(reply);
  char *text = berth_allocate(length + 1, 1);
  if (fseek(reply, 0, SEEK_SET) != 0 || fread(text, 1, length, reply) != length) abort();
  (void)fclose(request);
  (void)fclose(reply);
  text[strcspn(text, "\n")] = 0;
  if (status != 0) fail(text);
  return text;
}

static size_t length_of(const char *json) {
  const char *key, *item;
  size_t count = 0;
  while (berth_json_next(&json, &key, &item)) count++;
  return count;
}

static uint32_t *numbers_of(const char *json, size_t *count) {
  const char *key, *item;
  uint32_t *numbers = berth_allocate(*count = length_of(json), sizeof *numbers);
  for (size_t i = 0; berth_json_next(&json, &key, &item); i++) numbers[i] = (uint32_t)strtoul(item, NULL, 10);
  return numbers;
}

static void begin(const char *name, uint32_t first, uint32_t count) {
  point = name;
  batch = NULL;
  for (uint32_t i = 0; i < count; i++) append(&batch, berth_format("%u", (unsigned)(first + i)));
  writes = "";
  text_count = 0;
  berth_begin_call();
}

static const char *described(berth_verdict verdict) {
  if (verdict.kind == BERTH_KIND_FAIL) fail(verdict.reason);
  return verdict.kind == BERTH_KIND_REJECT ? verdict.reason : "pass";
}

// Berth runs it before each point that may rely on it, too.
static berth_verdict pre_filter(void) {
  begin("pre-filter", 0, 0);
  berth_verdict verdict = berth_this_plugin.pre_filter ? berth_this_plugin.pre_filter() : BERTH_PASS;
  if (verdict.kind == BERTH_KIND_FAIL) fail(verdict.reason);
  return verdict;
}

const char *berth_test_queue_sort(berth_key *key) {
  CATCH_FAILURE(FAILED);
  begin("queue-sort", 0, 0);
  *key = (berth_key){{0}};
  return described(berth_this_plugin.queue_sort(key));
}

const char *berth_test_pre_enqueue(void) {
  CATCH_FAILURE(FAILED);
  begin("pre-enqueue", 0, 0);
  return described(berth_this_plugin.pre_enqueue());
}

const char *berth_test_filter(const char *node) {
  CATCH_FAILURE(FAILED);
  uint32_t position = position_of(node);
  berth_verdict prepared = pre_filter();
  if (prepared.kind == BERTH_KIND_ONLY) {
    while (*prepared.only && !berth_equal(*prepared.only, node)) prepared.only++;
    prepared = *prepared.only ? BERTH_PASS : BERTH_REJECT("not named");
  }
  begin("filter", position, 1);
  bool goes_on = prepared.kind == BERTH_KIND_PASS && berth_this_plugin.filter;
  return described(goes_on ? berth_this_plugin.filter((berth_node){0, false}) : prepared);
}

double berth_test_score(const char *node) {
  CATCH_FAILURE(NAN);
  uint32_t position = position_of(node);
  pre_filter();
  begin("score", 0, node_count);
  if (berth_this_plugin.pre_score && berth_this_plugin.pre_score().kind != BERTH_KIND_PASS) return NAN;
  double *scores = berth_allocate(node_count, sizeof *scores);
  for (uint32_t i = 0; i < node_count; i++) scores[i] = berth_this_plugin.score((berth_node){i, false});
  if (berth_take_score_failure()) return NAN;
  if (berth_this_plugin.normalize) berth_this_plugin.normalize(scores, node_count);
  for (uint32_t i = 0; i < node_count; i++) {
    if (!(scores[i] >= 0 && scores[i] <= 100)) return NAN;
  }
  return scores[position];
}

const char *berth_test_victims(const char *node, const berth_candidate **answers) {
  CATCH_FAILURE(FAILED);
  pre_filter();
  begin("victims", position_of(node), 1);
  size_t count = 0;
  const uint32_t *positions = numbers_of(ask("victims", ""), &count);
  berth_candidate *given = berth_allocate(count, sizeof *given), *as_added = berth_allocate(count, sizeof *as_added);
  for (uint32_t i = 0; i < count; i++) given[i].pod.id = i;
  const char *outcome = described(berth_this_plugin.victims((berth_node){0, false}, given, count));
  for (size_t i = 0; i < count; i++) as_added[positions[i]] = given[i];
  *answers = as_added;
  return outcome;
}

const char *berth_test_post_filter(const char *const *rejected, const char **message) {
  CATCH_FAILURE(FAILED);
  pre_filter();
  begin("post-filter", 0, 0);
  size_t count = 0;
  for (uint32_t i = 0; i < node_count; i++) {
    const char *const *name = rejected;
    while (*name && !berth_equal(*name, nodes[i].name)) name++;
    if (*name) append(&batch, berth_format("%u", (unsigned)i));
    count += *name != NULL;
  }
  *message = NULL;
  return described(berth_this_plugin.post_filter(berth_batch(count), count, message));
}

const char *berth_test_reserve(const char *node) {
  CATCH_FAILURE(FAILED);
  reserved = NULL;
  uint32_t position = position_of(node);
  pre_filter();
  begin("reserve", position, 1);
  return described(berth_this_plugin.reserve((berth_node){0, false}));
}

const char *berth_test_unreserve(const char *node) {
  CATCH_FAILURE(FAILED);
  begin("unreserve", 0, 0);
  berth_this_plugin.unreserve(node);
  return "pass";
}

const char *berth_test_post_bind(const char *node) {
  CATCH_FAILURE(FAILED);
  begin("post-bind", 0, 0);
  return described(berth_this_plugin.post_bind(node));
}

const char *berth_test_annotation(const char *key) { return get(reserved, "", key); }

const char *berth_test_patch(berth_ref object) { return get(reserved, object.kind, key_of(object)); }

const char *berth_test_writes(void) { return writes; }

void berth_annotate(const char *key, const char *value) { put(&reserved, "", key, value); }

void berth_write(berth_ref object, const char *patch) { put(&reserved, object.kind, key_of(object), patch); }

void berth_wait(berth_ref object, berth_expectation until, berth_expectation as_long_as, uint32_t timeout_ms) {
  (void)object, (void)until, (void)as_long_as, (void)timeout_ms;
}

void berth_host_declare(const char *declaration) { append(&declared, berth_json_quote(declaration)); }

const char *berth_host_pod_field(const char *path) { return berth_json_text(ask("pod-field", berth_json_quote(path))); }

uint32_t berth_cluster_size(void) { return (uint32_t)strtoul(ask("node-count", ""), NULL, 10); }

static const char *ask_of_nodes(const char *question, const char *subject, bool of_cluster) {
  return ask(question, berth_format("%s,%s", berth_json_quote(subject), of_cluster ? "true" : "false"));
}

const uint32_t *berth_host_values(const char *column, bool of_cluster, size_t *count) {
  const char *json = ask_of_nodes("texts", column, of_cluster), *key, *item;
  uint32_t *ids = berth_allocate(*count = length_of(json), sizeof *ids);
  const char **more = (const char **)berth_allocate(text_count + *count, sizeof *more);
  for (uint32_t i = 0; i < text_count; i++) more[i] = texts[i];
  texts = more;
  for (size_t i = 0; berth_json_next(&json, &key, &item); i++) {
    texts[text_count] = berth_json_text(item);
    if (texts[text_count]) ids[i] = ++text_count;
  }
  return ids;
}

const char *berth_host_all_texts(const char *column, size_t *length) {
  (void)column;
  *length = 0;
  return "";
}

const char *berth_host_text(const char *column, uint32_t id) {
  (void)column;
  return texts[id - 1];
}

const int64_t *berth_host_integers(const char *column, bool of_cluster) {
  const char *json = ask_of_nodes("integers", column, of_cluster), *key, *item;
  int64_t *amounts = berth_allocate(length_of(json), sizeof *amounts);
  for (size_t i = 0; berth_json_next(&json, &key, &item); i++) amounts[i] = strtoll(item, NULL, 10);
  return amounts;
}

const uint32_t *berth_host_count_pods(const char *selection, bool of_cluster) {
  size_t count = 0;
  return numbers_of(ask_of_nodes("count-pods", selection, of_cluster), &count);
}

int64_t berth_requested(const char *selection, const char *resource) {
  const char *sums = ask("requested", berth_format("%s,[%s]", berth_json_quote(selection), berth_json_quote(resource)));
  return strtoll(berth_json_item(sums, 0), NULL, 10);
}

const berth_other_pod *berth_nominated_pods(size_t *count) {
  const uint32_t *ids = numbers_of(ask("nominated", ""), count);
  berth_other_pod *pods = berth_allocate(*count, sizeof *pods);
  for (size_t i = 0; i < *count; i++) pods[i].id = ids[i];
  return pods;
}

const char *berth_other_pod_field(berth_other_pod pod, const char *path) {
  return berth_json_text(ask("other-pod-field", berth_format("%u,%s", (unsigned)pod.id, berth_json_quote(path))));
}

const berth_placed_term *berth_terms_selecting_pod(size_t *count) {
  const char *json = ask("terms", ""), *key, *item;
  berth_placed_term *terms = berth_allocate(*count = length_of(json), sizeof *terms);
  for (berth_placed_term *it = terms; berth_json_next(&json, &key, &item); it++) {
    it->anti = berth_equal(berth_json_member(item, "anti"), "true");
    it->required = berth_equal(berth_json_member(item, "required"), "true");
    it->weight = (int32_t)strtol(berth_json_member(item, "weight"), NULL, 10);
    it->topology_key = berth_json_member(item, "topologyKey");
    it->nodes = numbers_of(berth_json_member(item, "nodes"), &it->node_count);
  }
  return terms;
}

static const char *arguments_of(berth_ref object) {
  const char *in_namespace = berth_json_quote(object.in_namespace ? object.in_namespace : "");
  return berth_format("%s,%s,%s", berth_json_quote(object.kind), in_namespace, berth_json_quote(object.name));
}

const char *berth_object(berth_ref object) { return berth_json_text(ask("object", arguments_of(object))); }

const char *berth_select_objects(const char *kind, const char *const *matching, const char *field) {
  const char *pairs = NULL;
  for (; matching && *matching; matching += 2) {
    append(&pairs, berth_format("[%s,%s]", berth_json_quote(matching[0]), berth_json_quote(matching[1])));
  }
  const char *arguments = berth_format("%s,%s,%s", berth_json_quote(kind), array(pairs), berth_json_quote(field ? field : ""));
  return berth_json_text(ask("find-objects", arguments));
}

void berth_host_write(const char *verb, berth_ref object, const char *body) {
  ask("write", berth_format("\"%s\",%s,%s", verb, arguments_of(object), berth_json_quote(body)));
  const char *in_namespace = object.in_namespace ? object.in_namespace : "";
  writes = berth_format("%s%s %s %s/%s%s%s\n", writes, verb, object.kind, in_namespace, object.name, *body ? " " : "", body);
}

void berth_host_log(berth_level level, const char *message) { (void)fprintf(stderr, "%d: %s\n", (int)level, message); }

int64_t berth_now(void) {
  ask("now", "");
  return clock_now;
}

uint64_t berth_random(void) {
  static uint64_t draws;
  ask("random", "");
  return ++draws * 0x9e3779b97f4a7c15U;
}

bool berth_feature(const char *name) { return berth_equal(ask("feature", berth_json_quote(name)), "true"); }
