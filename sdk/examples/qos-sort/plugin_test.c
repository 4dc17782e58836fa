#include <assert.h>

#include "berth/testing.h"

int main(void) {
  const char *error = berth_test_start("{}");
  assert(!error);
  berth_test_pod("spec.priority", "10");
  berth_test_pod("status.qosClass", "Burstable");
  berth_key key;
  const char *outcome = berth_test_queue_sort(&key);
  assert(berth_equal(outcome, "pass") && key.numbers[0] == -10 && key.numbers[1] == 1);
}
