//! Installs tools in the cache, one folder for each. `./dev` uses the same folders, marks and lock.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, ensure};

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
    pub(crate) fn ask(&self, program: &str, arguments: &[&str]) -> Option<String> {
        let output = self
            .command(program)
            .args(arguments)
            .output()
            .ok()
            .filter(|it| it.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().into())
    }

    /// Runs `install` on the folder unless an earlier run finished. Returns the folder.
    pub(crate) fn install(
        &self,
        name: &str,
        what: &str,
        install: impl FnOnce(&Path) -> anyhow::Result<()>,
    ) -> anyhow::Result<PathBuf> {
        let (folder, unfinished) = (
            self.folder(name),
            self.folder(&format!("{name}.unfinished")),
        );
        let is_installed = || folder.exists() && !unfinished.exists();
        if is_installed() {
            return Ok(folder);
        }
        confirm(&format!("{what} in {}", folder.display()))?;
        fs::create_dir_all(&self.cache)
            .with_context(|| format!("cannot create {}", self.cache.display()))?;
        let lock = fs::File::create(self.folder("install.lock"))?;
        lock.lock()?;
        if !is_installed() {
            fs::write(&unfinished, "")?;
            let _ = fs::remove_dir_all(&folder);
            install(&folder)?;
            fs::remove_file(&unfinished)?;
        }
        Ok(folder)
    }

    /// Installs packages from conda-forge, and puts their programs on the path.
    pub(crate) fn conda(&mut self, name: &str, packages: &[&str]) -> anyhow::Result<()> {
        let is_there =
            self.folder(name).exists() && !self.folder(&format!("{name}.unfinished")).exists();
        let installer = ["micromamba", "mamba", "conda"]
            .into_iter()
            .find(|it| is_there || self.ask(it, &["--version"]).is_some());
        let installer = installer.context("found no micromamba, mamba or conda")?;
        let folder = self.install(
            name,
            &format!("{} from conda-forge", packages.join(" ")),
            |folder| {
                let mut create = self.command(installer);
                create
                    .env("MAMBA_ROOT_PREFIX", self.folder("mamba"))
                    .args(["create", "--quiet", "--yes", "--prefix"]);
                run(create
                    .arg(folder)
                    .args(["--override-channels", "--channel", "conda-forge"])
                    .args(packages))
            },
        )?;
        self.add_to_path(folder.join("bin"));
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

/// Standard output is for Berth's results, so the program's goes to standard error.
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
