// Searches for watched objects, and writes to them.

#include "internal.h"

const char *berth_find_objects(const char *kind, const char *path, const char *value) {
  return berth_select_objects(kind, (const char *const[]){path, value ? value : "", NULL}, NULL);
}

void berth_patch_object(berth_ref object, const char *merge_patch) { berth_host_write("patch", object, merge_patch); }

void berth_patch_status(berth_ref object, const char *merge_patch) {
  berth_host_write("patch-status", object, merge_patch);
}

void berth_create_object(berth_ref object, const char *body) { berth_host_write("create", object, body); }

void berth_delete_object(berth_ref object) { berth_host_write("delete", object, ""); }
