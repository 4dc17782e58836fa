use std::path::{Path, PathBuf};

use berth_config::Config;
use berth_pipeline::Policy;
use berth_plugin::Module;

use crate::assemble::{Assembled, Fault, assemble};
use crate::catalog::{self, Compiler, Files, Origin};

#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub config: Option<PathBuf>,
    pub plugin_dir: Option<PathBuf>,
}

/// Remembers the last good configuration and the last good version of each module.
pub struct Loader {
    pub(crate) sources: Sources,
    compiler: Compiler,
    config: Config,
    files: Files,
    /// The latest configuration that could be read, though it may name a module that is yet to come.
    wanted: Config,
    /// What was wrong at the last reload, so that each fault is logged once.
    complaints: Vec<String>,
}

pub struct Listing {
    pub name: String,
    pub origin: Origin,
    pub module: Module,
}

impl Loader {
    /// Anything wrong is an error, since there is no last good version yet.
    pub fn open(sources: Sources, cache_dir: Option<&Path>) -> anyhow::Result<(Self, Policy)> {
        let config = sources.read_config()?;
        let files = sources.read_files()?;
        let mut compiler = Compiler::new(cache_dir)?;
        let Assembled { policy, warnings } =
            assemble(&config, true, &files, &mut compiler).map_err(|fault| fault.error)?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok((
            Self { sources, compiler, wanted: config.clone(), config, files, complaints: Vec::new() },
            policy,
        ))
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The last good policy once more, with instances of its own.
    pub fn policy(&mut self) -> anyhow::Result<Policy> {
        Ok(assemble(&self.config, false, &self.files, &mut self.compiler)
            .map_err(|fault| fault.error)?
            .policy)
    }

    /// Every module, enabled or not.
    pub fn list(&mut self) -> anyhow::Result<Vec<Listing>> {
        let names = catalog::names(&self.files);
        self.compiler.prepare(&names, &self.files);
        let listing = |name: &str| {
            let module = self.compiler.module(name, &self.files)?;
            Ok(Listing { name: name.to_owned(), origin: catalog::origin(name, &self.files), module })
        };
        names.into_iter().map(listing).collect()
    }

    /// Takes each change that is good, and logs the others. Returns None if nothing changed.
    pub fn reload(&mut self) -> Option<Policy> {
        let mut faults = Vec::new();
        match self.sources.read_config() {
            Ok(config) => self.wanted = config,
            Err(error) => faults.push(error),
        }
        let on_disk = self
            .sources
            .read_files()
            .map_err(|error| faults.push(error))
            .unwrap_or_else(|()| self.files.clone());
        let mut configs = vec![self.wanted.clone(), self.config.clone()];
        configs.dedup();
        let accepted = configs.into_iter().find_map(|config| {
            let (files, assembled) = self.assemble_around_faults(&config, &on_disk, &mut faults)?;
            Some((config, files, assembled))
        });
        self.complain(faults);

        let changed = accepted.filter(|(config, files, _)| (config, files) != (&self.config, &self.files));
        let policy = changed.map(|(config, files, Assembled { policy, warnings })| {
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            self.log_changes(&config, &files);
            (self.config, self.files) = (config, files);
            policy
        });
        self.compiler.keep_only([&self.files, &on_disk]);
        policy
    }

    /// Falls back on the last good version of each module that is at fault.
    fn assemble_around_faults(
        &mut self,
        config: &Config,
        on_disk: &Files,
        faults: &mut Vec<anyhow::Error>,
    ) -> Option<(Files, Assembled)> {
        let mut files = on_disk.clone();
        // Dropping a rule that the configuration asks for could place pods wrongly, which cannot be undone.
        let is_kept = |name: &str| {
            !on_disk.contains_key(name) && config.enables(name) && catalog::stock(name).is_none()
        };
        for (name, file) in self.files.iter().filter(|(name, _)| is_kept(name)) {
            faults.push(anyhow::anyhow!("{} is gone, and the configuration names it", file.path.display()));
            files.insert(name.clone(), file.clone());
        }
        loop {
            let Fault { plugin, error } =
                match assemble(config, *config != self.config, &files, &mut self.compiler) {
                    Ok(assembled) => return Some((files, assembled)),
                    Err(fault) => fault,
                };
            faults.push(error);
            let name = plugin.filter(|name| files.get(name) != self.files.get(name))?;
            match self.files.get(&name) {
                Some(last_good) => files.insert(name, last_good.clone()),
                None => files.remove(&name),
            };
        }
    }

    fn complain(&mut self, faults: Vec<anyhow::Error>) {
        let earlier = std::mem::take(&mut self.complaints);
        for cause in faults.iter().map(|fault| format!("{fault:#}")) {
            if !earlier.contains(&cause) && !self.complaints.contains(&cause) {
                tracing::error!(cause, "a change was refused; the last good version keeps running");
            }
            self.complaints.push(cause);
        }
    }

    fn log_changes(&self, config: &Config, files: &Files) {
        if *config != self.config {
            tracing::info!("reloaded the configuration");
            config
                .refusal_to_run
                .iter()
                .for_each(|it| tracing::warn!("`berth run` will refuse to start with this: {it}"));
        }
        for (plugin, _) in files.iter().filter(|(name, file)| self.files.get(*name) != Some(file)) {
            // A module that is not enabled is not compiled.
            if let Ok(module) = self.compiler.module(plugin, files) {
                tracing::info!(plugin, digest = module.digest(), "reloaded a module");
            }
        }
        for plugin in self.files.keys().filter(|name| !files.contains_key(*name)) {
            tracing::info!(plugin, "a module's file was removed");
        }
    }
}

impl Sources {
    fn read_config(&self) -> anyhow::Result<Config> {
        Ok(self.config.as_deref().map(berth_config::read).transpose()?.unwrap_or_default())
    }

    fn read_files(&self) -> anyhow::Result<Files> {
        Ok(self.plugin_dir.as_deref().map(catalog::read_dir).transpose()?.unwrap_or_default())
    }
}
