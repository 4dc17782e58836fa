//! Gathers the SDKs and the templates for `include!`, with the C and Go bindings generated from the
//! WIT.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use walkdir::WalkDir;
use wit_bindgen_core::wit_parser::Resolve;
use wit_bindgen_core::{Files, WorldGenerator};

/// Each part of the checkout, and its path among the embedded files.
///
/// A Rust plugin's unit tests run on the scheduler's own cache, so `host/cluster` comes along.
const PARTS: [(&str, &str); 12] = [
    ("sdk/templates", "templates"),
    ("sdk/c", "sdk/c"),
    ("sdk/go", "sdk/go"),
    ("sdk/js", "sdk/js"),
    ("sdk/wit", "sdk/js/wit"),
    ("sdk/python", "sdk/python"),
    ("sdk/wit", "sdk/python/wit"),
    ("sdk/rust", "sdk/rust/sdk/rust"),
    ("sdk/wit", "sdk/rust/sdk/wit"),
    ("host/cluster", "sdk/rust/host/cluster"),
    ("Cargo.lock", "templates/rust/Cargo.lock"),
    ("sdk/go/go.sum", "templates/go/go.sum"),
];

fn main() -> anyhow::Result<()> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?)
        .join("../..")
        .canonicalize()?;
    let mut files = Vec::new();
    for (from, to) in PARTS {
        let from = root.join(from);
        println!("cargo::rerun-if-changed={}", from.display());
        let is_source = |entry: &walkdir::DirEntry| {
            !entry.file_name().to_string_lossy().starts_with('.')
                && entry.file_name() != "__pycache__"
        };
        for entry in WalkDir::new(&from)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_source)
        {
            let entry = entry?;
            if entry.file_type().is_file() {
                let path = format!("{to}/{}", entry.path().strip_prefix(&from)?.display());
                files.push((
                    path.trim_end_matches('/').to_owned(),
                    fs::read_to_string(entry.path())?,
                ));
            }
        }
    }
    files.push(("sdk/rust/Cargo.toml".into(), workspace(&root)?));

    let c = wit_bindgen_c::Opts {
        no_object_file: true,
        ..Default::default()
    };
    files.extend(generate(c.build(), &root, "sdk/c/bindings")?);
    let pkg_name = Some("berth.dev/berth/internal/wit".into());
    let go = wit_bindgen_go::Opts {
        pkg_name,
        generate_stubs: true,
        format: wit_bindgen_go::Format::False,
        ..Default::default()
    };
    for (path, text) in generate(go.build(), &root, "sdk/go/internal/wit")? {
        if path.ends_with(".go") {
            files.push((path, format!("//go:build wasip1\n\n{}", hook_stubs(&text))));
        }
    }

    let mut list = String::from("&[\n");
    for (path, text) in &files {
        writeln!(list, "({path:?}, {text:?}),")?;
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("files.rs"), list + "]")?;
    Ok(())
}

/// A workspace manifest for the copies of `sdk/rust` and `host/cluster`, with what they inherit.
fn workspace(root: &Path) -> anyhow::Result<String> {
    println!(
        "cargo::rerun-if-changed={}",
        root.join("Cargo.toml").display()
    );
    let manifest = fs::read_to_string(root.join("Cargo.toml"))?;
    let inherited = manifest
        .find("[workspace.package]")
        .zip(manifest.find("[profile."));
    let (start, end) = inherited.context("the workspace's manifest has changed its order")?;
    Ok(format!(
        "[workspace]\nresolver = \"3\"\nmembers = [\"sdk/rust\"]\n\n{}",
        &manifest[start..end]
    ))
}

/// Returns the paths and texts of one language's bindings.
fn generate(
    mut generator: Box<dyn WorldGenerator>,
    root: &Path,
    folder: &str,
) -> anyhow::Result<Vec<(String, String)>> {
    let mut resolve = Resolve::default();
    let mut files = Files::default();
    let (package, _) = resolve.push_path(root.join("sdk/wit"))?;
    let world = resolve.select_world(&[package], Some("plugin"))?;
    avoid_go_keywords(&mut resolve);
    generator.generate(&mut resolve, world, &mut files)?;
    files
        .iter()
        .map(|(path, bytes)| Ok((format!("{folder}/{path}"), String::from_utf8(bytes.into())?)))
        .collect()
}

/// `objects.find` has a parameter named `select`, which Go's generator would write as it is.
/// A core module does not record the names of parameters, so the ABI stays the same.
fn avoid_go_keywords(resolve: &mut Resolve) {
    for (_, interface) in resolve.interfaces.iter_mut() {
        for function in interface.functions.values_mut() {
            for parameter in &mut function.params {
                if parameter.name == "select" {
                    parameter.name = "selected".into();
                }
            }
        }
    }
}

/// Turns the stub of a Go export into a variable, which the SDK sets.
///
/// The generator expects the stub's body to be edited by hand instead.
fn hook_stubs(source: &str) -> String {
    let stub = source
        .split_once("\nfunc ")
        .filter(|(_, rest)| rest.contains("panic(\"not implemented\")"));
    let hook = stub.and_then(|(head, rest)| {
        let (name, signature) = rest.split_once('{')?.0.split_once('(')?;
        Some(format!("{head}\nvar {name} func({signature}\n"))
    });
    hook.unwrap_or_else(|| source.into())
}
