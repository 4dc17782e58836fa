//! The languages that have an SDK, and what tells their projects apart.

/// A value of `berth plugin new --lang`.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Go,
    Python,
    #[value(alias = "javascript")]
    Js,
    C,
}

impl Language {
    pub(crate) const ALL: [Self; 5] = [Self::Rust, Self::Go, Self::Python, Self::Js, Self::C];

    /// Its folder under `sdk/` and under `sdk/templates/`.
    pub(crate) fn folder(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Go => "go",
            Self::Python => "python",
            Self::Js => "js",
            Self::C => "c",
        }
    }

    /// The files that each show a folder to be a plugin in this language.
    pub(crate) fn markers(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &["Cargo.toml"],
            Self::Go => &["go.mod"],
            Self::Python => &["plugin.py"],
            Self::Js => &["plugin.js", "plugin.ts"],
            Self::C => &["plugin.c"],
        }
    }

    /// What runs a project's unit tests.
    pub fn test_command(self) -> &'static str {
        match self {
            Self::Rust => "cargo test",
            Self::Go => "go test",
            Self::Python => "python3 -m unittest",
            Self::Js => "node --test",
            Self::C => "make test",
        }
    }
}
