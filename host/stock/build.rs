//! Builds each crate of `plugins-wasm` for wasm, and lists the modules for `include!`.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-unknown-unknown";
const PROFILE: &str = "wasm";
/// The plugins that are optimised for size, so that they compile sooner at a first start.
///
/// Speed would gain them little: they skip most pods, or have their results cached, or spend their
/// time decoding objects.
const SMALL: [&str; 10] = [
    "capacity-scheduling",
    "dynamic-resources",
    "node-declared-features",
    "node-name",
    "node-ports",
    "node-unschedulable",
    "node-volume-limits",
    "volume-binding",
    "volume-restrictions",
    "volume-zone",
];

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?)
        .join("../..")
        .canonicalize()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for input in [
        "plugins-wasm",
        "sdk/rust/src",
        "sdk/wit",
        "Cargo.toml",
        "Cargo.lock",
    ] {
        println!("cargo::rerun-if-changed={}", root.join(input).display());
    }

    let mut packages = Vec::new();
    for entry in fs::read_dir(root.join("plugins-wasm"))? {
        let entry = entry?;
        if entry.path().join("Cargo.toml").exists() {
            packages.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    packages.sort();

    // Beside `debug` and `release`, so that all host builds share one build of the plugins.
    let is_cargo_root = |folder: &&Path| {
        folder.join("CACHEDIR.TAG").exists() && folder.join(".rustc_info.json").exists()
    };
    let target_dir = out
        .ancestors()
        .find(is_cargo_root)
        .unwrap_or(&out)
        .join("plugins");
    let (small, fast): (Vec<_>, Vec<_>) = packages
        .iter()
        .partition(|package| SMALL.contains(&package.as_str()));
    // Both use one profile, so that they share one build of the macros.
    build(&root, &fast, "3", &target_dir)?;
    build(&root, &small, "s", &target_dir)?;

    let mut list = String::from("&[\n");
    for package in &packages {
        let file = format!("{}.wasm", package.replace('-', "_"));
        fs::copy(
            target_dir.join(TARGET).join(PROFILE).join(&file),
            out.join(&file),
        )?;
        writeln!(
            list,
            "({:?}, include_bytes!({file:?})),",
            camel_case(package)
        )?;
    }
    Ok(fs::write(out.join("modules.rs"), list + "]")?)
}

/// Goes through `./dev`, which finds or installs a toolchain that has the wasm target.
fn build(
    root: &Path,
    packages: &[&String],
    opt_level: &str,
    target_dir: &Path,
) -> Result<(), Box<dyn Error>> {
    let mut cargo = Command::new("bash");
    cargo.current_dir(root).args([
        "dev",
        "cargo",
        "build",
        "--locked",
        "--profile",
        PROFILE,
        "--target",
        TARGET,
    ]);
    cargo.args(packages.iter().flat_map(|package| ["--package", package]));
    cargo.env("CARGO_PROFILE_WASM_OPT_LEVEL", opt_level);
    cargo
        .env("CARGO_TARGET_DIR", target_dir)
        .env("CARGO_BUILD_BUILD_DIR", target_dir);
    cargo
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128")
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    if cargo.stdout(std::io::stderr()).status()?.success() {
        Ok(())
    } else {
        Err("the stock plugins did not build".into())
    }
}

fn camel_case(package: &str) -> String {
    package
        .split('-')
        .map(|word| word[..1].to_uppercase() + &word[1..])
        .collect()
}
