//! Loads a policy, and loads it again after each change.
//!
//! A change that is bad is refused on its own, so that the rest of a reload still takes effect. A bad
//! module falls back on its last good version, and a bad configuration on the last good one.

use std::path::PathBuf;

use berth_config::{Config, module_name};
use berth_monitor::LoadError;
use berth_pipeline::Policy;
use berth_plugin::Module;

use crate::assemble::{Assembled, assemble};
use crate::catalog::{self, Files};
use crate::compiler::Compiler;
use crate::downloads::Downloads;
use crate::fault::Fault;
use crate::offer::Offer;
use crate::sources::Sources;
use crate::supervision::{Rollback, Supervision};
use crate::versions::Versions;

/// Remembers the last good configuration and the last good version of each module.
pub struct Loader {
    pub(crate) sources: Sources,
    compiler: Compiler,
    /// The configuration and the modules that are in force.
    config: Config,
    files: Files,
    /// The latest configuration that could be read, though it may name a module that is yet to come.
    wanted: Config,
    in_folder: Files,
    downloads: Downloads,
    versions: Versions,
    supervision: Option<Supervision>,
    /// What was wrong at the last reload, so that each fault is logged once.
    load_errors: Vec<LoadError>,
    is_running: bool,
}

/// A module, for `plugin list`.
pub struct Listing {
    pub name: String,
    pub source: String,
    pub module: Module,
}

/// A configuration and modules that can run together.
struct Accepted {
    config: Config,
    files: Files,
    assembled: Assembled,
}

