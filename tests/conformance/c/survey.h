#include "berth/berth.h"

// Every fact and helper that the rest of the policy leaves out, as one line.
const char *survey(berth_node node);
