;; preview1.rs fills in the capitals.
(module
  (import "env" "memory" (memory 0))
  (import "berth:sandbox/stdio" "write" (func $write (param i32 i32 i32)))
  (import "berth:sandbox/stdio" "exit" (func $exit (param i32)))
  (global $clock (mut i64) (i64.const CLOCK_START))
  (global $random (mut i64) (i64.const 0))
  (global $wall_clock_reads (mut i32) (i32.const 0))

  (func $sizes (param $count_out i32) (param $bytes_out i32) (param $count i32) (param $bytes i32) (result i32)
    (i32.store (local.get $count_out) (local.get $count))
    (i32.store (local.get $bytes_out) (local.get $bytes))
    (i32.const 0))

  ;; The one argument is the program's name, "plugin". Go's `flag` package needs it.
  (func (export "args_sizes_get") (param i32 i32) (result i32)
    (call $sizes (local.get 0) (local.get 1) (i32.const 1) (i32.const 7)))
  (func (export "args_get") (param $pointers i32) (param $text i32) (result i32)
    (i32.store (local.get $pointers) (local.get $text))
    (i32.store (local.get $text) (i32.const 0x67756c70))
    (i32.store offset=3 (local.get $text) (i32.const 0x006e6967))
    (i32.const 0))

  (func (export "environ_sizes_get") (param i32 i32) (result i32)
    (call $sizes (local.get 0) (local.get 1) (i32.const 0) (i32.const 0)))
  (func (export "environ_get") (param i32 i32) (result i32) (i32.const 0))
  (func (export "sched_yield") (result i32) (i32.const 0))
  (func (export "proc_exit") (param $status i32) (call $exit (local.get $status)))

  (func (export "clock_res_get") (param i32) (param $out i32) (result i32)
    (i64.store (local.get $out) (i64.const CLOCK_STEP))
    (i32.const 0))
  (func (export "clock-reads") (result i32) (global.get $wall_clock_reads))
  ;; The wall clock is number 0.
  (func (export "clock_time_get") (param $id i32) (param i64) (param $out i32) (result i32)
    (global.set $wall_clock_reads (i32.add (global.get $wall_clock_reads) (i32.eqz (local.get $id))))
    (global.set $clock (i64.add (global.get $clock) (i64.const CLOCK_STEP)))
    (i64.store (local.get $out) (global.get $clock))
    (i32.const 0))

  ;; A sleep moves the clock on, and the first subscription fires at once.
  (func (export "poll_oneoff") (param $in i32) (param $out i32) (param i32) (param $fired i32) (result i32)
    (if (i32.eqz (i32.or (i32.load8_u offset=8 (local.get $in)) (i32.load16_u offset=40 (local.get $in))))
      (then (global.set $clock (i64.add (global.get $clock) (i64.load offset=24 (local.get $in))))))
    (i64.store (local.get $out) (i64.load (local.get $in)))
    (i32.store16 offset=8 (local.get $out) (i32.const 0))
    (i32.store8 offset=10 (local.get $out) (i32.load8_u offset=8 (local.get $in)))
    (i32.store (local.get $fired) (i32.const 1))
    (i32.const 0))

  ;; The top bytes of a linear congruential generator.
  (func (export "random_get") (param $out i32) (param $left i32) (result i32)
    (block $done (loop $each
      (br_if $done (i32.eqz (local.get $left)))
      (local.set $left (i32.sub (local.get $left) (i32.const 1)))
      (global.set $random (i64.add (i64.mul (global.get $random) (i64.const 6364136223846793005)) (i64.const 1442695040888963407)))
      (i64.store8 (i32.add (local.get $out) (local.get $left)) (i64.shr_u (global.get $random) (i64.const 56)))
      (br $each)))
    (i32.const 0))

  ;; The standard streams are terminals, so that C's library flushes each line.
  (func (export "fd_fdstat_get") (param $fd i32) (param $out i32) (result i32)
    (if (i32.gt_u (local.get $fd) (i32.const 2)) (then (return (i32.const 8))))
    (i64.store (local.get $out) (i64.const 2))
    (i64.store offset=8 (local.get $out) (i64.const 64))
    (i64.store offset=16 (local.get $out) (i64.const 0))
    (i32.const 0))

  (func (export "fd_write") (param $fd i32) (param $part i32) (param $parts i32) (param $out i32) (result i32)
    (local $written i32)
    (if (i32.gt_u (i32.sub (local.get $fd) (i32.const 1)) (i32.const 1)) (then (return (i32.const 8))))
    (block $done (loop $each
      (br_if $done (i32.eqz (local.get $parts)))
      (call $write (i32.eq (local.get $fd) (i32.const 2)) (i32.load (local.get $part)) (i32.load offset=4 (local.get $part)))
      (local.set $written (i32.add (local.get $written) (i32.load offset=4 (local.get $part))))
      (local.set $part (i32.add (local.get $part) (i32.const 8)))
      (local.set $parts (i32.sub (local.get $parts) (i32.const 1)))
      (br $each)))
    (i32.store (local.get $out) (local.get $written))
    (i32.const 0))

  STUBS)
