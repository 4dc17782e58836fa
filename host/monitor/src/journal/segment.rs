//! One part of the record: lines of JSON, kept in a file or else in memory.
//!
//! The first line is `{"format":1}`. Each later object is a policy, and each array is a decision:
//! the pod as `NAMESPACE/NAME`, the position of its policy among those of the segment, and its record.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_pipeline::PolicySummary;
use serde::Serialize;

use super::record::{Decision, Entry, Record};

const HEADER: &str = "{\"format\":1}\n";

pub(super) struct Segment {
    /// None if there is no state folder, or the file could not be made.
    path: Option<PathBuf>,
    bytes: usize,
    /// None once all of it is in the file, and no more will come.
    text: Option<String>,
    /// The file, with how much of the text it has. A failed write closes it, so that it has no gaps.
    file: Option<(File, usize)>,
    policies: Vec<Arc<PolicySummary>>,
}

impl Segment {
    pub fn new() -> Self {
        Self {
            path: None,
            bytes: HEADER.len(),
            text: Some(HEADER.into()),
            file: None,
            policies: Vec::new(),
        }
    }

    /// One that an earlier run has written. None if a later version of Berth has.
    pub fn stored(path: &Path) -> io::Result<Option<Self>> {
        let file = File::open(path)?;
        let bytes = file.metadata()?.len() as usize;
        let mut start = Vec::new();
        file.take(HEADER.len() as u64).read_to_end(&mut start)?;
        // A full disk may have cut even the header short.
        Ok(HEADER.as_bytes().starts_with(&start).then(|| Self {
            path: Some(path.into()),
            bytes,
            text: None,
            ..Self::new()
        }))
    }

    pub fn create_file(&mut self, path: PathBuf) -> io::Result<()> {
        self.file = Some((File::create_new(&path)?, 0));
        self.path = Some(path);
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn append(
        &mut self,
        Entry {
            pod,
            policy,
            record,
        }: &Entry,
    ) {
        let known = self
            .policies
            .iter()
            .rposition(|it| Arc::ptr_eq(it, policy) || it == policy);
        let position = known.unwrap_or(self.policies.len());
        if known.is_none() {
            self.policies.push(policy.clone());
            self.append_line(policy);
        }
        self.append_line(&(pod.to_string(), position, record));
    }

    fn append_line(&mut self, value: &impl Serialize) {
        if let (Some(text), Ok(json)) = (&mut self.text, serde_json::to_string(value)) {
            text.extend([&*json, "\n"]);
            self.bytes = text.len();
        }
    }

    /// Writes what is new to the file. Returns false if there is none.
    pub fn save(&mut self) -> io::Result<bool> {
        let (Some((mut file, written)), Some(text)) = (self.file.take(), &self.text) else {
            return Ok(false);
        };
        file.write_all(&text.as_bytes()[written..])?;
        self.file = Some((file, text.len()));
        Ok(true)
    }

    /// Ends it, after a `save`. Its text stays in memory only if the file lacks some.
    pub fn close(&mut self) {
        if self.file.take().is_some() {
            self.text = None;
        } else if let Some(text) = &mut self.text {
            text.shrink_to_fit();
        }
    }

    pub fn remove(self) -> io::Result<()> {
        self.path.map_or(Ok(()), fs::remove_file)
    }

    pub fn read(&self) -> io::Result<Cow<'_, str>> {
        Ok(match (&self.text, &self.path) {
            (Some(text), _) => text.into(),
            // A crash may have cut the last line within a character.
            (None, Some(path)) => String::from_utf8_lossy(&fs::read(path)?)
                .into_owned()
                .into(),
            (None, None) => "".into(),
        })
    }
}

/// The pod of each decision in a segment's text, the newest first.
pub(super) fn pods(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().rev();
    lines.filter_map(|line| Some(line.strip_prefix("[\"")?.split_once("\",")?.0))
}

/// The decisions on one pod in a segment's text, the newest first. A line that is cut short is left out.
pub(super) fn decisions<'a>(text: &'a str, pod: &str) -> impl Iterator<Item = Decision> + use<'a> {
    let prefix = format!("[{},", serde_json::Value::from(pod));
    let policies: Vec<_> = text
        .lines()
        .skip(1)
        .filter(|line| line.starts_with('{'))
        .collect();
    let lines = text
        .lines()
        .rev()
        .filter(move |line| line.starts_with(&prefix));
    lines.filter_map(move |line| {
        let (_, position, record): (String, usize, Record) = serde_json::from_str(line).ok()?;
        let policy = serde_json::from_str(policies.get(position)?).ok()?;
        Some(Decision { record, policy })
    })
}
