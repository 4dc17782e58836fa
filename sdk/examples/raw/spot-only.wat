;; A Filter with no SDK and no compiler: it passes only the nodes that have the label example.com/spot.
(module
  (import "berth:plugin/nodes@0.1.0" "values" (func $values (param i32 i32 i32 i32)))
  (memory (export "memory") 1)
  (global $free (mut i32) (i32.const 1024))

  ;; 0: the reply. 32: the list that `values` returns. 64: a rejection. 96: its list of one reason.
  (data (i32.const 64) "\60\00\00\00" "\01\00\00\00")
  (data (i32.const 96) "\80\00\00\00" "\1b\00\00\00")
  (data (i32.const 128) "node(s) were not spot nodes")
  (data (i32.const 256) "metadata.labels[example.com/spot]")

  ;; Berth asks here for room for each list that it passes in.
  (func (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
    (global.get $free)
    (global.set $free (i32.and (i32.add (i32.add (global.get $free) (local.get $size)) (i32.const 7)) (i32.const -8)))
    (if (i32.gt_u (global.get $free) (i32.shl (memory.size) (i32.const 16)))
      (then (drop (memory.grow (i32.add (i32.shr_u (local.get $size) (i32.const 16)) (i32.const 1)))))))

  (func (export "berth:plugin/filter@0.1.0#filter") (param $ids i32) (param $count i32) (result i32)
    (local $at i32) (local $end i32)
    (call $values (i32.const 256) (i32.const 33) (i32.const 0) (i32.const 32))
    (local.set $at (i32.load (i32.const 32)))
    (local.set $end (i32.add (local.get $at) (i32.shl (local.get $count) (i32.const 2))))
    ;; Ok, with a code for each node and one rejection.
    (i32.store (i32.const 4) (local.get $at))
    (i32.store (i32.const 8) (local.get $count))
    (i32.store (i32.const 12) (i32.const 64))
    (i32.store (i32.const 16) (i32.const 1))
    ;; The column becomes the codes: no label (0) gives the first rejection (1), and any label passes (0).
    (block $done (loop $each
      (br_if $done (i32.eq (local.get $at) (local.get $end)))
      (i32.store (local.get $at) (i32.eqz (i32.load (local.get $at))))
      (local.set $at (i32.add (local.get $at) (i32.const 4)))
      (br $each)))
    (i32.const 0))

  ;; Berth has read the reply, so all the memory is free again.
  (func (export "cabi_post_berth:plugin/filter@0.1.0#filter") (param i32)
    (global.set $free (i32.const 1024))))
