// Connects `berth_this_plugin` to the module's exports. The bindings free each reply once Berth has read it.

#include <stdlib.h>
#include <string.h>

#include "bindings/plugin.h"
#include "internal.h"

#define PLUGIN berth_this_plugin
#define APPEND(list, ...) \
  ((list).ptr = grown((list).ptr, (list).len, sizeof *(list).ptr), (list).ptr[(list).len++] = __VA_ARGS__)

typedef berth_plugin_types_rejection_t rejection;
typedef exports_berth_plugin_reserve_expectation_t expectation;

static plugin_list_string_t declarations;
static exports_berth_plugin_reserve_reservation_t reservation;

// Berth works out a module's types from its exports, so the object that describes them is left out.
void __component_type_object_force_link_plugin(void) {}

static void *grown(void *items, size_t count, size_t size) {
  bool is_full = (count & (count - 1)) == 0;
  void *moved = is_full ? realloc(items, (count ? 2 * count : 1) * size) : items;
  if (!moved) abort();
  return moved;
}

static void *list_of(size_t count, size_t size) {
  void *items = count ? calloc(count, size) : NULL;
  if (count && !items) abort();
  return items;
}

static plugin_string_t owned(const char *text) {
  plugin_string_t copy;
  plugin_string_dup(&copy, text ? text : "");
  return copy;
}

static const char *taken(plugin_string_t *text) {
  const char *copy = berth_copy((const char *)text->ptr, text->len);
  plugin_string_free(text);
  return copy;
}

static void begin_evaluation(void) {
  berth_release();
  berth_begin_call();
}

static bool fail(berth_verdict verdict, plugin_string_t *error) {
  *error = owned(verdict.kind == BERTH_KIND_FAIL ? verdict.reason : "it returned a verdict that has no meaning here");
  return false;
}

static rejection lowered(berth_verdict verdict) {
  rejection it = {.preemption_may_help = !verdict.unresolvable, .retry_at = {verdict.retry_at != 0, verdict.retry_at}};
  APPEND(it.reasons, owned(verdict.reason));
  return it;
}

void exports_berth_plugin_implemented_implemented(plugin_list_string_t *names) {
  // The preparations are where memory is released, so they run even if the plugin has none.
  const char *all[] = {
      "configure",
      PLUGIN.pre_filter || PLUGIN.filter ? "pre-filter" : NULL,
      PLUGIN.filter ? "filter" : NULL,
      PLUGIN.score ? "pre-score" : NULL,
      PLUGIN.score ? "score" : NULL,
      PLUGIN.normalize ? "normalize" : NULL,
      PLUGIN.reserve ? "reserve" : NULL,
      PLUGIN.unreserve ? "unreserve" : NULL,
      PLUGIN.queue_sort ? "queue-sort" : NULL,
      PLUGIN.pre_enqueue ? "pre-enqueue" : NULL,
      PLUGIN.victims ? "victims" : NULL,
      PLUGIN.post_filter ? "post-filter" : NULL,
      PLUGIN.post_bind ? "post-bind" : NULL,
  };
  *names = (plugin_list_string_t){0};
  for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
    if (all[i]) APPEND(*names, owned(all[i]));
  }
}

void berth_host_declare(const char *declaration) { APPEND(declarations, owned(declaration)); }

bool exports_berth_plugin_configure_configure(plugin_string_t *config, plugin_list_string_t *reads,
                                              plugin_string_t *error) {
  const char *complaint = berth_configure(taken(config));
  *reads = declarations;
  declarations = (plugin_list_string_t){0};
  return !complaint || fail(BERTH_FAIL(complaint), error);
}

bool exports_berth_plugin_pre_filter_pre_filter(exports_berth_plugin_pre_filter_outcome_t *outcome,
                                                plugin_string_t *error) {
  berth_let_go();
  begin_evaluation();
  berth_verdict verdict = PLUGIN.pre_filter ? PLUGIN.pre_filter() : BERTH_PASS;
  // `score` and `reserve` may use what it got.
  berth_hold();
  *outcome = (exports_berth_plugin_pre_filter_outcome_t){.tag = EXPORTS_BERTH_PLUGIN_PRE_FILTER_OUTCOME_PROCEED};
  if (verdict.kind == BERTH_KIND_SKIP) {
    outcome->tag = EXPORTS_BERTH_PLUGIN_PRE_FILTER_OUTCOME_SKIP;
  } else if (verdict.kind == BERTH_KIND_ONLY) {
    outcome->tag = EXPORTS_BERTH_PLUGIN_PRE_FILTER_OUTCOME_ONLY;
    for (const char *const *name = verdict.only; name && *name; name++) APPEND(outcome->val.only, owned(*name));
  } else if (verdict.kind == BERTH_KIND_REJECT) {
    outcome->tag = EXPORTS_BERTH_PLUGIN_PRE_FILTER_OUTCOME_REJECT;
    outcome->val.reject = lowered(verdict);
  }
  return verdict.kind != BERTH_KIND_FAIL || fail(verdict, error);
}

