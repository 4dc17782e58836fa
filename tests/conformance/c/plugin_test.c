// The SDK's own JSON reader, which is run with the sanitizers.

#include <assert.h>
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

int main(void) {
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
