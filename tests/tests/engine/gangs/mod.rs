//! Gangs and quotas. `hard_cases` has the sequences that other schedulers have got wrong.

mod hard_cases;
mod placing;
mod simulation;

use std::time::Duration;

use berth_tests::gangs::Flavour;
use berth_tests::objects::{Extend, node};
use serde_json::{Value, json};

use crate::rig::{Files, Rig};

const API: Flavour = Flavour::Plugins;
const QUOTAS: &str = include_str!("../../../../config/quotas.yaml");

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Nodes `n0` and so on, with these numbers of CPUs.
fn nodes(cpus: &[u32]) -> Vec<Value> {
    let named = |(number, cpus): (usize, &u32)| node(&format!("n{number}"), *cpus);
    cpus.iter().enumerate().map(named).collect()
}

fn rig(config: &str, cpus: &[u32]) -> Rig {
    let mut rig = Files::new(config, &[]).rig();
    rig.apply(nodes(cpus));
    rig
}

fn in_namespace(objects: impl IntoIterator<Item = Value>, namespace: &str) -> Vec<Value> {
    let moved = |object: Value| object.with(json!({"metadata": {"namespace": namespace}}));
    objects.into_iter().map(moved).collect()
}

fn with_priority(objects: Vec<Value>, priority: i32) -> Vec<Value> {
    objects
        .into_iter()
        .map(|it| it.spec(json!({"priority": priority})))
        .collect()
}

/// What follows the verb, for each command that has it.
fn of<'a>(commands: &'a [String], verb: &str) -> Vec<&'a str> {
    let rest = |command: &'a String| command.strip_prefix(verb)?.strip_prefix(' ');
    commands.iter().filter_map(rest).collect()
}

/// The names of the pods that were sent to nodes, sorted.
fn bound(commands: &[String]) -> Vec<&str> {
    let mut names: Vec<_> = of(commands, "bind")
        .iter()
        .map(|it| it.split(' ').next().unwrap())
        .collect();
    names.sort_unstable();
    names
}

fn victims(commands: &[String]) -> Vec<&str> {
    let lists = of(commands, "preempt")
        .into_iter()
        .map(|it| it.split(' ').next().unwrap());
    let mut names: Vec<_> = lists.flat_map(|list| list.split(',')).collect();
    names.sort_unstable();
    names
}

/// Shows every binding so far as landed, and returns those pods.
fn confirm_all(rig: &mut Rig) -> Vec<Value> {
    let names: Vec<String> = rig.bindings.keys().cloned().collect();
    names.iter().map(|name| rig.confirm(name)).collect()
}
