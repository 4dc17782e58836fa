// Fills in the plugin's settings from JSON.

#include <errno.h>
#include <stdlib.h>

#include "internal.h"

// Returns NULL, or the type that the value should have had.
static const char *assign(const berth_setting *setting, const char *json) {
  char *end = NULL;
  errno = 0;
  if (setting->string) {
    *setting->string = berth_json_text(json);
    return *json == '"' ? NULL : "a string";
  }
  if (setting->integer) {
    *setting->integer = strtoll(json, &end, 10);
    return *end || errno ? "a whole number" : NULL;
  }
  if (setting->number) {
    *setting->number = strtod(json, &end);
    return *end || errno ? "a number" : NULL;
  }
  if (setting->boolean) {
    *setting->boolean = berth_equal(json, "true");
    return *setting->boolean || berth_equal(json, "false") ? NULL : "true or false";
  }
  if (setting->json) *setting->json = json;
  return NULL;
}

static const char *set(const char *key, const char *json) {
  const char *known = "";
  for (const berth_setting *setting = berth_this_plugin.settings; setting && setting->key; setting++) {
    if (berth_equal(setting->key, key)) {
      const char *expected = assign(setting, json);
      return expected ? berth_format("%s: expected %s, and found %s", key, expected, json) : NULL;
    }
    known = berth_format("%s `%s`", known, setting->key);
  }
  return berth_format("unknown field `%s`, expected one of%s", key, known);
}

const char *berth_configure(const char *json) {
  const char *key, *value, *error = *json == '{' ? NULL : "expected a map";
  while (!error && berth_json_next(&json, &key, &value)) error = set(key, value);
  if (!error && berth_this_plugin.configure) error = berth_this_plugin.configure();
  berth_keep();
  return error;
}
