//! Makes each language's compiler available: the user's own if its version will do, and otherwise
//! a pinned one that is installed in the cache.

use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::Tools;
use crate::tools::run;

pub const WASM_TARGET: &str = "wasm32-unknown-unknown";
const RUST: &str = "1.96";
const COMPONENTIZE_PY: &str = "0.25.1";
const COMPONENTIZE_QJS: &str = "0.5.0";
const TYPESCRIPT: &str = "5.9.3";
const ZIG: &str = "0.15.2";

impl Tools {
    pub(crate) fn rust(&mut self) -> anyhow::Result<()> {
        let libraries = self.output_of(
            "rustc",
            &["--print", "target-libdir", "--target", WASM_TARGET],
        );
        if self.is_at_least("rustc", "--version", [1, 95])
            && libraries.is_some_and(|it| Path::new(&it).exists())
        {
            return Ok(());
        }
        let packages = [
            &*format!("rust={RUST}"),
            &format!("rust-std-{WASM_TARGET}={RUST}"),
        ];
        let mut installed = self.conda(&format!("rust-{RUST}"), &packages);
        if installed.is_err() && self.find_conda().is_none() && self.has("rustup") {
            installed = self.rust_from_rustup();
        }
        installed.with_context(|| {
            advice(
                "Rust 1.95 or later with the wasm target",
                &format!("install rustup, and run `rustup target add {WASM_TARGET}`"),
            )
        })
    }

    fn rust_from_rustup(&mut self) -> anyhow::Result<()> {
        let home = self.install(
            &format!("rustup-{RUST}"),
            &format!("Rust {RUST} with rustup"),
            |home| {
                let options = [
                    "--no-self-update",
                    "--profile",
                    "minimal",
                    "--target",
                    WASM_TARGET,
                ];
                run(self
                    .command("rustup")
                    .env("RUSTUP_HOME", home)
                    .args(["toolchain", "install", RUST])
                    .args(options))
            },
        )?;
        let toolchain = std::fs::read_dir(home.join("toolchains"))?
            .flatten()
            .next()
            .context("rustup installed nothing")?;
        self.add_to_path(toolchain.path().join("bin"));
        Ok(())
    }

    pub(crate) fn go(&mut self) -> anyhow::Result<()> {
        if self.is_at_least("go", "version", [1, 25]) {
            return Ok(());
        }
        self.conda("go-1.26", &["go-nocgo=1.26"])
            .with_context(|| advice("Go 1.25 or later", "put `go` on PATH"))
    }

    pub(crate) fn zig(&mut self) -> anyhow::Result<()> {
        if self.is_at_least("zig", "version", [0, 15]) {
            return Ok(());
        }
        let installed = self.conda("zig-0.15", &[&format!("zig={ZIG}")]);
        installed
            .with_context(|| advice("Zig 0.15 or later, as the C compiler", "put `zig` on PATH"))
    }

    /// Returns the program to run.
    pub(crate) fn componentize_py(&mut self) -> anyhow::Result<PathBuf> {
        if self
            .output_of("componentize-py", &["--version"])
            .is_some_and(|it| it.ends_with(COMPONENTIZE_PY))
        {
            return Ok("componentize-py".into());
        }
        let name = format!("componentize-py-{COMPONENTIZE_PY}");
        let package = format!("componentize-py=={COMPONENTIZE_PY}");
        let mut install = || {
            if !self.is_at_least("python3", "--version", [3, 9])
                || self
                    .output_of("python3", &["-c", "import ensurepip"])
                    .is_none()
            {
                self.conda("python-3.13", &["python=3.13", "pip"])?;
            }
            self.install(&name, &package, |folder| {
                run(self.command("python3").args(["-m", "venv"]).arg(folder))?;
                run(self.command(folder.join("bin/python")).args([
                    "-m",
                    "pip",
                    "install",
                    "--quiet",
                    "--disable-pip-version-check",
                    &package,
                ]))
            })
        };
        let folder =
            install().with_context(|| advice(&name, &format!("run `pip install {package}`")))?;
        Ok(folder.join("bin/componentize-py"))
    }

    /// Returns the program to run.
    pub(crate) fn componentize_qjs(&mut self) -> anyhow::Result<PathBuf> {
        let name = format!("componentize-qjs-{COMPONENTIZE_QJS}");
        let package = format!("componentize-qjs@{COMPONENTIZE_QJS}");
        if self
            .output_of("componentize-qjs", &["--version"])
            .is_some_and(|it| it.ends_with(COMPONENTIZE_QJS))
        {
            return Ok("componentize-qjs".into());
        }
        let own = format!("install Node.js 18 or later, and run `npm install --global {package}`");
        let folder = self
            .npm(&name, &package)
            .with_context(|| advice(&name, &own))?;
        Ok(folder.join("node_modules/.bin/componentize-qjs"))
    }

    /// Returns the folder of the compiler's package.
    pub(crate) fn typescript(&mut self) -> anyhow::Result<PathBuf> {
        let name = format!("typescript-{TYPESCRIPT}");
        let folder = self.npm(&name, &format!("typescript@{TYPESCRIPT}"));
        let folder = folder.with_context(|| advice(&name, "install Node.js 18 or later"))?;
        Ok(folder.join("node_modules/typescript"))
    }

    fn npm(&mut self, folder: &str, package: &str) -> anyhow::Result<PathBuf> {
        if !self.is_at_least("node", "--version", [18, 0]) || !self.has("npm") {
            self.conda("nodejs-22", &["nodejs=22"])?;
        }
        self.install(folder, package, |folder| {
            let options = [
                "--silent",
                "--no-audit",
                "--no-fund",
                "--ignore-scripts",
                package,
            ];
            run(self
                .command("npm")
                .args(["install", "--prefix"])
                .arg(folder)
                .args(options))
        })
    }

    /// Whether the first two numbers that `program argument` prints are at least `oldest`.
    fn is_at_least(&self, program: &str, argument: &str, oldest: [u32; 2]) -> bool {
        self.output_of(program, &[argument]).is_some_and(|text| {
            let numbers = text
                .split(|it: char| !it.is_ascii_digit())
                .filter_map(|it| it.parse::<u32>().ok());
            numbers.take(2).ge(oldest)
        })
    }
}

fn advice(need: &str, by_hand: &str) -> String {
    format!(
        "this needs {need}. Either {by_hand}, or install micromamba and let Berth set it up. It could not be set up now"
    )
}
