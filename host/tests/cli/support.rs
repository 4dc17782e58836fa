//! Runs the binary in a scratch folder.

use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const BERTH: &str = env!("CARGO_BIN_EXE_berth");

/// The working directory of the commands, so that messages have short, stable paths.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BERTH);
        command
            .args(args)
            .current_dir(self.path())
            .stdin(Stdio::null());
        // Tests share compiled plugins with each other, but not with the user.
        command
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .env_remove("BERTH_LOG");
        command
    }

    pub fn berth(&self, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(args))
    }

    pub fn berth_with_stdin(&self, args: &[&str], input: impl AsRef<[u8]>) -> Outcome {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_ref()).unwrap();
        stdin.rewind().unwrap();
        Outcome::of(self.command(args).stdin(stdin))
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        &self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.success()).unwrap()
    }

    /// The message of a command that must have failed, and printed no result.
    #[track_caller]
    pub fn failure(&self) -> &str {
        assert_eq!(
            (self.code, self.stdout.as_str()),
            (Some(1), ""),
            "{}",
            self.stderr
        );
        self.stderr.trim_end()
    }
}

/// A path in the checkout.
pub fn checkout(path: &str) -> String {
    format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The placements of `simulate -o json`, each as `namespace/pod node` or `namespace/pod: message`.
pub fn placements(outcome: &Outcome) -> Vec<String> {
    let describe = |placement: &Value| match (
        placement["pod"].as_str().unwrap(),
        placement["node"].as_str(),
    ) {
        (pod, Some(node)) => format!("{pod} {node}"),
        (pod, None) => format!("{pod}: {}", placement["message"].as_str().unwrap()),
    };
    outcome.json()["placements"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}
