;; A core module with no type section. `guests::handwritten` fills in the capitals.
(module
  (import "berth:plugin/host@0.1.0" "log" (func $log (param i32 i32 i32)))
  (import "berth:plugin/nodes@0.1.0" "text" (func $text (param i32 i32 i32 i32)))
  (import "berth:plugin/nodes@0.1.0" "values" (func $values (param i32 i32 i32 i32)))
  (memory (export "memory") 512)
  (table $table 1 funcref)

  ;; 0: the reply. 64: a rejection. 128: its one reason. 256: text. 1024: zeros. 65536: arguments.
  (data (i32.const 64) "\80\00\00\00\01\00\00\00")
  (data (i32.const 128) "\00\01\00\00\06\00\00\00")
  (data (i32.const 256) "closed\ff")

  (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 65536))

  ;; Ok, with a list of verdicts or scores at 1024, and some rejections at 64.
  (func $reply (param $length i32) (param $rejections i32)
    (i32.store (i32.const 4) (i32.const 1024))
    (i32.store (i32.const 8) (local.get $length))
    (i32.store (i32.const 12) (i32.const 64))
    (i32.store (i32.const 16) (local.get $rejections)))

  (func $recurse (call $recurse))

  (func (export "berth:plugin/POINT@0.1.0#POINT") (param $ids i32) (param $nodes i32) (result i32)
    (local $i i32)
    (call $reply (local.get $nodes) (i32.const 0))
    BODY
    (i32.const 0)))