// Berth adds up equal reasons anyway, so only the latest few are searched.
static uint32_t code_of(berth_verdict verdict, exports_berth_plugin_filter_list_rejection_t *known) {
  size_t length = verdict.reason ? strlen(verdict.reason) : 0;
  for (size_t code = known->len; code > 0 && code + 8 > known->len; code--) {
    const rejection *it = &known->ptr[code - 1];
    const plugin_string_t *reason = it->reasons.ptr;
    bool is_alike = it->preemption_may_help != verdict.unresolvable && it->retry_at.val == verdict.retry_at;
    if (is_alike && reason->len == length && (!length || memcmp(reason->ptr, verdict.reason, length) == 0))
      return (uint32_t)code;
  }
  APPEND(*known, lowered(verdict));
  return (uint32_t)known->len;
}

bool exports_berth_plugin_filter_filter(exports_berth_plugin_filter_list_node_id_t *nodes,
                                        exports_berth_plugin_filter_verdicts_t *verdicts, plugin_string_t *error) {
  size_t count = nodes->len;
  exports_berth_plugin_filter_list_node_id_free(nodes);
  berth_begin_call();
  *verdicts = (exports_berth_plugin_filter_verdicts_t){.codes = {list_of(count, sizeof(uint32_t)), count}};
  for (uint32_t i = 0; i < count; i++) {
    berth_verdict verdict = PLUGIN.filter((berth_node){i, false});
    if (verdict.kind == BERTH_KIND_REJECT) {
      verdicts->codes.ptr[i] = code_of(verdict, &verdicts->rejections);
    } else if (verdict.kind != BERTH_KIND_PASS) {
      exports_berth_plugin_filter_verdicts_free(verdicts);
      return fail(verdict, error);
    }
  }
  return true;
}

bool exports_berth_plugin_pre_score_pre_score(bool *is_scored, plugin_string_t *error) {
  begin_evaluation();
  berth_verdict verdict = PLUGIN.pre_score ? PLUGIN.pre_score() : BERTH_PASS;
  *is_scored = verdict.kind == BERTH_KIND_PASS;
  return *is_scored || verdict.kind == BERTH_KIND_SKIP || fail(verdict, error);
}

bool exports_berth_plugin_score_score(exports_berth_plugin_score_list_node_id_t *nodes, plugin_list_f64_t *scores,
                                      plugin_string_t *error) {
  *scores = (plugin_list_f64_t){list_of(nodes->len, sizeof(double)), nodes->len};
  exports_berth_plugin_score_list_node_id_free(nodes);
  berth_begin_call();
  for (uint32_t i = 0; i < scores->len; i++) {
    scores->ptr[i] = PLUGIN.score((berth_node){i, false});
    const char *failure = berth_take_score_failure();
    if (failure) {
      plugin_list_f64_free(scores);
      return fail(BERTH_FAIL(failure), error);
    }
  }
  return true;
}

bool exports_berth_plugin_normalize_normalize(plugin_list_f64_t *scores, plugin_list_f64_t *normalized,
                                              plugin_string_t *error) {
  (void)error;
  begin_evaluation();
  PLUGIN.normalize(scores->ptr, scores->len);
  *normalized = *scores;
  return true;
}

static exports_berth_plugin_reserve_object_ref_t referred(berth_ref object) {
  return (exports_berth_plugin_reserve_object_ref_t){owned(object.kind), owned(object.in_namespace),
                                                     owned(object.name)};
}

static exports_berth_plugin_reserve_list_expectation_t expected(berth_expectation it) {
  exports_berth_plugin_reserve_list_expectation_t list = {0};
  if (it.field) APPEND(list, (expectation){owned(it.field), {it.value != NULL, owned(it.value)}});
  return list;
}

void berth_annotate(const char *key, const char *value) {
  APPEND(reservation.annotations, (plugin_tuple2_string_string_t){owned(key), owned(value)});
}

void berth_write(berth_ref object, const char *patch) {
  APPEND(reservation.writes, (exports_berth_plugin_reserve_write_t){referred(object), owned(patch)});
}

