//! Splits files, folders and standard input into objects.
//!
//! A file is a stream of JSON or YAML documents, each of which is an object or a list of objects.
//! JSON is not decoded further than each object's kind and name, because snapshots are large.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_cluster::{DecodeError, Kind};
use berth_config::text;
use serde::Deserialize;

use serde_json::value::RawValue;
use serde_saphyr::Spanned;
use serde_saphyr::options::DuplicateKeyPolicy;
use walkdir::WalkDir;

use crate::error::{Cause, Error};
use crate::inventory::Item;
use crate::json::{drop_nulls, set};
use crate::objects::KNOWN_KINDS;
use crate::yaml::Json;

const MAX_FILE_BYTES: u64 = 4 << 30;
const MAX_LIST_DEPTH: usize = 8;

/// Hands each object to `sink`, in the order of the input. `namespace` is for those that state none.
pub fn read(paths: &[PathBuf], namespace: &str, sink: &mut dyn FnMut(Item)) -> Result<(), Error> {
    let mut reader = Reader {
        file: "".into(),
        namespace,
        in_folder: false,
        in_list: false,
        passed_over: None,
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
        for file in &files {
            reader.read_file(file)?;
            if let Some(line) = reader.passed_over.take() {
                tracing::warn!(
                    "{}",
                    reader.error(line, "passed over, since it has no kind")
                );
            }
        }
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
        let entry = entry.map_err(Error::Folder)?;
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
        return Err(Error::NoManifests(folder.to_owned()));
    }
    Ok(files)
}

struct Reader<'a> {
    file: Arc<str>,
    namespace: &'a str,
    /// Whether the file was found in a folder, where YAML that is no manifest is common.
    in_folder: bool,
    /// Whether the document in hand is an item of a Kubernetes list, and so must be an object.
    in_list: bool,
    /// The line of the file's first document that is no object.
    passed_over: Option<u64>,
    /// Counts the objects that had only a `generateName`, to give each a name of its own.
    generated_names: usize,
    sink: &'a mut dyn FnMut(Item),
}

/// Enough of a document to tell an object from a list.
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

