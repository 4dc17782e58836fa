use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;
use std::{fs, io};

use berth_cluster::{Edit, Kind, Node, Object, Pod, Time};
use berth_pipeline::{
    Binding, Change, Command, Engine, Event, GroupCommand, Options, Policy, Preemption, Reason,
    ReservationId, Scheduler,
};
use berth_profile::{Loader, Sources};
use berth_tests::objects::{Extend, kind_of};
use serde_json::Value;
use tempfile::TempDir;

pub const START: Time = Duration::from_secs(1_800_000_000);

const OPTIONS: Options = Options {
    seed: 1,
    result_cache: true,
};

/// A configuration file and a plugin directory.
pub struct Files {
    pub loader: Loader,
    folder: TempDir,
}

impl Files {
    pub fn new(config: &str, modules: &[(&str, &[u8])]) -> Self {
        capture_log();
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("berth.yaml"), config).unwrap();
        modules.iter().for_each(|(name, wasm)| {
            fs::write(folder.path().join(format!("{name}.wasm")), wasm).unwrap()
        });
        Self {
            loader: Loader::open(sources(folder.path())).unwrap().0,
            folder,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn rig(&mut self) -> Rig {
        self.rig_with(OPTIONS)
    }

    pub fn rig_with(&mut self, options: Options) -> Rig {
        Rig::running(self.loader.policy().unwrap(), options)
    }

    /// Starts as `berth run --state-dir` does.
    pub fn restart(&mut self) -> Result<Rig, String> {
        let (state_dir, monitor) = (Some(self.path("state")), Some(Default::default()));
        let opened = Loader::open(Sources {
            state_dir,
            monitor,
            ..sources(self.folder.path())
        });
        let policy;
        (self.loader, policy) = opened.map_err(|error| format!("{error:#}"))?;
        Ok(Rig::running(policy, OPTIONS))
    }
}

fn sources(folder: &Path) -> Sources {
    Sources {
        config: Some(folder.join("berth.yaml")),
        plugin_dir: Some(folder.into()),
        cache_dir: Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("berth")),
        ..Sources::default()
    }
}

/// An engine, and the little that stands in for its driver.
pub struct Rig {
    pub engine: Scheduler,
    pub now: Time,
    listed: BTreeSet<Kind>,
    /// The latest binding of each pod, by name.
    pub bindings: BTreeMap<String, Binding>,
    pub writing: Vec<ReservationId>,
    /// The version that each write so far has named.
    pub versions_named: Vec<Option<String>>,
    pub preemptions: Vec<Preemption>,
    /// Each status that a PodGroup has been sent.
    pub statuses: Vec<Value>,
}

impl Rig {
    fn running(policy: Policy, options: Options) -> Self {
        let engine = Scheduler::new(policy, options);
        let mut rig = Rig {
            engine,
            now: START,
            listed: BTreeSet::new(),
            bindings: BTreeMap::new(),
            writing: Vec::new(),
            versions_named: Vec::new(),
            preemptions: Vec::new(),
            statuses: Vec::new(),
        };
        rig.send(Event::Node(Change::Listed(Vec::new())));
        rig.send(Event::Pod(Change::Listed(Vec::new())));
        rig.list_new_kinds();
        rig
    }

    /// With the default profile.
    pub fn new() -> Self {
        Files::new("{}", &[]).rig()
    }

    pub fn send(&mut self, event: Event) {
        self.engine.apply(event, self.now);
    }

    pub fn list_new_kinds(&mut self) {
        let watched = self.engine.core().watched_kinds();
        for kind in watched.difference(&self.listed.clone()) {
            self.send(Event::Object(kind.clone(), Change::Listed(Vec::new())));
        }
        self.listed = watched;
    }

    pub fn apply(&mut self, objects: impl IntoIterator<Item = Value>) -> &mut Self {
        objects
            .into_iter()
            .for_each(|object| self.send(event(&object, false)));
        self
    }

    pub fn delete(&mut self, object: Value) -> &mut Self {
        self.send(event(&object, true));
        self
    }

    pub fn relist_pods(&mut self, pods: impl IntoIterator<Item = Value>) -> &mut Self {
        self.send(Event::Pod(Change::Listed(
            pods.into_iter()
                .map(|pod| Pod::parse(&pod.to_string()).unwrap())
                .collect(),
        )));
        self
    }

    /// Shows the pod's last binding as landed.
    pub fn confirm(&mut self, name: &str) -> Value {
        let Binding {
            pod,
            node,
            annotations,
            ..
        } = self.bindings.remove(name).unwrap();
        let pod = serde_json::from_str::<Value>(pod.json()).unwrap().on(&node);
        let pod = annotations
            .iter()
            .fold(pod, |pod, (key, value)| pod.annotation(key, value));
        self.apply([pod.clone()]);
        pod
    }

