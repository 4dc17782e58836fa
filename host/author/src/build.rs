//! Runs each language's compiler on a project, to make a wasm module.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::toolchains::WASM_TARGET;
use crate::tools::run;
use crate::{Language, Project, Tools};

impl Project {
    /// Brings the project's SDK up to date, compiles it, and returns the module's bytes.
    pub fn build(&self, tools: &mut Tools) -> anyhow::Result<Vec<u8>> {
        self.install_sdk()?;
        let scratch = tempfile::tempdir()?;
        let module = scratch.path().join("plugin.wasm");
        let mut sources = self.dir.clone();
        let mut command = match self.language {
            Language::Rust => return self.build_rust(tools),
            Language::Go => {
                tools.go()?;
                let mut go = tools.command("go");
                go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
                // The bindings allocate before Go's runtime has started, by calling its private
                // sbrk. Only -checklinkname=0 allows that.
                go.args([
                    "build",
                    "-buildmode=c-shared",
                    "-buildvcs=false",
                    "-trimpath",
                    "-ldflags=-s -w -checklinkname=0",
                ]);
                go
            }
            Language::Python => {
                let program = tools.componentize_py()?;
                let mut componentize = tools.command(program);
                componentize.args([
                    "--quiet",
                    "--wit-path=berth/wit",
                    "--world=plugin",
                    "componentize",
                    "berth._exports",
                ]);
                componentize
            }
            Language::Js => {
                if !self.dir.join("plugin.js").exists() {
                    sources = scratch.path().join("js");
                    self.compile_typescript(tools, &sources)?;
                }
                let program = tools.componentize_qjs()?;
                let mut componentize = tools.command(program);
                componentize.args([
                    "--wit=berth/wit",
                    "--world=plugin",
                    "--js=berth/exports.js",
                    "--module-root=.",
                    "--sync",
                ]);
                componentize
            }
            Language::C => {
                tools.zig()?;
                let mut zig = tools.command("zig");
                zig.args([
                    "cc",
                    "--target=wasm32-wasi",
                    "-mexec-model=reactor",
                    "-std=c11",
                    "-O2",
                    // Zig leaves `assert` out of an optimised build.
                    "-UNDEBUG",
                    "-Wall",
                    "-s",
                ]);
                zig.args(self.c_sources()?);
                zig
            }
        };
        run(command.current_dir(sources).arg("-o").arg(&module))?;
        Ok(fs::read(module)?)
    }

    /// Checks the types of `plugin.ts`, and makes a JavaScript project of it in `out`.
    fn compile_typescript(&self, tools: &mut Tools, out: &Path) -> anyhow::Result<()> {
        let compiler = tools.typescript()?;
        let mut node = tools.command("node");
        run(node
            .current_dir(&self.dir)
            .arg("berth/typescript.mjs")
            .arg(compiler)
            .arg(out))
    }

    fn build_rust(&self, tools: &mut Tools) -> anyhow::Result<Vec<u8>> {
        tools.rust()?;
        let mut cargo = tools.command("cargo");
        cargo.args([
            "build",
            "--release",
            "--target",
            WASM_TARGET,
            "--message-format=json-render-diagnostics",
        ]);
        let output = cargo
            .current_dir(&self.dir)
            .stderr(Stdio::inherit())
            .output()
            .context("cannot run cargo")?;
        ensure!(output.status.success(), "cargo failed");
        // Cargo prints a JSON message for each crate that it builds, with the files that it made.
        let messages = serde_json::Deserializer::from_slice(&output.stdout)
            .into_iter::<Value>()
            .flatten();
        let files = messages
            .flat_map(|mut it| serde_json::from_value::<Vec<PathBuf>>(it["filenames"].take()))
            .flatten();
        let module = files
            .filter(|path| path.extension().is_some_and(|it| it == "wasm"))
            .last();
        let module =
            module.context("cargo made no module; set crate-type = [\"cdylib\"] under [lib]")?;
        Ok(fs::read(module)?)
    }

    /// The C files of the plugin and of the SDK, without those for tests.
    fn c_sources(&self) -> anyhow::Result<Vec<PathBuf>> {
        let mut sources = Vec::new();
        for folder in [".", "berth", "berth/bindings"] {
            let names = fs::read_dir(self.dir.join(folder))?
                .flatten()
                .filter_map(|it| it.file_name().into_string().ok());
            let names = names.filter(|it| {
                it.ends_with(".c")
                    && !it.ends_with("_test.c")
                    && it != "testing.c"
                    && !it.starts_with('.')
            });
            sources.extend(names.map(|name| Path::new(folder).join(name)));
        }
        sources.sort();
        Ok(sources)
    }
}
