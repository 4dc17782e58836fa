#include <assert.h>

#include "berth/testing.h"

int main(void) {
  const char *error = berth_test_start("{\"require\": \"ssd\"}");
  assert(!error);
  berth_test_node("a", "metadata.labels[ssd]", "true");
  berth_test_node("b", "metadata.labels[example.com/spot]", "true");
  assert(berth_equal(berth_test_filter("a"), "pass"));
  assert(berth_equal(berth_test_filter("b"), "node(s) lacked the required label"));
  assert(berth_test_score("a") == 0 && berth_test_score("b") == 100);
}
