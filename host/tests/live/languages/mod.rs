//! Plugins in each language, built by the binary outside the checkout.

mod cases;
mod commands;
mod conformance;
mod examples;
mod tutorial;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use crate::site::succeed;

const LANGUAGES: [&str; 5] = ["rust", "go", "python", "js", "c"];

struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let bin = Path::new(env!("CARGO_BIN_EXE_berth")).parent().unwrap();
        let path = env::join_paths(
            [bin.into()]
                .into_iter()
                .chain(env::split_paths(&env::var_os("PATH").unwrap())),
        );
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(&self.0)
            .env("PATH", path.unwrap())
            .stdin(std::process::Stdio::null());
        // The tools are shared with ./dev, and the Rust dependencies between the tests.
        let tools =
            env::var("BERTH_CACHE").unwrap_or_else(|_| env::var("HOME").unwrap() + "/.cache/berth");
        command
            .env("BERTH_CACHE", tools)
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        command
            .env(
                "CARGO_TARGET_DIR",
                concat!(env!("CARGO_TARGET_TMPDIR"), "/plugins"),
            )
            .env_remove("BERTH_LOG");
        command
    }

    fn berth(&self, args: &[&str]) -> Command {
        self.command(env!("CARGO_BIN_EXE_berth"), args)
    }

    #[track_caller]
    fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&succeed(self.berth(args).args(["-o", "json"]))).unwrap()
    }

    /// The last line of a command that must fail.
    #[track_caller]
    fn failure(command: &mut Command) -> String {
        let Output { status, stderr, .. } = command.output().unwrap();
        assert_eq!(status.code(), Some(1), "{command:?}");
        String::from_utf8(stderr)
            .unwrap()
            .lines()
            .last()
            .unwrap()
            .into()
    }

    /// Lays a folder of the checkout over a new plugin, and builds that into `plugins`.
    fn build(&self, name: &str, language: &str, sources: &str) -> Vec<u8> {
        succeed(&mut self.berth(&["plugin", "new", name, "--lang", language]));
        if Path::new(&checkout(sources)).join("plugin.ts").exists() {
            fs::remove_file(self.path(name).join("plugin.js")).unwrap();
        }
        succeed(&mut self.command("cp", &["-R", &checkout(&format!("{sources}/.")), name]));
        succeed(&mut self.berth(&["plugin", "build", name, "--out", "plugins"]));
        fs::read(self.path(&format!("plugins/{name}.wasm"))).unwrap()
    }

    /// The node or the message of each pending pod.
    fn simulate(&self, args: &[&str]) -> Vec<String> {
        let outcome = self.json(&[&["simulate", "--plugin-dir=plugins"], args].concat());
        let placements = outcome["placements"].as_array().unwrap().iter();
        placements
            .map(|it| {
                it["node"]
                    .as_str()
                    .or(it["message"].as_str())
                    .unwrap()
                    .into()
            })
            .collect()
    }
}

fn checkout(path: &str) -> String {
    format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))
}