/// Finds the line on which a slice of a file's text starts. Slices must be asked for in order.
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
        let text = text.map_err(|cause| Error::File {
            file: self.file.clone(),
            cause: cause.into(),
        })?;
        let text = without_logs(text);
        if text.trim_start().is_empty() {
            // This is all that a failed `helm template` or `kubectl get` leaves.
            tracing::warn!("{} is empty", self.file);
        }

        if !text.trim_start().starts_with(['{', '[']) {
            let documents = self.parse_yaml(&text)?;
            drop(text);
            return self.yaml_documents(documents);
        }
        let documents = serde_json::Deserializer::from_str(&text).into_iter();
        let error = match documents.collect::<Result<Vec<_>, _>>() {
            Ok(documents) => return self.json_documents(&text, &documents),
            Err(error) => error,
        };
        // YAML may start with a brace too, but what is cut short as JSON is cut short as YAML.
        if !error.is_eof()
            && let Ok(documents) = self.parse_yaml(&text)
        {
            return self.yaml_documents(documents);
        }
        let line = error.line() as u64;
        Err(self.error(
            line,
            format!("column {}: {}", error.column(), cause_of(error)),
        ))
    }

    fn json_documents(&mut self, text: &str, documents: &[&RawValue]) -> Result<(), Error> {
        let mut lines = Lines {
            rest: text,
            line: 1,
        };
        for document in documents {
            self.document(document.get(), None, &mut lines, 0)?;
        }
        Ok(())
    }

    fn yaml_documents(&mut self, documents: Vec<Spanned<Json>>) -> Result<(), Error> {
        for document in documents {
            // Its JSON is no slice of the file, so everything in it gets the document's line.
            let mut lines = Lines {
                rest: "",
                line: document.referenced.line(),
            };
            self.document(&document.value.0, None, &mut lines, 0)?;
        }
        Ok(())
    }

    fn parse_yaml(&self, text: &str) -> Result<Vec<Spanned<Json>>, Error> {
        let options = serde_saphyr::options! {
            budget: text::yaml_budget(text),
            // kubectl reads YAML 1.1, in which `yes` is true and `0644` is octal.
            strict_booleans: false,
            legacy_octal_numbers: true,
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            with_snippet: false,
        };
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
            let (line, cause) = text::yaml_complaint(&error);
            self.error(line.unwrap_or(1), cause)
        })
    }

    /// Reads an object, or each item of a list.
    ///
    /// `implied` is the kind for items that state none, as those of a PodList do not.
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
            for item in items {
                self.document(item.get(), implied, lines, depth + 1)?;
            }
            return Ok(());
        }
        let header = if json.starts_with('{') {
            serde_json::from_str(json)
        } else {
            Ok(Header::default())
        };
        let may_be_anything = self.in_folder && !self.in_list;
        let header: Header = match header {
            Ok(header) => header,
            Err(_) if may_be_anything && !json.contains("\"metadata\"") => Header::default(),
            Err(error) => return Err(self.error(line, cause_of(error))),
        };
        let kind = match (&header.api_version, &header.kind, implied) {
            (Some(version), Some(kind), _) => format!("{version}/{kind}"),
            (_, _, Some(implied)) => implied.to_owned(),
            (_, None, _) if may_be_anything => {
                self.passed_over.get_or_insert(line);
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
            (Some(item_kind), Some(items)) if depth < MAX_LIST_DEPTH => {
                // A plain `v1/List` implies nothing about its items.
                let implied = (!item_kind.ends_with('/')).then_some(item_kind);
                let was_in_list = std::mem::replace(&mut self.in_list, true);
                self.document(items.get(), implied, lines, depth + 1)?;
                self.in_list = was_in_list;
                Ok(())
            }
            // A source of outside data may have a name such as PriceList.
            (Some(_), None) if !kind.starts_with(Kind::DATA_API_VERSION) => Ok(()),
            _ => self.object(kind, header.metadata, json, line),
        }
    }

    /// Settles the name and the namespace of one object, and hands it to the sink.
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
        let is_known = is_namespaced.is_some();
        if !is_known && let Some(known) = look_alike(&kind) {
            let warning = self.error(line, format!("{kind} is not {known}, and is passed over"));
            tracing::warn!("{warning}");
        }
        // An unknown kind with no name may be no API object at all, such as a Kustomization.
        let metadata: Metadata = match serde_json::from_str(metadata.map_or("{}", RawValue::get)) {
            Ok(metadata) => metadata,
            Err(_) if !is_known => return Ok(()),
            Err(error) => {
                return Err(self.error(line, format!("{short}: metadata: {}", cause_of(error))));
            }
        };
        if !is_known && metadata.name.is_none() && metadata.generate_name.is_none() {
            return Ok(());
        }

        let written_namespace = metadata.namespace.unwrap_or_default();
        let namespace = match is_namespaced {
            Some(true) if written_namespace.is_empty() => self.namespace.into(),
            Some(false) => String::new(),
            _ => written_namespace.clone(),
        };
        let is_complete = metadata.name.is_some() && namespace == written_namespace;
        let name = match (metadata.name, metadata.generate_name) {
            (Some(name), _) if !name.is_empty() => name,
            (_, Some(prefix)) => {
                self.generated_names += 1;
                format!("{prefix}{}", self.generated_names)
            }
            _ => return Err(self.error(line, format!("{short}: metadata.name is missing"))),
        };
        let mut item = Item {
            kind,
            namespace,
            name,
            json: json.to_owned(),
            file: self.file.clone(),
            line,
            order: 0,
            replaced: None,
        };
        // Rewriting the JSON is slow, and most objects of a snapshot do not need it.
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

    fn error(&self, line: u64, cause: impl Into<Cause>) -> Error {
        Error::Document {
            file: self.file.clone(),
            line,
            cause: cause.into(),
        }
    }
}

/// Blanks the containers' logs, which `kubectl cluster-info dump` puts between its lists.
fn without_logs(text: String) -> String {
    const START: &str = "\n==== START logs for container ";
    const END: &str = "==== END logs for container ";
    if !text.contains(START) {
        return text;
    }
    let mut kept = String::with_capacity(text.len());
    let mut is_in_log = false;
    for line in text.lines() {
        is_in_log |= line.starts_with(&START[1..]);
        if !is_in_log {
            kept.push_str(line);
        }
        kept.push('\n');
        // A log need not end with a line break.
        is_in_log &= !line.contains(END);
    }
    kept
}

/// The known kind that was probably meant: the same name in another API version, or a similar
/// name in this one.
fn look_alike(kind: &str) -> Option<&'static str> {
    let (version, name) = kind.rsplit_once('/')?;
    for (known, _) in KNOWN_KINDS {
        let (known_version, known_name) = known.rsplit_once('/')?;
        let is_misspelt =
            known_version == version && berth_config::nearest(name, [known_name]).is_some();
        if known_name == name || is_misspelt {
            return Some(known);
        }
    }
    None
}

fn cause_of(error: serde_json::Error) -> String {
    DecodeError::from(error).cause
}
