//! A command line that a release took still works, and means the same.
//!
//! The facts come from `-h`, which clap writes from the definitions that it parses with.

use berth_tests::fleet::Binary;

use crate::TODAY;
use crate::release::{Facts, Release, command};
use crate::support::Outcome;

const RECORD: &str = "flags.txt";
const REQUIRES: &str = " requires ";

#[test]
fn every_released_command_flag_variable_default_and_value_remains() {
    let mut today = facts(TODAY);
    today.retain(|fact| !fact.contains(REQUIRES));
    for release in Release::all() {
        let mut released = release.facts(RECORD);
        released.retain(|fact| !fact.contains(REQUIRES));
        release.assert_kept(&released, &today);
    }
}

#[test]
fn no_released_command_requires_more_than_it_did() {
    let today = facts(TODAY);
    let requirements: Vec<_> = today.iter().filter(|it| it.contains(REQUIRES)).collect();
    assert!(!requirements.is_empty(), "the usage lines were not read");
    for release in Release::all() {
        let released = release.facts(RECORD);
        for fact in &requirements {
            let (command, _) = fact.split_once(REQUIRES).unwrap();
            let is_new_command = !released.contains(command);
            assert!(
                is_new_command || released.contains(*fact),
                "{fact}, and did not in release {}",
                release.name
            );
        }
    }
}

pub fn record(release: &Release, binary: Binary) {
    release.write_facts(RECORD, &facts(binary));
}

fn facts(binary: Binary) -> Facts {
    let mut facts = Facts::new();
    describe(binary, &[], &mut facts);
    facts
}

/// Adds the facts of one command, and of the commands under it.
fn describe(binary: Binary, path: &[&str], facts: &mut Facts) {
    let outcome = Outcome::of(command(binary, path).arg("-h"));
    let name = [&["berth"], path].concat().join(" ");
    facts.insert(name.clone());
    let mut add = |fact: String| facts.insert(format!("{name} {fact}"));

    let mut subcommands = Vec::new();
    for section in outcome.success().split("\n\n") {
        if let Some(usage) = section.strip_prefix("Usage: ") {
            for required in requirements(usage) {
                add(format!("requires {required}"));
            }
        } else if section.starts_with("Commands:") {
            let names = section.lines().skip(1).map(first_word);
            subcommands.extend(names.filter(|name| *name != "help"));
        } else if section.starts_with("Arguments:") {
            for (index, entry) in entries(section).iter().enumerate() {
                let argument = format!("argument {}", index + 1);
                for property in properties(entry) {
                    add(format!("{argument} {property}"));
                }
                add(argument);
            }
        } else {
            for fact in entries(section).iter().flat_map(|entry| option(entry)) {
                add(fact);
            }
        }
    }
    for subcommand in subcommands {
        describe(binary, &[path, &[subcommand]].concat(), facts);
    }
}

/// What a usage line has outside square brackets: flags, and a number of arguments.
fn requirements(usage: &str) -> Vec<String> {
    let mut required = Vec::new();
    let mut arguments = 0;
    let mut previous = "";
    for word in usage.split_whitespace() {
        if word.starts_with('-') {
            required.push(word.to_owned());
        } else if word.starts_with('<') && !previous.starts_with('-') {
            arguments += 1;
            required.push(format!("argument {arguments}"));
        }
        previous = word;
    }
    required
}

/// The indented entries under a heading, each on one line even if its help was on the next.
fn entries(section: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for line in section.lines().filter(|line| line.starts_with(' ')) {
        let is_continuation = line.starts_with(&" ".repeat(8));
        match entries.last_mut() {
            Some(entry) if is_continuation => entry.push_str(line),
            _ => entries.push(line.trim().into()),
        }
    }
    entries
}

/// The facts in an entry such as `-o, --output <OUTPUT>  Some help [default: table]`.
fn option(entry: &str) -> Vec<String> {
    let syntax = entry.split("  ").next().unwrap();
    let (short, rest) = syntax.split_once(", ").unwrap_or(("", syntax));
    let (long, value) = rest.split_at(rest.find([' ', '[']).unwrap_or(rest.len()));

    let mut facts = properties(entry);
    if !short.is_empty() {
        facts.push(format!("is also {short}"));
    }
    if value.ends_with("...") {
        facts.push("takes several values".into());
    }
    facts.push(match value.chars().next() {
        None => "takes no value".into(),
        Some('[') => "may take a value after =".into(),
        Some(_) => "takes a value".into(),
    });
    facts.iter().map(|fact| format!("{long} {fact}")).collect()
}

fn properties(entry: &str) -> Vec<String> {
    let bracket = |label: &str| {
        let (_, rest) = entry.split_once(&format!("[{label}: "))?;
        Some(rest.split_once(']')?.0)
    };
    let mut facts = Vec::new();
    if let Some(variable) = bracket("env") {
        facts.push(format!("is set by {}", variable.trim_end_matches('=')));
    }
    // Some help describes a default in this form, with words or PLACEHOLDERS, and may reword it.
    let is_literal = |text: &&str| !text.contains(|it: char| it == ' ' || it.is_uppercase());
    if let Some(default) = bracket("default").filter(is_literal) {
        facts.push(format!("defaults to {default}"));
    }
    if let Some(values) = bracket("possible values") {
        facts.extend(values.split(", ").map(|value| format!("can be {value}")));
    }
    facts
}

fn first_word(line: &str) -> &str {
    line.split_whitespace().next().unwrap()
}
