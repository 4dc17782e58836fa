//! One release's folder, and what the tests of its parts share.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use berth_tests::fleet::Binary;
use serde_json::Value;

use crate::support::checkout;

/// Statements about a release, one to a line. Later code may add to them, and must keep them all.
pub type Facts = BTreeSet<String>;

/// A folder of `tests/releases`.
pub struct Release {
    pub name: String,
}

impl Release {
    pub fn named(name: &str) -> Self {
        Self { name: name.into() }
    }

    pub fn all() -> Vec<Self> {
        let releases: Vec<_> = fs::read_dir(checkout("tests/releases"))
            .unwrap()
            .map(Result::unwrap)
            .filter(|entry| entry.path().is_dir())
            .map(|entry| Self::named(entry.file_name().to_str().unwrap()))
            .collect();
        assert!(!releases.is_empty(), "tests/releases has no release");
        releases
    }

    pub fn path(&self, file: &str) -> PathBuf {
        checkout(&format!("tests/releases/{}/{file}", self.name)).into()
    }

    pub fn text(&self, file: &str) -> String {
        fs::read_to_string(self.path(file))
            .unwrap_or_else(|error| panic!("{file} of release {}: {error}", self.name))
    }

    pub fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.text(file)).unwrap()
    }

    pub fn facts(&self, file: &str) -> Facts {
        self.text(file).lines().map(String::from).collect()
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn write_json(&self, file: &str, value: &Value) {
        self.write(file, format!("{value:#}\n"));
    }

    pub fn write_facts(&self, file: &str, facts: &Facts) {
        let lines: Vec<_> = facts.iter().map(String::as_str).collect();
        self.write(file, lines.join("\n") + "\n");
    }

    #[track_caller]
    pub fn assert_kept(&self, released: &Facts, today: &Facts) {
        assert!(!released.is_empty(), "{} has nothing to keep", self.name);
        let lost: Vec<_> = released.difference(today).collect();
        let added: Vec<_> = today.difference(released).collect();
        assert!(
            lost.is_empty(),
            "release {} had {lost:#?}\nwhich today's code lacks. It adds {added:#?}",
            self.name
        );
    }
}

/// A command of today's binary or of a release's.
pub fn command(binary: Binary, args: &[&str]) -> Command {
    let mut command = Command::new(binary.path);
    command
        .args(args)
        .stdin(Stdio::null())
        .env("XDG_CACHE_HOME", binary.cache)
        .env_remove("BERTH_LOG")
        .env_remove("BERTH_LOG_FORMAT");
    command
}

/// Copies the files of a folder that has no subfolders.
pub fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}
