//! Splits files, folders and standard input into objects.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_cluster::DecodeError;
use berth_config::text;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use serde_saphyr::Spanned;
use serde_saphyr::options::DuplicateKeyPolicy;
use walkdir::WalkDir;

use crate::Error;
use crate::inventory::{Item, drop_nulls, set};
use crate::objects::KNOWN_KINDS;

const MAX_FILE_BYTES: u64 = 4 << 30;
const MAX_LIST_DEPTH: usize = 8;

pub fn read(paths: &[PathBuf], sink: &mut dyn FnMut(Item)) -> Result<(), Error> {
    let mut reader = Reader {
        file: "".into(),
        in_folder: false,
        generated_names: 0,
        sink,
    };
    for path in paths {
        reader.in_folder = path.is_dir();
        let files = if reader.in_folder {
            files_under(path)?
        } else {
            vec![path.clone()]
        };
        files.iter().try_for_each(|file| reader.read_file(file))?;
    }
    Ok(())
}

fn files_under(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let is_visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_visible)
    {
        let entry = entry.map_err(|error| Error(error.to_string()))?;
        let extension = entry
            .path()
            .extension()
            .unwrap_or_default()
            .to_ascii_lowercase();
        if entry.file_type().is_file()
            && ["yaml", "yml", "json"]
                .iter()
                .any(|known| extension == *known)
        {
            files.push(entry.into_path());
        }
    }
    if files.is_empty() {
        return Err(Error(format!(
            "{}: it has no .yaml, .yml or .json files",
            folder.display()
        )));
    }
    Ok(files)
}

struct Reader<'a> {
    file: Arc<str>,
    /// A folder often has other YAML files beside its manifests.
    in_folder: bool,
    generated_names: usize,
    sink: &'a mut dyn FnMut(Item),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Kubernetes object")]
struct Header<'a> {
    api_version: Option<String>,
    kind: Option<String>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    #[serde(borrow)]
    items: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a map")]
struct Metadata {
    name: Option<String>,
    generate_name: Option<String>,
    namespace: Option<String>,
}

/// Finds the lines of parts of a text, which must be asked for in order.
struct Lines<'a> {
    rest: &'a str,
    line: u64,
}

impl Lines<'_> {
    fn of(&mut self, part: &str) -> u64 {
        let offset = part
            .as_ptr()
            .addr()
            .saturating_sub(self.rest.as_ptr().addr());
        if let Some((passed, rest)) = self.rest.split_at_checked(offset) {
            self.line += passed.bytes().filter(|byte| *byte == b'\n').count() as u64;
            self.rest = rest;
        }
        self.line
    }
}