    pub fn refuse(&mut self, name: &str) -> &mut Self {
        let reservation_id = self.bindings.remove(name).unwrap().reservation_id;
        self.send(Event::BindingRefused(reservation_id, "refused".into()));
        self
    }

    /// Runs for a tenth of a second, which is less than any backoff.
    pub fn run(&mut self) -> Vec<String> {
        self.run_for(Duration::from_millis(100))
    }

    /// Wakes the engine only when it asks to be woken, and describes its commands.
    pub fn run_for(&mut self, duration: Duration) -> Vec<String> {
        let end = self.now + duration;
        for _ in 0..100_000 {
            if self.engine.step(self.now) {
                continue;
            }
            let next = self
                .engine
                .next_deadline()
                .filter(|deadline| *deadline <= end);
            self.now = next.unwrap_or(end).max(self.now);
            if next.is_none() {
                return self
                    .engine
                    .take_commands()
                    .into_iter()
                    .map(|command| self.describe(command))
                    .collect();
            }
        }
        panic!("the engine never comes to rest");
    }

    fn describe(&mut self, command: Command) -> String {
        match command {
            Command::Bind(binding) => {
                let text = format!("bind {} {}", binding.pod.name, binding.node);
                self.bindings.insert(binding.pod.name.to_string(), binding);
                text
            }
            Command::Report(it) => {
                format!(
                    "{} {}: {}",
                    match it.reason {
                        Reason::Unschedulable => "reject",
                        Reason::SchedulerError => "fail",
                        Reason::SchedulingGated => "hold",
                        Reason::QuotaExceeded => "limit",
                    },
                    it.pod.name,
                    it.message
                )
            }
            Command::Preempt(it) => {
                let victims: Vec<_> = it.victims.iter().map(|victim| &*victim.name).collect();
                let text = format!(
                    "preempt {} on {} for {}",
                    victims.join(","),
                    it.node,
                    it.pod.name
                );
                self.preemptions.push(it);
                text
            }
            Command::Shadowed(it) => {
                format!("shadow {} on {}: {:?}", it.plugin, it.pod.name, it.opinion)
            }
            Command::ShowNode(pod, node) => format!("show {} {node}", pod.name),
            Command::Group(GroupCommand::SetStatus(group, patch)) => {
                self.statuses.push(patch["status"].clone());
                format!("status {}", group.key.name)
            }
            Command::Group(GroupCommand::Warn { group, message, .. }) => {
                format!("warn {}: {message}", group.key.name)
            }
            Command::Group(GroupCommand::FindSucceeded(group)) => format!("seek {}", group.name),
            Command::ClearNomination(pod) => format!("clear {}", pod.name),
            Command::Write(reservation_id, writes) => {
                self.writing.push(reservation_id);
                self.versions_named
                    .extend(writes.iter().map(|write| write.resource_version.clone()));
                writes
                    .iter()
                    .map(|write| match write.edit {
                        Edit::Patch(_) => format!("write {}", write.object),
                        _ => format!("{} {}", write.edit.verb(), write.object),
                    })
                    .collect::<Vec<_>>()
                    .join(", ")
            }
        }
    }

    pub fn cpu_on(&self, node: &str) -> i64 {
        self.engine.core().cluster().requested(node, "cpu")
    }
}

fn event(object: &Value, is_deleted: bool) -> Event {
    fn change<T>(item: T, is_deleted: bool) -> Change<T> {
        if is_deleted {
            Change::Deleted(item)
        } else {
            Change::Applied(item)
        }
    }
    let json = object.to_string();
    match &*kind_of(object) {
        "v1/Node" => Event::Node(change(Node::parse(&json).unwrap(), is_deleted)),
        "v1/Pod" => Event::Pod(change(Pod::salvage(&json).unwrap(), is_deleted)),
        kind => Event::Object(
            Kind::parse(kind).unwrap(),
            change(Object::parse(&json).unwrap(), is_deleted),
        ),
    }
}

thread_local! {
    static LOG: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

struct ThreadLog;

impl io::Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn capture_log() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        tracing_subscriber::fmt()
            .with_env_filter("info,guest=debug")
            .with_ansi(false)
            .with_writer(|| ThreadLog)
            .init()
    });
}

/// What this thread has logged since the last call.
pub fn take_log() -> String {
    String::from_utf8(LOG.take()).unwrap()
}

/// The lines that plugins have logged since the last call, as `Plugin: text`.
pub fn take_calls() -> Vec<String> {
    let call = |line: &str| {
        let (plugin, text) = line
            .split_once("guest: plugin=\"")?
            .1
            .split_once("\" text=\"")?;
        Some(format!("{plugin}: {}", text.trim_end_matches('"')))
    };
    take_log().lines().filter_map(call).collect()
}
