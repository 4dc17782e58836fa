//! Runs build tools, and installs missing ones in the cache, each in a folder of its own.
//!
//! `./dev` uses the same folders, `.unfinished` files and lock, so the two share what they install.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, ensure};

/// The programs that a build can run: those on the user's PATH, and those installed in the cache.
pub struct Tools {
    cache: PathBuf,
    /// Searched before the user's own PATH.
    added: Vec<PathBuf>,
}

impl Tools {
    pub fn new(cache: PathBuf) -> Self {
        Self {
            cache,
            added: Vec::new(),
        }
    }

    pub(crate) fn add_to_path(&mut self, bin: PathBuf) {
        if !self.added.contains(&bin) {
            self.added.insert(0, bin);
        }
    }

    pub(crate) fn folder(&self, name: &str) -> PathBuf {
        self.cache.join(name)
    }

    /// A command that finds the installed tools first.
    pub(crate) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let own = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(self.added.iter().cloned().chain(env::split_paths(&own)));
        let mut command = Command::new(program);
        command
            .env("PATH", path.unwrap_or(own))
            .stdin(Stdio::null());
        command
    }

    /// What a program prints, if it is there and succeeds.
    pub(crate) fn output_of(&self, program: &str, arguments: &[&str]) -> Option<String> {
        let output = self
            .command(program)
            .args(arguments)
            .output()
            .ok()
            .filter(|it| it.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().into())
    }

    pub(crate) fn has(&self, program: &str) -> bool {
        self.output_of(program, &["--version"]).is_some()
    }

    /// The first installer of conda packages that is on the path.
    pub(crate) fn find_conda(&self) -> Option<&'static str> {
        ["micromamba", "mamba", "conda"]
            .into_iter()
            .find(|it| self.has(it))
    }

    /// A file that exists while a tool is being installed, and stays if that is interrupted.
    fn unfinished_mark(&self, name: &str) -> PathBuf {
        self.folder(&format!("{name}.unfinished"))
    }

    fn is_installed(&self, name: &str) -> bool {
        self.folder(name).exists() && !self.unfinished_mark(name).exists()
    }

    /// Returns a tool's folder, after running `install` on it unless an earlier run finished.
    ///
    /// `what` describes the tool when the user is asked for consent.
    pub(crate) fn install(
        &self,
        name: &str,
        what: &str,
        install: impl FnOnce(&Path) -> anyhow::Result<()>,
    ) -> anyhow::Result<PathBuf> {
        let folder = self.folder(name);
        if self.is_installed(name) {
            return Ok(folder);
        }
        confirm(&format!("{what} in {}", folder.display()))?;
        fs::create_dir_all(&self.cache)
            .with_context(|| format!("cannot create {}", self.cache.display()))?;
        let lock = fs::File::create(self.folder("install.lock"))?;
        lock.lock()?;
        // Another process may have installed it while this one waited for the lock.
        if !self.is_installed(name) {
            let unfinished = self.unfinished_mark(name);
            fs::write(&unfinished, "")?;
            let _ = fs::remove_dir_all(&folder);
            install(&folder)?;
            fs::remove_file(&unfinished)?;
        }
        Ok(folder)
    }

    /// Installs packages from conda-forge, and puts their programs on the path.
    pub(crate) fn conda(&mut self, name: &str, packages: &[&str]) -> anyhow::Result<()> {
        if !self.is_installed(name) {
            let installer = self
                .find_conda()
                .context("found no micromamba, mamba or conda")?;
            let what = format!("{} from conda-forge", packages.join(" "));
            self.install(name, &what, |folder| {
                run(self
                    .command(installer)
                    .env("MAMBA_ROOT_PREFIX", self.folder("mamba"))
                    .args(["create", "--quiet", "--yes", "--prefix"])
                    .arg(folder)
                    .args(["--override-channels", "--channel", "conda-forge"])
                    .args(packages))
            })?;
        }
        self.add_to_path(self.folder(name).join("bin"));
        Ok(())
    }
}

/// Asks on a terminal, and goes ahead without one.
fn confirm(what: &str) -> anyhow::Result<()> {
    if !io::stdin().is_terminal() {
        return Ok(writeln!(io::stderr(), "Installing {what}.")?);
    }
    write!(io::stderr(), "Install {what}? [Y/n] ")?;
    let mut answer = String::new();
    let has_answered = io::stdin().read_line(&mut answer)? > 0;
    ensure!(
        has_answered && ["", "y", "yes"].contains(&&*answer.trim().to_lowercase()),
        "you chose not to install it"
    );
    Ok(())
}

/// Runs a command to its end. Its output goes to standard error, as standard output is for results.
pub(crate) fn run(command: &mut Command) -> anyhow::Result<()> {
    let program: OsString = Path::new(command.get_program())
        .file_name()
        .unwrap_or_default()
        .into();
    let status = command
        .stdout(io::stderr())
        .status()
        .with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(status.success(), "{} failed", program.display());
    Ok(())
}