impl Loader {
    /// Anything wrong is an error, unless the state folder has a good version to fall back on.
    pub fn open(sources: Sources) -> anyhow::Result<(Self, Policy)> {
        let wanted = sources.read_config()?;
        let cache = |name| sources.cache_dir.as_ref().map(|dir| dir.join(name));
        let versions = Versions::open(sources.state_dir.as_ref().map(|dir| dir.join("versions")))?;
        let mut loader = Self {
            in_folder: sources.read_files()?,
            compiler: Compiler::new(cache("compiled").as_deref(), sources.monitor.clone())?,
            downloads: Downloads::new(cache("downloads")),
            supervision: sources.monitor.clone().map(Supervision::new),
            config: wanted.clone(),
            files: versions.files(),
            load_errors: Vec::new(),
            is_running: false,
            sources,
            wanted,
            versions,
        };
        loader.follow_addresses();
        loader.downloads.wait_for_first_answers();
        let offered = loader.offered(&loader.wanted).unwrap_or_default();
        // A saved version may have to stand in for its successor, and needs its own settings then.
        for (name, saved) in &loader.files {
            if offered.get(name) != Some(saved) {
                loader.versions.restore_config(name, &mut loader.config);
            }
        }
        let mut faults = Vec::new();
        let Some(accepted) = loader.choose(&mut faults) else {
            return Err(faults.pop().map_or_else(
                || anyhow::anyhow!("no policy could be loaded"),
                |it| it.error,
            ));
        };
        loader.report(faults);
        let policy = loader.adopt(accepted);
        Ok((loader, policy))
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The last good policy once more, with instances of its own.
    pub fn policy(&mut self) -> anyhow::Result<Policy> {
        Ok(
            assemble(&self.config, false, &self.files, &mut self.compiler)
                .map_err(|fault| fault.error)?
                .policy,
        )
    }

    /// Every module, enabled or not.
    pub fn list(&mut self) -> anyhow::Result<Vec<Listing>> {
        let names = catalog::names(&self.files);
        self.compiler.prepare(&names, &self.files);
        let listing = |name: &str| {
            let module = self.compiler.module(name, &self.files)?;
            Ok(Listing {
                name: name.to_owned(),
                source: catalog::source(name, &self.files).into(),
                module,
            })
        };
        names.into_iter().map(listing).collect()
    }

    /// Takes each change that is good, and logs the others. Returns None if nothing changed.
    pub fn reload(&mut self) -> Option<Policy> {
        let mut faults = Vec::new();
        if let Some(supervision) = &mut self.supervision {
            supervision.review(&mut self.versions, &self.files, &self.wanted);
        }
        match self.reread_config() {
            Ok(config) => self.wanted = config,
            Err(error) => faults.push(Fault {
                plugin: None,
                error,
            }),
        }
        match self.sources.read_files() {
            Ok(files) => self.in_folder = files,
            Err(error) => faults.push(Fault {
                plugin: None,
                error,
            }),
        }
        for (old, new) in self.wanted.renamed_since(&self.config) {
            self.versions.carry_over(old, new);
        }
        self.follow_addresses();
        let accepted = self.choose(&mut faults);
        self.report(faults);

        let changed = accepted.filter(|it| (&it.config, &it.files) != (&self.config, &self.files));
        let policy = changed.map(|accepted| {
            self.log_changes(&accepted.config, &accepted.files);
            self.adopt(accepted)
        });
        let offered = self.offered(&self.wanted).unwrap_or_default();
        self.compiler.keep_only([&self.files, &offered]);
        policy
    }

    /// The rollbacks since the last call, for the events that report them.
    pub fn take_rollbacks(&mut self) -> Vec<Rollback> {
        match &mut self.supervision {
            Some(supervision) => supervision.take_rollbacks(),
            None => Vec::new(),
        }
    }

    /// Whether a download or a failing plugin calls for a reload, though no file has changed.
    pub(crate) fn has_news(&self) -> bool {
        self.downloads.has_news() || self.supervision.as_ref().is_some_and(Supervision::has_news)
    }

    /// Every file whose change calls for a reload.
    pub(crate) fn watched_paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.sources.config.clone());
        for offer in self.offers() {
            paths.extend(offer.paths().cloned());
        }
        if let Some(dir) = &self.sources.plugin_dir {
            paths.extend(catalog::module_paths(dir).unwrap_or_default().into_values());
        }
        paths
    }

    fn reread_config(&self) -> anyhow::Result<Config> {
        let config = self.sources.read_config()?;
        let is = self.config.role.describe();
        let wants = config.role.describe();
        anyhow::ensure!(
            is == wants,
            "the configuration is now for {wants}, and this process is {is}"
        );
        Ok(config)
    }

    /// Puts what was accepted in force.
    fn adopt(
        &mut self,
        Accepted {
            config,
            files,
            assembled,
        }: Accepted,
    ) -> Policy {
        let Assembled {
            mut policy,
            warnings,
        } = assembled;
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        if let Some(supervision) = &mut self.supervision {
            supervision.observe(&mut policy);
        }
        let plugins = policy.profiles.iter().flat_map(|profile| &profile.plugins);
        // A shadow has decided nothing, so it is no version to go back to.
        let is_enforced = |name: &&str| !config.plugin(name).is_some_and(|it| it.is_shadow);
        self.versions.note_running(
            plugins
                .map(|spec| &**spec.plugin.name())
                .filter(is_enforced),
            &config,
            &files,
        );
        self.config = config;
        self.files = files;
        self.is_running = true;
        policy
    }

    /// Of the wanted configuration and of the one in force. `read_config` has checked both.
    fn offers(&self) -> [Offer; 2] {
        [&self.wanted, &self.config].map(|config| self.sources.offer(config).unwrap_or_default())
    }

    fn follow_addresses(&mut self) {
        let offers = self.offers();
        let remotes: Vec<_> = offers.iter().flat_map(Offer::remotes).cloned().collect();
        self.downloads.follow_only(&remotes);
    }

    fn offered(&self, config: &Config) -> Option<Files> {
        self.sources
            .offer(config)
            .ok()?
            .files(config, &self.in_folder, &self.downloads)
    }

    /// The wanted configuration if it can run, and otherwise the last good one.
    fn choose(&mut self, faults: &mut Vec<Fault>) -> Option<Accepted> {
        let mut configs = vec![self.wanted.clone(), self.config.clone()];
        configs.dedup();
        configs.into_iter().find_map(|mut config| {
            let mut files = self.offered(&config)?;
            if config == self.wanted {
                self.versions.clear_rollbacks(&config, &files);
            }
            for (name, note) in self.versions.go_back(&mut config, &mut files, &self.files) {
                faults.push(Fault {
                    plugin: Some(name),
                    error: anyhow::anyhow!(note),
                });
            }
            self.assemble_around_faults(config, files, faults)
        })
    }

    /// Falls back on the last good version of each module that is at fault.
    fn assemble_around_faults(
        &mut self,
        mut config: Config,
        mut files: Files,
        faults: &mut Vec<Fault>,
    ) -> Option<Accepted> {
        // Dropping a rule that the configuration asks for could place pods wrongly, which cannot be undone.
        for (name, file) in &self.files {
            if !files.contains_key(name) && config.enables(name) && catalog::stock(name).is_none() {
                let error =
                    anyhow::anyhow!("{} is gone, and the configuration names it", file.location);
                faults.push(Fault {
                    plugin: Some(name.clone()),
                    error,
                });
                files.insert(name.clone(), file.clone());
            }
        }
        loop {
            let is_new = !self.is_running || config != self.config;
            let fault = match assemble(&config, is_new, &files, &mut self.compiler) {
                Ok(assembled) => {
                    return Some(Accepted {
                        config,
                        files,
                        assembled,
                    });
                }
                Err(fault) => fault,
            };
            let name = fault.plugin.clone();
            faults.push(fault);
            let name = name?;
            let is_shadow = config.plugin(&name).is_some_and(|it| it.is_shadow);
            match self.files.get(&name) {
                Some(last_good) if files.get(&name) != Some(last_good) => {
                    // The new settings are for the new module. They may even enforce what was a shadow.
                    config.copy_plugin(&name, &self.config);
                    files.insert(name, last_good.clone());
                }
                // A scheduler can do without a plugin that decides nothing.
                _ if is_shadow && self.supervision.is_some() => {
                    let module = module_name(&name);
                    let is_shared = module != name && files.contains_key(module);
                    config.leave_out(&name, is_shared || catalog::stock(&name).is_some());
                    files.remove(&name);
                }
                None if self.is_running => _ = files.remove(&name)?,
                _ => return None,
            }
        }
    }

    /// Logs the faults that are new, and shows all of them in the monitor.
    fn report(&mut self, faults: Vec<Fault>) {
        let earlier = std::mem::take(&mut self.load_errors);
        for Fault { plugin, error } in faults {
            let error = LoadError {
                plugin,
                message: format!("{error:#}"),
            };
            if self.load_errors.contains(&error) {
                continue;
            }
            if !earlier.contains(&error) {
                tracing::error!(
                    cause = error.message,
                    "a change was refused; the last good version keeps running"
                );
            }
            self.load_errors.push(error);
        }
        if let Some(monitor) = &self.sources.monitor {
            monitor.set_load_errors(self.load_errors.clone());
        }
    }

    fn log_changes(&self, config: &Config, files: &Files) {
        if *config != self.config {
            tracing::info!("reloaded the configuration");
        }
        if config.needs_restart_from(&self.config) {
            tracing::warn!(
                "leader election, the kubeconfig and the servers' settings change only at a restart"
            );
        }
        for (plugin, _) in files
            .iter()
            .filter(|(name, file)| self.files.get(*name) != Some(file))
        {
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
