//! The segments of the record, of which the oldest go when it reaches its size.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::record::Entry;
use super::segment::Segment;

const SEGMENTS: usize = 16;
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Shelf {
    folder: Option<PathBuf>,
    max_bytes: usize,
    /// The oldest first. Only the last may be open.
    segments: VecDeque<Segment>,
    next_number: u64,
    /// Why decisions are not reaching the disk.
    pub fault: Option<String>,
    /// After a fault, no write is tried before this time.
    retry_at: Instant,
}

impl Shelf {
    /// A folder that cannot be used is a fault like any other, and the record is then kept in memory.
    pub fn open(folder: Option<PathBuf>, max_bytes: usize) -> Self {
        let mut shelf = Self {
            folder: folder.clone(),
            max_bytes,
            segments: VecDeque::new(),
            next_number: 0,
            fault: None,
            retry_at: Instant::now(),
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
            let has_room =
                |last: &Segment| last.is_open() && last.bytes() < self.max_bytes / SEGMENTS;
            if !self.segments.back().is_some_and(has_room) {
                self.begin_segment();
            }
            if let Some(last) = self.segments.back_mut() {
                last.append(entry);
            }
        }
        self.make_room();
        if Instant::now() < self.retry_at {
            return;
        }
        match self.segments.iter_mut().try_for_each(Segment::save) {
            Err(error) => self.note_fault(&error),
            Ok(()) if self.fault.take().is_some() => {
                tracing::info!("decisions are being saved again")
            }
            Ok(()) => {}
        }
    }

    fn begin_segment(&mut self) {
        if let Some(last) = self.segments.back_mut() {
            last.close();
        }
        let name = format!("{:010}.jsonl", self.next_number);
        self.next_number = self.next_number.saturating_add(1);
        self.segments.push_back(Segment::new(
            self.folder.as_ref().map(|folder| folder.join(name)),
        ));
    }

    fn make_room(&mut self) {
        let mut bytes: usize = self.segments.iter().map(Segment::bytes).sum();
        while bytes > self.max_bytes
            && let Some(oldest) = self.segments.pop_front()
        {
            bytes -= oldest.bytes();
            match oldest.remove() {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    tracing::debug!(cause = %error, "cannot remove old decisions");
                }
                _ => {}
            }
        }
    }

    fn note_fault(&mut self, error: &io::Error) {
        let folder = self.folder.as_deref().unwrap_or(Path::new("")).display();
        if self.fault.is_none() {
            tracing::warn!(%folder, cause = %error, "cannot save decisions, so they are kept in memory only");
        }
        self.fault = Some(format!("{folder}: {error}"));
        self.retry_at = Instant::now() + RETRY_AFTER;
    }

    /// Each segment, the newest first, until `visit` returns false.
    pub fn read(&mut self, mut visit: impl FnMut(&mut Segment) -> io::Result<bool>) {
        for segment in self.segments.iter_mut().rev() {
            match visit(segment) {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => {
                    tracing::warn!(cause = %error, "some recorded decisions cannot be read")
                }
            }
        }
    }
}
