// Finds the parts of JSON that Berth wrote. On any other text it finds nothing, and never reads past the end.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

static const char *skip_space(const char *at) { return at + strspn(at, " \t\r\n"); }

static const char *skip_string(const char *at) {
  for (at++; *at && *at != '"'; at++) {
    if (*at == '\\' && at[1]) at++;
  }
  return *at ? at + 1 : at;
}

static const char *skip_value(const char *at) {
  if (*at == '"') return skip_string(at);
  if (*at != '{' && *at != '[') return at + strcspn(at, ",:]} \t\r\n");
  size_t depth = 0;
  do {
    if (*at == '{' || *at == '[') depth++;
    if (*at == '}' || *at == ']') depth--;
    at = *at == '"' ? skip_string(at) : at + 1;
  } while (depth && *at);
  return at;
}

// Leaves the key as JSON too, and copies nothing.
static bool next_span(const char **at, const char **key, const char **value) {
  const char *start = skip_space(*at);
  if (!*start || !strchr("{[,", *start)) return false;
  *key = *value = skip_space(start + 1);
  *at = skip_space(skip_value(*value));
  if (**at == ':') {
    *value = skip_space(*at + 1);
    *at = skip_value(*value);
  }
  return skip_value(*value) != *value;
}

static const char *copy_value(const char *value) { return berth_copy(value, (size_t)(skip_value(value) - value)); }

bool berth_json_next(const char **at, const char **key, const char **value) {
  if (!*at || !next_span(at, key, value)) return false;
  *key = *key == *value ? NULL : berth_json_text(*key);
  *value = copy_value(*value);
  return true;
}

static unsigned long read_hex(const char **at) {
  char digits[5] = {0};
  size_t count = 0;
  for (; count < 4 && (*at)[count] && (*at)[count] != '"'; count++) digits[count] = (*at)[count];
  *at += count;
  return strtoul(digits, NULL, 16) & 0xffff;
}

static char *write_utf8(char *out, unsigned long point) {
  static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
  int extra = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  *out++ = (char)(leads[extra] | point >> 6 * extra);
  while (extra--) *out++ = (char)(0x80 | (point >> 6 * extra & 0x3f));
  return out;
}

const char *berth_json_text(const char *json) {
  if (*json != '"') return strncmp(json, "null", 4) == 0 ? NULL : copy_value(json);
  char *text = berth_allocate((size_t)(skip_string(json) - json), 1), *out = text;
  for (const char *at = json + 1; *at && *at != '"';) {
    if (*at != '\\' || !at[1]) {
      *out++ = *at++;
    } else if (at[1] == 'u') {
      at += 2;
      unsigned long point = read_hex(&at);
      if (point >> 10 == 0xd800 >> 10 && at[0] == '\\' && at[1] == 'u') {
        at += 2;
        point = 0x10000 + ((point & 0x3ff) << 10) + (read_hex(&at) & 0x3ff);
      }
      out = write_utf8(out, point);
    } else {
      static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
      const char *letter = strchr(letters, at[1]);
      *out++ = *(letter ? &meanings[letter - letters] : &at[1]);
      at += 2;
    }
  }
  return text;
}

const char *berth_json_member(const char *json, const char *key) {
  const char *found, *value;
  size_t length = key ? strlen(key) : 0;
  while (json && key && next_span(&json, &found, &value) && found != value && *found == '"') {
    size_t spelled = (size_t)(skip_string(found) - found);
    bool is_escaped = memchr(found, '\\', spelled) != NULL;
    if (is_escaped ? berth_equal(berth_json_text(found), key)
                   : spelled == length + 2 && memcmp(found + 1, key, length) == 0) {
      return berth_json_text(value);
    }
  }
  return NULL;
}

const char *berth_json_item(const char *json, size_t position) {
  const char *key, *value;
  while (json && next_span(&json, &key, &value)) {
    if (position-- == 0) return berth_json_text(value);
  }
  return NULL;
}

const char *berth_json_quote(const char *text) {
  enum { LONGEST_ESCAPE = 6 };
  if (!text) return "null";
  char *json = berth_allocate(strlen(text) + 1, LONGEST_ESCAPE), *out = json;
  *out++ = '"';
  for (; *text; text++) {
    if (*text == '"' || *text == '\\' || (unsigned char)*text < ' ') {
      out += snprintf(out, LONGEST_ESCAPE + 1, "\\u%04x", (unsigned char)*text);
    } else {
      *out++ = *text;
    }
  }
  *out = '"';
  return json;
}
