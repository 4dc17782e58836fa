//! Results on standard output: tables for people and JSON for scripts.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io::{self, BufWriter, Write};

use anyhow::Context;
use berth_cluster::Name;
use comfy_table::{CellAlignment, presets};
use serde::Serialize;

/// A table stops at this many rows, unless `--all` is given.
pub const SCREENFUL: usize = 20;
const NAMES_SHOWN: usize = 3;

/// A value of `--output`.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

/// Nobody reads standard output any more. This ends a command, but is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct Closed;

/// Runs `write` on a buffered standard output. Unlike `println!`, it survives a closed pipe.
pub fn with_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints a table or a line of text.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    with_stdout(|out| writeln!(out, "{text}"))
}

/// Prints sentences that may hold names and messages, one to a line.
pub fn print_lines(lines: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
    with_stdout(|out| {
        lines
            .into_iter()
            .try_for_each(|line| writeln!(out, "{}", escape(&line)))
    })
}

/// Prints one JSON document on one line, as it is produced.
pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    with_stdout(|out| {
        // The serialiser's many small writes are cheaper into a buffer whose type it knows.
        let mut out = BufWriter::new(out);
        serde_json::to_writer(&mut out, value)?;
        writeln!(out)?;
        out.flush()
    })
}

/// Aligned columns without borders, as kubectl prints them.
pub struct Table(comfy_table::Table);

/// An empty table. Every cell goes through [`escape`].
pub fn table(headers: impl IntoIterator<Item = impl Display>) -> Table {
    let mut table = comfy_table::Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_header(cells(headers));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    Table(table)
}

impl Table {
    pub fn add_row(&mut self, row: impl IntoIterator<Item = impl Display>) {
        self.0.add_row(cells(row));
    }

    pub fn align_right(mut self, columns: std::ops::Range<usize>) -> Self {
        for column in self
            .0
            .column_iter_mut()
            .take(columns.end)
            .skip(columns.start)
        {
            column.set_cell_alignment(CellAlignment::Right);
        }
        self
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.trim_fmt())
    }
}

fn cells(row: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    row.into_iter()
        .map(|cell| escape(&cell.to_string()).into_owned())
        .collect()
}

/// A cell with several items, or a dash if there are none.
pub fn list(items: &[String]) -> String {
    if items.is_empty() {
        "-".into()
    } else {
        items.join(", ")
    }
}

/// The first few of `count` names, and how many more there are.
pub fn some_of(names: impl IntoIterator<Item = impl Display>, count: usize) -> String {
    let shown: Vec<_> = names
        .into_iter()
        .take(NAMES_SHOWN)
        .map(|it| it.to_string())
        .collect();
    match count.saturating_sub(shown.len()) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A number with its noun, as in "1 pod" and "2 pods".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn short_digest(digest: &str) -> String {
    digest.chars().take("sha256:".len() + 12).collect()
}

/// A cell with a pod's node, written as kubectl does if it has none.
pub fn or_none(node: Option<&Name>) -> &str {
    node.map_or("<none>", |name| name)
}

/// Keeps names and messages from moving the cursor, changing colours or forging lines.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if steers_terminal(c) {
            escaped.extend(c.escape_default())
        } else {
            escaped.push(c)
        }
    }
    escaped.into()
}

/// Like [`escape`], for text that is meant to have several lines.
pub fn escape_lines(text: &str) -> String {
    text.lines().map(escape).collect::<Vec<_>>().join("\n")
}

fn steers_terminal(c: char) -> bool {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders_text
}
