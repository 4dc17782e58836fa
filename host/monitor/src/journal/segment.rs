//! One part of the record: lines of JSON, kept in a file or else in memory.
//!
//! The first line is `{"format":1}`. Each later object is a policy, and each array is a decision:
//! the pod as `NAMESPACE/NAME`, the position of its policy among those of the segment, and its record.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_pipeline::PolicySummary;
use serde::Serialize;

use super::record::{Decision, Entry, Record};

const HEADER: &str = "{\"format\":1}\n";

pub(super) struct Segment {
    /// None if there is no state folder.
    path: Option<PathBuf>,
    bytes: usize,
    /// None once all of it is in the file, and no more will come.
    text: Option<String>,
    is_open: bool,
    /// The file, with how much of the text it has. After a failed write, it is written anew.
    file: Option<(File, usize)>,
    policies: Vec<Arc<PolicySummary>>,
    /// A hash of each pod's name, which spares most reads. None until an earlier run's file has been read.
    pods: Option<HashSet<u64>>,
}

impl Segment {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self {
            path,
            bytes: HEADER.len(),
            text: Some(HEADER.into()),
            is_open: true,
            file: None,
            policies: Vec::new(),
            pods: Some(HashSet::new()),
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
            bytes,
            text: None,
            is_open: false,
            pods: None,
            ..Self::new(Some(path.into()))
        }))
    }

    pub fn is_open(&self) -> bool {
        self.is_open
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
        let pod = pod.to_string();
        self.pods.get_or_insert_default().insert(hash(&pod));
        self.append_line(&(pod, position, record));
    }

    fn append_line(&mut self, value: &impl Serialize) {
        if let (Some(text), Ok(json)) = (&mut self.text, serde_json::to_string(value)) {
            text.extend([&*json, "\n"]);
            self.bytes = text.len();
        }
    }

    /// Writes what is new to the file.
    pub fn save(&mut self) -> io::Result<()> {
        let (Some(path), Some(text)) = (&self.path, &self.text) else {
            return Ok(());
        };
        let (mut file, written) = match self.file.take() {
            Some(open) => open,
            None => {
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                (File::create(path)?, 0)
            }
        };
        file.write_all(&text.as_bytes()[written..])?;
        if self.is_open {
            self.file = Some((file, text.len()));
        } else {
            self.text = None;
        }
        Ok(())
    }

    pub fn close(&mut self) {
        self.is_open = false;
        if let Some(text) = &mut self.text {
            text.shrink_to_fit();
        }
    }

    /// The decisions on one pod, the newest first.
    pub fn decisions(&mut self, pod: &str, most: usize) -> io::Result<Vec<Decision>> {
        if self.pods.is_none() {
            self.pods = Some(pods(&self.read()?).map(hash).collect());
        }
        if self
            .pods
            .as_ref()
            .is_some_and(|pods| !pods.contains(&hash(pod)))
        {
            return Ok(Vec::new());
        }
        Ok(decisions(&self.read()?, pod).take(most).collect())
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

fn hash(pod: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(pod)
}

/// The pod of each decision in a segment's text, the newest first.
pub(super) fn pods(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().rev();
    lines.filter_map(|line| Some(line.strip_prefix("[\"")?.split_once("\",")?.0))
}

/// The decisions on one pod in a segment's text, the newest first. A line that is cut short is left out.
fn decisions<'a>(text: &'a str, pod: &str) -> impl Iterator<Item = Decision> + use<'a> {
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
