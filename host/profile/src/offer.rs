//! The modules that a configuration would run: the plugin directory's, and those that it gives a source.

use std::path::{Path, PathBuf};

use berth_config::{Config, Error, Named};
use berth_plugin::digest;

use crate::catalog::{self, File, Files, Unavailable};
use crate::downloads::{Downloads, Remote};

enum Source {
    File(PathBuf),
    Remote(Remote),
}

/// The `source:` of each plugin that has one, by the plugin's name.
#[derive(Default)]
pub struct Offer(Vec<(String, Source)>);

impl Offer {
    /// A relative path starts at the folder of the configuration `file`.
    pub fn of(config: &Config, file: Option<&Path>) -> Result<Self, Error> {
        let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
        let mut sources = Vec::new();
        for settings in config.plugins() {
            let Some(Named { name: text, place }) = &settings.source else {
                continue;
            };
            let source = match text.strip_prefix("file://") {
                Some(path) => Source::File(folder.join(path)),
                None if text.contains("://") => Source::Remote(Remote {
                    address: text.parse().map_err(|cause| place.error(cause))?,
                    pin: settings.pin.clone(),
                    poll_interval: settings.poll_interval,
                }),
                None => Source::File(folder.join(text)),
            };
            sources.push((settings.plugin.name.clone(), source));
        }
        Ok(Self(sources))
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter_map(|(_, source)| match source {
            Source::File(path) => Some(path),
            Source::Remote(_) => None,
        })
    }

    pub fn remotes(&self) -> impl Iterator<Item = &Remote> {
        self.0.iter().filter_map(|(_, source)| match source {
            Source::File(_) => None,
            Source::Remote(remote) => Some(remote),
        })
    }

    /// The modules as they are now. None while a download has not answered yet.
    pub fn files(
        &self,
        config: &Config,
        in_folder: &Files,
        downloads: &Downloads,
    ) -> Option<Files> {
        let mut files = in_folder.clone();
        for profile in &config.profiles {
            for (name, file) in in_folder {
                files.insert(profile.own_name(name).into(), file.clone());
            }
        }
        for (name, source) in &self.0 {
            let file = match source {
                Source::File(path) => File::read(path),
                Source::Remote(remote) => File {
                    location: remote.address.to_string(),
                    wasm: downloads.latest(remote)?,
                },
            };
            files.insert(name.clone(), file);
        }
        for settings in config.plugins() {
            if let Some(pin) = &settings.pin {
                check_pin(&settings.plugin.name, pin, &mut files);
            }
        }
        Some(files)
    }
}

/// Marks the module as unavailable if it has another digest.
fn check_pin(name: &str, pin: &str, files: &mut Files) {
    let actual = match files.get(name) {
        Some(file) => file.digest().map(String::from),
        None => catalog::stock(name).map(digest),
    };
    if let Some(actual) = actual.filter(|actual| actual != pin) {
        let file = File {
            location: catalog::describe(name, files),
            wasm: Err(Unavailable::BreaksPin {
                actual,
                pin: pin.into(),
            }),
        };
        files.insert(name.into(), file);
    }
}
