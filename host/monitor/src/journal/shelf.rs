//! The segments of the record, of which the oldest go when it reaches its size.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::record::Entry;
use super::segment::Segment;

const SEGMENTS: usize = 16;

pub(super) struct Shelf {
    folder: Option<PathBuf>,
    max_bytes: usize,
    /// The oldest first. Only the last may be open.
    segments: VecDeque<Segment>,
    is_last_open: bool,
    next_number: u64,
    /// Why decisions are not reaching the disk.
    pub fault: Option<String>,
}

impl Shelf {
    /// A folder that cannot be used is a fault like any other, and the record is then kept in memory.
    pub fn open(folder: Option<PathBuf>, max_bytes: usize) -> Self {
        let mut shelf = Self {
            folder: folder.clone(),
            max_bytes,
            segments: VecDeque::new(),
            is_last_open: false,
            next_number: 0,
            fault: None,
        };
        if let Some(Err(error)) = folder.map(|folder| shelf.take_stock(&folder)) {
            shelf.note_fault(&error);
        }
        shelf.make_room();
        shelf
    }

    fn take_stock(&mut self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut files = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let name = path.file_name().and_then(|name| name.to_str());
            let number = name.and_then(|name| name.strip_suffix(".jsonl")?.parse::<u64>().ok());
            files.extend(number.map(|number| (number, path)));
        }
        files.sort();
        for (number, path) in files {
            self.next_number = number.saturating_add(1);
            match Segment::stored(&path) {
                Ok(Some(segment)) => self.segments.push_back(segment),
                Ok(None) => {
                    tracing::warn!(file = %path.display(), "these decisions have an unknown format, and are left alone")
                }
                Err(error) => {
                    tracing::warn!(file = %path.display(), cause = %error, "these decisions cannot be read")
                }
            }
        }
        Ok(())
    }

    pub fn add(&mut self, entries: &[Entry]) {
        for entry in entries {
            let is_full = |last: &Segment| last.bytes() >= self.max_bytes / SEGMENTS;
            if !self.is_last_open || self.segments.back().is_none_or(is_full) {
                self.begin_segment();
            }
            if let Some(last) = self.segments.back_mut() {
                last.append(entry);
            }
        }
        if !entries.is_empty() {
            self.save();
        }
    }

    fn begin_segment(&mut self) {
        self.save();
        if let Some(last) = self.segments.back_mut() {
            last.close();
        }
        let mut segment = Segment::new();
        if let Some(folder) = &self.folder {
            let path = folder.join(format!("{:010}.jsonl", self.next_number));
            self.next_number = self.next_number.saturating_add(1);
            if let Err(error) = fs::create_dir_all(folder).and_then(|()| segment.create_file(path))
            {
                self.note_fault(&error);
            }
        }
        self.segments.push_back(segment);
        self.is_last_open = true;
    }

    fn save(&mut self) {
        self.make_room();
        match self.segments.back_mut().map(Segment::save) {
            Some(Err(error)) => self.note_fault(&error),
            Some(Ok(true)) if self.fault.take().is_some() => {
                tracing::info!("decisions are being saved again")
            }
            _ => {}
        }
    }

    fn make_room(&mut self) {
        let mut bytes: usize = self.segments.iter().map(Segment::bytes).sum();
        while bytes > self.max_bytes
            && let Some(oldest) = self.segments.pop_front()
        {
            bytes -= oldest.bytes();
            if let Err(error) = oldest.remove()
                && error.kind() != io::ErrorKind::NotFound
            {
                self.note_fault(&error);
            }
        }
    }

    fn note_fault(&mut self, error: &io::Error) {
        let folder = self.folder.as_deref().unwrap_or(Path::new("")).display();
        if self.fault.is_none() {
            tracing::warn!(%folder, cause = %error, "cannot save decisions, so they are kept in memory only");
        }
        self.fault = Some(format!("{folder}: {error}"));
    }

    /// The text of each segment, the newest first, until `visit` returns false.
    pub fn read(&self, mut visit: impl FnMut(&str) -> bool) {
        for segment in self.segments.iter().rev() {
            match segment.read() {
                Ok(text) if !visit(&text) => return,
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!(cause = %error, "some recorded decisions cannot be read")
                }
            }
        }
    }
}
