//! Wasm modules for tests.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

/// Rejects every node as `closed`, for [`handwritten`].
pub const REJECT_ALL: &str = "(call $reply (local.get $nodes) (i32.const 1))
    (loop $each
      (i32.store offset=1024 (i32.shl (local.get $i) (i32.const 2)) (i32.const 1))
      (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $nodes))))";

/// A `filter` or a `score` that runs this body. With an empty one, it passes every node or scores it 0.
pub fn handwritten(point: &str, body: &str) -> Vec<u8> {
    assemble(
        &include_str!("../guests/frame.wat")
            .replace("POINT", point)
            .replace("BODY", body),
    )
}

pub fn assemble(text: &str) -> Vec<u8> {
    wat::parse_str(text).unwrap()
}

/// The module of `tests/probe`.
pub fn probe() -> &'static [u8] {
    static PROBE: LazyLock<Vec<u8>> =
        LazyLock::new(|| build(&["--package", "probe"], "probe.wasm"));
    &PROBE
}

/// The module of `tests/warden`.
pub fn warden() -> &'static [u8] {
    static WARDEN: LazyLock<Vec<u8>> =
        LazyLock::new(|| build(&["--package", "warden"], "warden.wasm"));
    &WARDEN
}

/// Builds a part of the workspace as a plugin's author would, and returns the module.
pub fn build(selection: &[&str], file: &str) -> Vec<u8> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let target = root.join("target/guests");
    let mut cargo = Command::new(root.join("dev"));
    cargo.current_dir(root).args([
        "cargo",
        "build",
        "--locked",
        "--profile",
        "wasm",
        "--target",
        "wasm32-unknown-unknown",
    ]);
    let output = cargo
        .args(selection)
        .env("CARGO_TARGET_DIR", &target)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    fs::read(target.join("wasm32-unknown-unknown/wasm").join(file)).unwrap()
}
