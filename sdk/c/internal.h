// What the SDK's files share. The `berth_host_` functions are in wasm_*.c, and for tests in testing.c.
#ifndef BERTH_INTERNAL_H
#define BERTH_INTERNAL_H

#include <stdarg.h>

#include "berth.h"

// Zeroed memory that lasts until `berth_release`.
void *berth_allocate(size_t count, size_t size);
char *berth_copy(const char *text, size_t length);
const char *berth_vformat(const char *format, va_list arguments);
void berth_release(void);
// What has been allocated so far is never released.
void berth_keep(void);
// What has been allocated so far outlasts each `berth_release` until `berth_let_go`.
void berth_hold(void);
void berth_let_go(void);
// What `berth_fail_score` was given since this was last asked, or NULL.
const char *berth_take_score_failure(void);

// Drops the columns of the last call.
void berth_begin_call(void);
// The first nodes of the call.
const berth_node *berth_batch(size_t count);
// Returns NULL, or what is wrong.
const char *berth_configure(const char *json);

// Steps through an object or an array. `at` starts at its opening bracket. The value is left as JSON.
bool berth_json_next(const char **at, const char **key, const char **value);
// A string as it is, anything else as JSON, and NULL for null.
const char *berth_json_text(const char *json);

void berth_host_declare(const char *declaration);
const char *berth_host_pod_field(const char *path);
const int64_t *berth_host_integers(const char *column, bool of_cluster);
const uint32_t *berth_host_values(const char *column, bool of_cluster, size_t *count);
const char *berth_host_text(const char *column, uint32_t id);
const char *berth_host_all_texts(const char *column, size_t *length);
const uint32_t *berth_host_count_pods(const char *selection, bool of_cluster);
void berth_host_write(const char *verb, berth_ref object, const char *body);
void berth_host_log(berth_level level, const char *message);

#endif
