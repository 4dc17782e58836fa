;; Answers every call with random memory. Most words are small, so that they pass for tags, lengths and pointers.
(module
  (import "berth:plugin/host@0.1.0" "random" (func $random (result i64)))
  (memory (export "memory") 1)
  (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 4096))

  (func $word (result i32) (local $bits i32) (local $kind i32)
    (local.set $bits (i32.wrap_i64 (call $random)))
    (local.set $kind (i32.shr_u (local.get $bits) (i32.const 28)))
    (if (i32.lt_u (local.get $kind) (i32.const 11)) (then (return (i32.and (local.get $bits) (i32.const 1)))))
    (if (i32.lt_u (local.get $kind) (i32.const 15)) (then (return (i32.and (local.get $bits) (i32.const 0x78)))))
    (i32.wrap_i64 (call $random)))

  (func $noise (result i32) (local $at i32)
    (loop $each
      (i32.store (local.get $at) (call $word))
      (br_if $each (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 4))) (i32.const 192))))
    (i32.const 0))

  (func (export "berth:plugin/pre-filter@0.1.0#pre-filter") (result i32) (call $noise))
  (func (export "berth:plugin/filter@0.1.0#filter") (param i32 i32) (result i32) (call $noise))
  (func (export "berth:plugin/score@0.1.0#score") (param i32 i32) (result i32) (call $noise))
  (func (export "berth:plugin/normalize@0.1.0#normalize") (param i32 i32) (result i32) (call $noise))
  (func (export "berth:plugin/reserve@0.1.0#reserve") (param i32) (result i32) (call $noise)))
