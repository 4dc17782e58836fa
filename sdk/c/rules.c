// Kubernetes' rules for selectors, taints and quantities.

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

static const char DIGITS[] = "0123456789";

// Absent counts as empty, as it does in Kubernetes' own types.
static const char *member(const char *json, const char *key) {
  const char *value = berth_json_member(json, key);
  return value ? value : "";
}

static bool is_integer(const char *text) {
  text += *text == '+' || *text == '-';
  return *text && !text[strspn(text, DIGITS)];
}

static bool accepts(const char *requirement, const char *value) {
  const char *operator = member(requirement, "operator"), *values = member(requirement, "values"), *key, *item;
  if (!value) return berth_equal(operator, "NotIn") || berth_equal(operator, "DoesNotExist");
  bool is_listed = false;
  for (const char *at = values; berth_json_next(&at, &key, &item);) is_listed |= berth_equal(berth_json_text(item), value);
  if (berth_equal(operator, "In")) return is_listed;
  if (berth_equal(operator, "NotIn")) return !is_listed;
  if (berth_equal(operator, "Exists")) return true;
  const char *bound = berth_json_item(values, 0);
  if (!bound || berth_json_item(values, 1) || !is_integer(bound) || !is_integer(value)) return false;
  long long number = strtoll(value, NULL, 10), limit = strtoll(bound, NULL, 10);
  return (berth_equal(operator, "Gt") && number > limit) || (berth_equal(operator, "Lt") && number < limit);
}

bool berth_matches_labels(const char *selector, const char *labels) {
  const char *key, *item;
  for (const char *at = member(selector, "matchLabels"); berth_json_next(&at, &key, &item);) {
    if (!berth_equal(berth_json_member(labels, key), berth_json_text(item))) return false;
  }
  for (const char *at = member(selector, "matchExpressions"); berth_json_next(&at, &key, &item);) {
    if (!accepts(item, berth_json_member(labels, member(item, "key")))) return false;
  }
  return selector != NULL;
}

static bool meets_term(const char *term, berth_node node) {
  const char *key, *item;
  size_t met = 0;
  for (const char *at = member(term, "matchExpressions"); berth_json_next(&at, &key, &item); met++) {
    if (!accepts(item, berth_node_label(node, member(item, "key")))) return false;
  }
  for (const char *at = member(term, "matchFields"); berth_json_next(&at, &key, &item); met++) {
    if (!accepts(item, berth_node_field(node, "metadata.name"))) return false;
  }
  return met > 0;
}

bool berth_matches_node(const char *selector, berth_node node) {
  const char *key, *term;
  for (const char *at = member(selector, "nodeSelectorTerms"); berth_json_next(&at, &key, &term);) {
    if (meets_term(term, node)) return true;
  }
  return false;
}

static bool is_any_or_same(const char *toleration, const char *taint, const char *key) {
  return !*member(toleration, key) || berth_equal(member(toleration, key), member(taint, key));
}

static bool is_plain_integer(const char *text) { return berth_equal(berth_format("%lld", strtoll(text, NULL, 10)), text); }

static bool tolerates(const char *toleration, const char *value) {
  const char *operator = member(toleration, "operator"), *tolerated = member(toleration, "value");
  if (!*operator || berth_equal(operator, "Equal")) return berth_equal(tolerated, value);
  bool is_above = berth_equal(operator, "Gt");
  if (!is_above && !berth_equal(operator, "Lt")) return berth_equal(operator, "Exists");
  if (!is_plain_integer(tolerated) || !is_plain_integer(value)) return false;
  long long number = strtoll(value, NULL, 10), limit = strtoll(tolerated, NULL, 10);
  return berth_feature("TaintTolerationComparisonOperators") && (is_above ? number > limit : number < limit);
}

bool berth_is_tolerated(const char *taint, const char *tolerations) {
  const char *key, *it;
  while (berth_json_next(&tolerations, &key, &it)) {
    bool is_for_it = is_any_or_same(it, taint, "key") && is_any_or_same(it, taint, "effect");
    if (is_for_it && tolerates(it, member(taint, "value"))) return true;
  }
  return false;
}

bool berth_repels(const char *taint, const char *tolerations) {
  return !berth_equal(member(taint, "effect"), "PreferNoSchedule") && !berth_is_tolerated(taint, tolerations);
}

bool berth_parse_quantity(const char *text, double *amount) {
  static const char BINARY[] = "KMGTPE", DECIMAL[] = "num kMGTPE";
  if (!text) return false;
  text += strspn(text, " ");
  text += *text == '+';
  size_t whole = strspn(text, DIGITS), length = whole;
  if (text[whole] == '.') length += 1 + strspn(text + whole + 1, DIGITS);
  const char *suffix = berth_copy(text + length, strcspn(text + length, " ")), *exponent = "0";
  const char *rest = text + length + strlen(suffix);
  if (length == 0 || (length == 1 && whole == 0) || rest[strspn(rest, " ")]) return false;

  double scale = 1;
  if (strlen(suffix) == 2 && suffix[1] == 'i' && strchr(BINARY, *suffix)) {
    scale = (double)(INT64_C(1) << 10 * (strchr(BINARY, *suffix) - BINARY + 1));
  } else if (strlen(suffix) == 1 && strchr(DECIMAL, *suffix)) {
    exponent = berth_format("%d", 3 * (int)(strchr(DECIMAL, *suffix) - DECIMAL) - 9);
  } else if ((*suffix == 'e' || *suffix == 'E') && is_integer(suffix + 1)) {
    exponent = suffix + 1;
  } else if (*suffix) {
    return false;
  }
  *amount = scale * strtod(berth_format("%se%s", berth_copy(text, length), exponent), NULL);
  return isfinite(*amount);
}
