//! A Score with no SDK: it prefers the nodes with the fewest CPUs, to keep the large ones free.
//!
//! zig build-exe smallest.zig -target wasm32-freestanding -O ReleaseSmall -fno-entry -rdynamic

const std = @import("std");

fn List(comptime Item: type) type {
    return extern struct { items: [*]const Item, len: usize };
}

fn Result(comptime Item: type) type {
    return extern struct { is_error: bool = false, list: List(Item) };
}

const batch = 0;
extern "berth:plugin/nodes@0.1.0" fn integers(column: [*]const u8, len: usize, scope: u32, out: *List(i64)) void;

var arena = std.heap.ArenaAllocator.init(std.heap.wasm_allocator);
var scores: Result(f64) = undefined;

export fn cabi_realloc(_: usize, _: usize, _: usize, size: usize) [*]u64 {
    return (arena.allocator().alloc(u64, size / 8 + 1) catch @trap()).ptr;
}

export fn @"berth:plugin/configure@0.1.0#configure"(_: [*]const u8, _: usize) *const Result(List(u8)) {
    const declaration = "node:allocatable";
    return &.{ .list = .{ .items = &[_]List(u8){.{ .items = declaration, .len = declaration.len }}, .len = 1 } };
}

export fn @"berth:plugin/score@0.1.0#score"(_: [*]const u32, count: usize) *const Result(f64) {
    const column = "allocatable[cpu]";
    var millicores: List(i64) = undefined;
    integers(column, column.len, batch, &millicores);
    const list = arena.allocator().alloc(f64, count) catch @trap();
    for (list, millicores.items) |*score, amount| score.* = 100 / (1 + @as(f64, @floatFromInt(amount)) / 8000);
    scores = .{ .list = .{ .items = list.ptr, .len = count } };
    return &scores;
}

export fn @"cabi_post_berth:plugin/score@0.1.0#score"(_: usize) void {
    _ = arena.reset(.retain_capacity);
}
