#include <assert.h>

#include "berth/testing.h"

int main(void) {
  const char *error = berth_test_start("{\"label\": \"capacity\", \"value\": \"spot\"}");
  assert(!error);
  berth_test_node("cheap", "metadata.labels[capacity]", "spot");
  berth_test_node("steady", "metadata.labels[capacity]", "on-demand");
  assert(berth_test_score("cheap") == 100 && berth_test_score("steady") == 0);
  assert(berth_equal(berth_test_filter("cheap"), "pass"));

  berth_test_pod("metadata.labels[example.com/critical]", "true");
  assert(berth_equal(berth_test_filter("cheap"), "node(s) could be interrupted"));
  assert(berth_equal(berth_test_filter("steady"), "pass"));
}