impl Reader<'_> {
    fn read_file(&mut self, path: &Path) -> Result<(), Error> {
        let text = if path == "-" {
            self.file = "standard input".into();
            text::read(std::io::stdin().lock(), MAX_FILE_BYTES)
        } else {
            self.file = path.display().to_string().into();
            text::read_file(path, MAX_FILE_BYTES)
        };
        let text = text.map_err(|cause| Error(format!("{}: {cause}", self.file)))?;

        let mut json_error = None;
        if text.trim_start().starts_with(['{', '[']) {
            match serde_json::Deserializer::from_str(&text)
                .into_iter()
                .collect::<Result<Vec<&RawValue>, _>>()
            {
                Ok(documents) => {
                    let mut lines = Lines {
                        rest: &text,
                        line: 1,
                    };
                    return documents
                        .iter()
                        .try_for_each(|it| self.document(it.get(), None, &mut lines, 0));
                }
                Err(error) => {
                    json_error = Some(self.error(
                        error.line() as u64,
                        format!("column {}: {}", error.column(), cause_of(error)),
                    ))
                }
            }
        }
        // YAML may start with a brace too.
        for mut document in self
            .parse_yaml(&text)
            .map_err(|error| json_error.unwrap_or(error))?
        {
            drop_nulls(&mut document.value);
            let mut lines = Lines {
                rest: "",
                line: document.referenced.line(),
            };
            self.document(&document.value.to_string(), None, &mut lines, 0)?;
        }
        Ok(())
    }

    fn parse_yaml(&self, text: &str) -> Result<Vec<Spanned<Value>>, Error> {
        let options = serde_saphyr::options! {
            budget: text::yaml_budget(text), strict_booleans: true, duplicate_keys: DuplicateKeyPolicy::LastWins, with_snippet: false,
        };
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
            let (line, cause) = text::yaml_complaint(&error);
            self.error(line.unwrap_or(1), cause)
        })
    }

    /// `implied` is the kind of the items of a list such as a PodList, which state none.
    fn document(
        &mut self,
        json: &str,
        implied: Option<&str>,
        lines: &mut Lines,
        depth: usize,
    ) -> Result<(), Error> {
        let line = lines.of(json);
        if json.starts_with('[') && depth < MAX_LIST_DEPTH {
            let items: Vec<&RawValue> =
                serde_json::from_str(json).map_err(|error| self.error(line, cause_of(error)))?;
            return items
                .iter()
                .try_for_each(|item| self.document(item.get(), implied, lines, depth + 1));
        }
        let header = if json.starts_with('{') {
            serde_json::from_str(json)
        } else {
            Ok(Header::default())
        };
        let header: Header = header.map_err(|error| self.error(line, cause_of(error)))?;
        let kind = match (&header.api_version, &header.kind, implied) {
            (Some(version), Some(kind), _) => format!("{version}/{kind}"),
            (_, _, Some(implied)) => implied.to_owned(),
            (_, None, _) if self.in_folder && depth == 0 => {
                tracing::warn!("{}", self.error(line, "passed over, since it has no kind"));
                return Ok(());
            }
            _ => {
                return Err(self.error(
                    line,
                    "expected a Kubernetes object, with an apiVersion and a kind",
                ));
            }
        };
        match (kind.strip_suffix("List"), header.items) {
            (Some(of), Some(items)) if depth < MAX_LIST_DEPTH => self.document(
                items.get(),
                (!of.ends_with('/')).then_some(of),
                lines,
                depth + 1,
            ),
            (Some(_), None) => Ok(()),
            _ => self.object(kind, header.metadata, json, line),
        }
    }

    fn object(
        &mut self,
        kind: String,
        metadata: Option<&RawValue>,
        json: &str,
        line: u64,
    ) -> Result<(), Error> {
        let short = kind.rsplit('/').next().unwrap_or_default();
        let is_namespaced = KNOWN_KINDS
            .iter()
            .find(|(known, _)| *known == kind)
            .map(|(_, is_namespaced)| *is_namespaced);
        if let Some(known) = is_namespaced.is_none().then(|| look_alike(&kind)).flatten() {
            tracing::warn!(
                "{}",
                self.error(line, format!("{kind} is not {known}, and is passed over"))
            );
        }
        let metadata = match serde_json::from_str(metadata.map_or("{}", RawValue::get)) {
            Ok(Metadata {
                name: None,
                generate_name: None,
                ..
            })
            | Err(_)
                if is_namespaced.is_none() =>
            {
                return Ok(());
            }
            Ok(metadata) => metadata,
            Err(error) => {
                return Err(self.error(line, format!("{short}: metadata: {}", cause_of(error))));
            }
        };

        let written_namespace = metadata.namespace.unwrap_or_default();
        let namespace = match is_namespaced {
            Some(true) if written_namespace.is_empty() => "default".into(),
            Some(false) => String::new(),
            _ => written_namespace.clone(),
        };
        let is_complete = metadata.name.is_some() && namespace == written_namespace;
        let name = metadata.name.filter(|name| !name.is_empty()).or_else(|| {
            self.generated_names += 1;
            Some(format!(
                "{}{}",
                metadata.generate_name?, self.generated_names
            ))
        });
        let name =
            name.ok_or_else(|| self.error(line, format!("{short}: metadata.name is missing")))?;
        let mut item = Item {
            kind,
            namespace,
            name,
            json: json.to_owned(),
            file: self.file.clone(),
            line,
            order: 0,
        };
        if !is_complete || json.contains("null") {
            let mut value = item.value()?;
            set(&mut value, &["metadata", "name"], &*item.name);
            set(
                &mut value,
                &["metadata", "namespace"],
                Some(&*item.namespace).filter(|it| !it.is_empty()),
            );
            drop_nulls(&mut value);
            item.json = value.to_string();
        }
        (self.sink)(item);
        Ok(())
    }

    fn error(&self, line: u64, cause: impl std::fmt::Display) -> Error {
        Error(format!("{}:{line}: {cause}", self.file))
    }
}

/// The known kind that was probably meant: one with this name, or a near one in this API version.
fn look_alike(kind: &str) -> Option<&'static str> {
    let (version, name) = kind.rsplit_once('/')?;
    KNOWN_KINDS.iter().map(|(known, _)| *known).find(|known| {
        known
            .rsplit_once('/')
            .is_some_and(|(known_version, known_name)| {
                known_name == name
                    || known_version == version
                        && berth_config::nearest(name, [known_name]).is_some()
            })
    })
}

fn cause_of(error: serde_json::Error) -> String {
    DecodeError::from(error).cause
}
