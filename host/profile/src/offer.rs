//! The modules that a configuration would run: the plugin directory's, and those that it gives a source.

use std::path::{Path, PathBuf};

use berth_config::{Config, Error, Named, PluginConfig};
use berth_plugin::digest;

use crate::catalog::{self, File, Files};
use crate::downloads::{Downloads, Wanted};

enum Source {
    File(PathBuf),
    Remote(Wanted),
}

/// The `source:` of each plugin that has one.
#[derive(Default)]
pub struct Offer(Vec<(String, Source)>);

impl Offer {
    /// A path counts from the folder of the configuration file.
    pub fn of(config: &Config, file: Option<&Path>) -> Result<Self, Error> {
        let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
        let sourced = config
            .plugins()
            .filter_map(|it| Some((it, it.source.as_ref()?)));
        let sources = sourced.map(
            |(PluginConfig { plugin, pin, .. }, Named { name: text, place })| {
                let source = match text.strip_prefix("file://") {
                    None if text.contains("://") => Source::Remote((
                        text.parse().map_err(|cause| place.error(cause))?,
                        pin.clone(),
                    )),
                    path => Source::File(folder.join(path.unwrap_or(text))),
                };
                Ok((plugin.name.clone(), source))
            },
        );
        sources.collect::<Result<_, _>>().map(Self)
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter_map(|(_, source)| {
            if let Source::File(path) = source {
                Some(path)
            } else {
                None
            }
        })
    }

    pub fn addresses(&self) -> impl Iterator<Item = &Wanted> {
        self.0.iter().filter_map(|(_, source)| {
            if let Source::Remote(wanted) = source {
                Some(wanted)
            } else {
                None
            }
        })
    }

    /// None while a download has not answered yet. A module that breaks its pin counts as unreadable.
    pub fn files(
        &self,
        config: &Config,
        in_folder: &Files,
        downloads: &Downloads,
    ) -> Option<Files> {
        let mut files = in_folder.clone();
        for (name, source) in &self.0 {
            let file = match source {
                Source::File(path) => File::read(path),
                Source::Remote(wanted) => File {
                    location: wanted.0.to_string(),
                    wasm: downloads.latest(wanted)?,
                },
            };
            files.insert(name.clone(), file);
        }
        for (name, pin) in config
            .plugins()
            .filter_map(|it| Some((&it.plugin.name, it.pin.as_ref()?)))
        {
            let actual = match files.get(name) {
                Some(file) => file.digest().map(String::from),
                None => catalog::stock(name).map(digest),
            };
            if let Some(actual) = actual.filter(|actual| actual != pin) {
                let wasm = Err(format!(
                    "its digest is {actual}, and the configuration pins {pin}"
                ));
                files.insert(
                    name.clone(),
                    File {
                        location: catalog::describe(name, &files),
                        wasm,
                    },
                );
            }
        }
        Some(files)
    }
}
