// Strings, and the memory that holds them.

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

typedef struct block {
  struct block *earlier;
  alignas(max_align_t) unsigned char bytes[];
} block;

static block *latest, *held, *kept;

void *berth_allocate(size_t count, size_t size) {
  block *next = size && count > (SIZE_MAX - sizeof(block)) / size ? NULL : calloc(1, sizeof(block) + count * size);
  if (!next) abort();
  next->earlier = latest;
  latest = next;
  return next->bytes;
}

void berth_release(void) {
  while (latest != held) {
    block *earlier = latest->earlier;
    free(latest);
    latest = earlier;
  }
}

void berth_keep(void) { kept = held = latest; }

void berth_hold(void) { held = latest; }

void berth_let_go(void) { held = kept; }

static const char *score_failure;

double berth_fail_score(const char *message) {
  score_failure = berth_format("%s", message ? message : "");
  return 0;
}

const char *berth_take_score_failure(void) {
  const char *message = score_failure;
  score_failure = NULL;
  return message;
}

char *berth_copy(const char *text, size_t length) { return memcpy(berth_allocate(length + 1, 1), text, length); }

const char *berth_vformat(const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  int length = vsnprintf(NULL, 0, format, again);
  va_end(again);
  if (length < 0) abort();
  char *text = berth_allocate((size_t)length + 1, 1);
  (void)vsnprintf(text, (size_t)length + 1, format, arguments);
  return text;
}

const char *berth_format(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = berth_vformat(format, arguments);
  va_end(arguments);
  return text;
}

void berth_log(berth_level level, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  berth_host_log(level, berth_vformat(format, arguments));
  va_end(arguments);
}

void berth_reads(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  berth_host_declare(berth_vformat(format, arguments));
  va_end(arguments);
}

bool berth_equal(const char *a, const char *b) { return a == b || (a && b && strcmp(a, b) == 0); }