void berth_wait(berth_ref object, berth_expectation until, berth_expectation as_long_as, uint32_t timeout_ms) {
  APPEND(reservation.waits,
         (exports_berth_plugin_reserve_wait_t){referred(object), expected(until), expected(as_long_as), timeout_ms});
}

bool exports_berth_plugin_reserve_reserve(uint32_t node, exports_berth_plugin_reserve_outcome_t *outcome,
                                          plugin_string_t *error) {
  (void)node;
  begin_evaluation();
  berth_verdict verdict = PLUGIN.reserve((berth_node){0, false});
  *outcome =
      (exports_berth_plugin_reserve_outcome_t){EXPORTS_BERTH_PLUGIN_RESERVE_OUTCOME_ACCEPT, {.accept = reservation}};
  reservation = (exports_berth_plugin_reserve_reservation_t){0};
  if (verdict.kind == BERTH_KIND_PASS) return true;
  exports_berth_plugin_reserve_reservation_free(&outcome->val.accept);
  if (verdict.kind != BERTH_KIND_REJECT) return fail(verdict, error);
  *outcome = (exports_berth_plugin_reserve_outcome_t){EXPORTS_BERTH_PLUGIN_RESERVE_OUTCOME_REJECT,
                                                      {.reject = lowered(verdict)}};
  return true;
}

bool exports_berth_plugin_unreserve_unreserve(plugin_string_t *node, plugin_string_t *error) {
  (void)error;
  begin_evaluation();
  PLUGIN.unreserve(taken(node));
  return true;
}

bool exports_berth_plugin_queue_sort_queue_sort(plugin_list_f64_t *numbers, plugin_string_t *error) {
  begin_evaluation();
  berth_key key = {{0}};
  berth_verdict verdict = PLUGIN.queue_sort(&key);
  if (verdict.kind != BERTH_KIND_PASS) return fail(verdict, error);
  *numbers = (plugin_list_f64_t){memcpy(list_of(1, sizeof key), &key, sizeof key), sizeof key / sizeof(double)};
  return true;
}

bool exports_berth_plugin_pre_enqueue_pre_enqueue(exports_berth_plugin_pre_enqueue_option_rejection_t *hold,
                                                  plugin_string_t *error) {
  begin_evaluation();
  berth_verdict verdict = PLUGIN.pre_enqueue();
  hold->is_some = verdict.kind == BERTH_KIND_REJECT;
  if (hold->is_some) hold->val = lowered(verdict);
  return hold->is_some || verdict.kind == BERTH_KIND_PASS || fail(verdict, error);
}

bool exports_berth_plugin_victims_victims(uint32_t node, plugin_list_u32_t *pods,
                                          exports_berth_plugin_victims_list_candidate_t *answers,
                                          plugin_string_t *error) {
  (void)node;
  begin_evaluation();
  size_t count = pods->len;
  berth_candidate *candidates = berth_allocate(count, sizeof *candidates);
  for (size_t i = 0; i < count; i++) candidates[i].pod.id = pods->ptr[i];
  plugin_list_u32_free(pods);
  berth_verdict verdict = PLUGIN.victims((berth_node){0, false}, candidates, count);
  if (verdict.kind != BERTH_KIND_PASS) return fail(verdict, error);
  *answers = (exports_berth_plugin_victims_list_candidate_t){list_of(count, sizeof *answers->ptr), count};
  for (size_t i = 0; i < count; i++) {
    const berth_candidate *it = &candidates[i];
    answers->ptr[i] = (exports_berth_plugin_victims_candidate_t){(uint8_t)it->eviction, it->cost, {it->retry_at != 0, it->retry_at}};
  }
  return true;
}

bool exports_berth_plugin_post_filter_post_filter(exports_berth_plugin_post_filter_list_node_id_t *nodes,
                                                  plugin_string_t *message, plugin_string_t *error) {
  size_t count = nodes->len;
  exports_berth_plugin_post_filter_list_node_id_free(nodes);
  begin_evaluation();
  const char *sentence = NULL;
  berth_verdict verdict = PLUGIN.post_filter(berth_batch(count), count, &sentence);
  if (verdict.kind != BERTH_KIND_PASS) return fail(verdict, error);
  *message = owned(sentence);
  return true;
}

bool exports_berth_plugin_post_bind_post_bind(plugin_string_t *node, plugin_string_t *error) {
  begin_evaluation();
  berth_verdict verdict = PLUGIN.post_bind(taken(node));
  return verdict.kind == BERTH_KIND_PASS || fail(verdict, error);
}
