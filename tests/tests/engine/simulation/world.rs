//! The API server's truth, and everything on its way between there and the engine.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Edit, Kind, Name, Node, Object, Pod, Time};
use berth_pipeline::{
    Binding, Change, Command, Engine, Event, Options, Preemption, Report, ReservationId, Scheduler,
};
use berth_plugin::OnFailure;
use fastrand::Rng;
use serde_json::json;

use super::books::{Books, NODES, cpu, size_of_node};
use super::policies::{Calls, Policies, Traits};
use crate::rig::START;

enum Request {
    Bind(Binding),
    Write(ReservationId),
    Preempt(Preemption),
}

pub struct World<'a> {
    pub books: Books,
    random: Rng,
    engine: Scheduler,
    now: Time,
    policies: &'a Policies,
    traits: Traits,
    calls: Arc<Calls>,
    /// Each node, with whether it is tainted.
    nodes: BTreeMap<&'static str, bool>,
    /// While it is not, reservations that write to the ledger wait.
    is_ledger_ready: bool,
    listed: BTreeSet<Kind>,
    pods: BTreeMap<Name, Pod>,
    made: u32,
    /// Each watch keeps its order, and replies have none.
    node_watch: VecDeque<Change<Node>>,
    pod_watch: VecDeque<Change<Pod>>,
    requests: Vec<Request>,
    replies: Vec<Event>,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, policies: &'a Policies) -> Self {
        let mut random = Rng::with_seed(seed);
        let calls = Arc::default();
        let traits = any_traits(&mut random);
        let options = Options {
            seed,
            result_cache: random.u8(..8) > 0,
        };
        let mut books = Books::default();
        books.seed = seed;
        let mut world = Self {
            books,
            random,
            engine: Scheduler::new(policies.policy(traits, &calls), options),
            now: START,
            policies,
            traits,
            calls,
            nodes: NODES[..3].iter().map(|(name, _)| (*name, false)).collect(),
            is_ledger_ready: true,
            listed: BTreeSet::new(),
            pods: BTreeMap::new(),
            made: 0,
            node_watch: VecDeque::new(),
            pod_watch: [Change::Listed(Vec::new())].into(),
            requests: Vec::new(),
            replies: Vec::new(),
        };
        world.list_new_kinds();
        world.relist_nodes();
        world
    }

    fn list_new_kinds(&mut self) {
        for kind in self.engine.core().watched_kinds() {
            if !self.listed.contains(&kind) {
                let objects = (kind.name() == "ConfigMap").then(|| self.ledger());
                self.tell(Event::Object(kind, Change::Listed(Vec::from_iter(objects))));
            }
        }
        self.listed = self.engine.core().watched_kinds();
    }

    fn relist_nodes(&mut self) {
        let nodes = self
            .nodes
            .iter()
            .map(|(name, is_tainted)| node(name, *is_tainted));
        self.node_watch = [Change::Listed(nodes.collect())].into();
    }

    fn ledger(&self) -> Object {
        let ready = self.is_ledger_ready.then_some("yes");
        let ledger = json!({"metadata": {"name": "ledger", "namespace": "default"}, "data": {"ready": ready}});
        Object::parse(&ledger.to_string()).unwrap()
    }

    fn set_ledger_ready(&mut self, is_ready: bool) {
        self.is_ledger_ready = is_ready;
        let kind = Kind::parse("v1/ConfigMap").unwrap();
        self.tell(Event::Object(kind, Change::Applied(self.ledger())));
    }

    pub fn step(&mut self) {
        self.change();
        self.exchange(60);
        let pause = [0, 0, 100, 1000, 3000, 11_000][self.random.usize(..6)];
        self.run_for(Duration::from_millis(pause));
    }

    /// With no more faults, every reservation ends.
    pub fn finish(&mut self) {
        self.set_ledger_ready(true);
        for round in 0.. {
            assert!(
                round < 100,
                "seed {}: it never comes to rest",
                self.books.seed
            );
            self.exchange(100);
            self.run_for(Duration::from_secs(11));
            if round >= 2 && self.requests.is_empty() && self.pod_watch.is_empty() {
                break;
            }
        }
        assert!(
            self.books.reserved.is_empty(),
            "seed {}: a reservation never ended",
            self.books.seed
        );
    }

    fn change(&mut self) {
        match self.random.u8(..48) {
            0..19 => {
                // Few names, so that namesakes follow each other.
                let name = format!("p{}", self.random.u8(..12));
                self.pods
                    .values()
                    .find(|pod| *pod.name == name)
                    .map(|pod| pod.uid.clone())
                    .inspect(|uid| self.delete(uid));
                self.made += 1;
                let (uid, cpu, priority) =
                    (self.made, self.random.u8(1..4), self.random.u8(..8) / 5);
                let labels = if self.random.u8(..12) == 0 {
                    r#"{"poison": "yes"}"#
                } else {
                    "{}"
                };
                self.store(Pod::parse(&format!(
                    r#"{{"metadata": {{"name": "{name}", "uid": "u{uid}", "labels": {labels}}}, "spec": {{"schedulerName": "berth",
                    "priority": {priority}, "containers": [{{"resources": {{"requests": {{"cpu": "{cpu}"}}}}}}]}}}}"#
                )).unwrap());
            }
            19..27 => {
                _ = self
                    .random
                    .choice(self.pods.keys())
                    .cloned()
                    .inspect(|uid| self.delete(uid))
            }
            27..29 => {
                _ = self
                    .random
                    .choice(self.pods.values())
                    .cloned()
                    .map(|pod| self.store(pod))
            }
            29..32 => {
                let (name, _) = NODES[self.random.usize(..NODES.len())];
                let change = if self.nodes.remove(name).is_some() {
                    Change::Deleted(node(name, false))
                } else {
                    self.nodes.insert(name, false);
                    Change::Applied(node(name, false))
                };
                self.node_watch.push_back(change);
            }
            32 => self.relist_nodes(),
            33..35 => {
                self.pod_watch = [Change::Listed(self.pods.values().cloned().collect())].into();
                self.books.count("relists");
            }
            35 => {
                self.traits = any_traits(&mut self.random);
                self.tell(Event::Reloaded(
                    self.policies.policy(self.traits, &self.calls),
                ));
                self.list_new_kinds();
                self.books.count("reloads");
            }
            36..43 => {
                if let Some((name, is_tainted)) = self.random.choice(&mut self.nodes) {
                    *is_tainted ^= true;
                    self.node_watch
                        .push_back(Change::Applied(node(name, *is_tainted)));
                }
            }
            43..45 => self.set_ledger_ready(!self.is_ledger_ready),
            45 => self.taint_a_nominated_node(),
            _ => {}
        }
    }

    /// Chance alone seldom does this before the victims have left.
    fn taint_a_nominated_node(&mut self) {
        let pending = self.pods.values().filter(|pod| pod.node_name.is_none());
        let nominated: Vec<&Name> = pending
            .filter_map(|pod| self.books.nominations_of(&pod.uid).last())
            .collect();
        if let Some(name) = self.random.choice(nominated)
            && let Some(is_tainted) = self.nodes.get_mut(&**name)
        {
            *is_tainted = true;
            self.node_watch.push_back(Change::Applied(node(name, true)));
        }
    }

    fn store(&mut self, pod: Pod) {
        self.pod_watch.push_back(Change::Applied(pod.clone()));
        self.pods.insert(pod.uid.clone(), pod);
    }

    fn delete(&mut self, uid: &Name) {
        self.pod_watch
            .extend(self.pods.remove(uid).map(Change::Deleted));
    }

    /// Moves each message on with this chance. At 100, nothing fails either.
    fn exchange(&mut self, percent: u8) {
        for request in std::mem::take(&mut self.requests) {
            let (moves, fails) = (
                self.random.u8(..100) < percent,
                self.random.u8(..100) >= percent / 2 + 50,
            );
            if moves {
                self.serve(request, fails)
            } else {
                self.requests.push(request)
            }
        }
        self.random.shuffle(&mut self.replies);
        for reply in std::mem::take(&mut self.replies) {
            if self.random.u8(..100) < percent {
                self.tell(reply)
            } else {
                self.replies.push(reply)
            }
        }
        while let Some(change) = (self.random.u8(..100) < percent)
            .then(|| self.node_watch.pop_front())
            .flatten()
        {
            let entry = |node: &Node| (node.name.clone(), node.json().contains("NoSchedule"));
            match &change {
                Change::Applied(node) => self.books.nodes.extend([entry(node)]),
                Change::Deleted(node) => _ = self.books.nodes.remove(&node.name),
                Change::Listed(nodes) => self.books.nodes = nodes.iter().map(entry).collect(),
            }
            self.tell(Event::Node(change));
        }
        while let Some(change) = (self.random.u8(..100) < percent / 2 + 50)
            .then(|| self.pod_watch.pop_front())
            .flatten()
        {
            match &change {
                Change::Applied(pod) => self.books.see(pod),
                Change::Deleted(pod) => _ = self.books.pods.remove(&pod.uid),
                Change::Listed(pods) => {
                    self.books.pods.clear();
                    pods.iter().for_each(|pod| self.books.see(pod));
                }
            }
            self.tell(Event::Pod(change));
        }
    }

    fn serve(&mut self, request: Request, fails: bool) {
        match request {
            // The second copy may come after the pod's next reservation has begun.
            Request::Bind(Binding { reservation_id, .. }) if fails => {
                self.replies.extend(
                    [reservation_id.clone(), reservation_id]
                        .map(|it| Event::BindingRefused(it, "refused".into())),
                );
                self.books.count("refusals");
            }
            // Its reply is lost, and only the watch shows it.
            Request::Bind(Binding { pod, node, .. }) => {
                if let Some(mut stored) = self.pods.get(&pod.uid).cloned() {
                    assert!(
                        stored.node_name.replace(node).is_none(),
                        "seed {}: {pod} is bound twice",
                        self.books.seed
                    );
                    self.store(stored);
                }
            }
            Request::Write(reservation_id) => self.replies.push(Event::Written(
                reservation_id,
                if fails {
                    Err("conflict".into())
                } else {
                    Ok(Vec::new())
                },
            )),
            Request::Preempt(preemption) if fails => self
                .replies
                .push(Event::PreemptionFailed(preemption, "denied".into())),
            Request::Preempt(preemption) => {
                for victim in &preemption.victims {
                    self.evict(&victim.uid);
                }
            }
        }
    }

    /// A slow victim stays until something else deletes it, which may never happen.
    fn evict(&mut self, uid: &Name) {
        match self.pods.get(uid).cloned() {
            Some(mut victim) if victim.node_name.is_some() && self.random.bool() => {
                victim.terminating = true;
                victim.preempted = true;
                self.store(victim);
                self.books.count("slow victims");
            }
            _ => self.delete(uid),
        }
    }

    fn tell(&mut self, event: Event) {
        self.engine.apply(event, self.now);
        self.listen();
    }

    fn run_for(&mut self, duration: Duration) {
        let end = self.now + duration;
        for _ in 0..10_000 {
            if self.engine.step(self.now) {
                self.listen();
                continue;
            }
            let next = self
                .engine
                .next_deadline()
                .filter(|deadline| *deadline <= end);
            self.now = next.unwrap_or(end).max(self.now);
            if next.is_none() {
                return self.check();
            }
        }
        panic!("seed {}: the engine spins", self.books.seed);
    }

    fn listen(&mut self) {
        let calls = std::mem::take(&mut *self.calls.0.lock().unwrap());

        calls
            .into_iter()
            .for_each(|(export, uid)| self.books.hear(export, uid));
        for command in self.engine.take_commands() {
            match command {
                Command::Bind(binding) => {
                    let is_same = |it: &Request| matches!(it, Request::Bind(other) if other.pod.uid == binding.pod.uid);
                    assert!(
                        !self.requests.iter().any(is_same),
                        "seed {}: {} has two bindings",
                        self.books.seed,
                        binding.pod
                    );
                    self.books
                        .reserve(binding.pod.uid.clone(), binding.node.clone());
                    self.books.unsent.remove(&binding.pod.uid);
                    self.books.count("bindings");
                    self.requests.push(Request::Bind(binding));
                }
                Command::Write(reservation_id, writes) => {
                    let Edit::Patch(patch) = &writes[0].edit else {
                        panic!("Reserve only patches");
                    };
                    let node = patch["data"]["node"].as_str().unwrap();
                    // One that was held back is sent even if its reservation has ended meanwhile.
                    let uid = &reservation_id.uid;
                    if self.books.open.contains(uid) && !self.books.reserved.contains_key(uid) {
                        self.books.reserve(uid.clone(), node.into());
                        self.books.unsent.insert(uid.clone());
                    }
                    self.books.count("writes");
                    self.requests.push(Request::Write(reservation_id));
                }
                Command::Preempt(preemption) => {
                    let Preemption { pod, node, victims } = &preemption;
                    let last = self.books.nominations_of(&pod.uid).last();
                    if last.is_some_and(|node| !self.books.is_usable(node)) {
                        self.books.count("spoilt nominations");
                    }
                    self.books
                        .nominated
                        .entry(pod.uid.clone())
                        .or_default()
                        .push(node.clone());
                    self.books
                        .victims
                        .extend(victims.iter().map(|victim| victim.uid.clone()));
                    self.books.note_attempt(&pod.uid);
                    self.books.count("preemptions");
                    self.requests.push(Request::Preempt(preemption));
                }
                Command::Report(report) => self.read(&report),
                Command::ShowNode(..)
                | Command::ClearNomination(_)
                | Command::Shadowed(_)
                | Command::Group(_) => {}
            }
        }
        // Every pod writes to the one ledger, so a reservation's write is held back until its turn.
        let is_held_back = |uid: &&Name| !self.books.reserved.contains_key(*uid);
        let held_back: Vec<Name> = self
            .books
            .open
            .iter()
            .filter(is_held_back)
            .cloned()
            .collect();
        for uid in held_back {
            let has_rival = self
                .requests
                .iter()
                .any(|it| matches!(it, Request::Write(_)))
                || self
                    .replies
                    .iter()
                    .any(|it| matches!(it, Event::Written(..)));
            assert!(
                has_rival,
                "seed {}: {uid} waits for no write",
                self.books.seed
            );
            let node = self
                .engine
                .core()
                .cluster()
                .placement(&uid)
                .unwrap()
                .node
                .clone();
            self.books.reserve(uid.clone(), node);
            self.books.unsent.insert(uid);
        }
    }

    fn read(&mut self, Report { pod, message, .. }: &Report) {
        if ["refused", "conflict"].contains(&&**message) {
            self.books.just_failed.insert(pod.uid.clone());
            return;
        }
        self.books.just_failed.remove(&pod.uid);
        if message.contains("failed in") {
            self.books.count("traps");
        } else if message.contains("no longer") || message.contains("was deleted") {
            self.books.count("doomed waits");
        }
    }

    /// Any binding on its way may land, so each counts as if it had.
    fn check(&mut self) {
        let node_of = |pod: &Pod| {
            pod.node_name.clone().or_else(|| {
                self.requests.iter().find_map(|request| match request {
                    Request::Bind(binding) if binding.pod.uid == pod.uid => {
                        Some(binding.node.clone())
                    }
                    _ => None,
                })
            })
        };
        for (name, size) in NODES {
            let used: i64 = self
                .pods
                .values()
                .filter(|pod| node_of(pod).as_deref() == Some(name))
                .map(cpu)
                .sum();
            assert!(
                used <= size,
                "seed {}: {name} is overcommitted",
                self.books.seed
            );
        }
        self.books.check(&self.engine, self.traits, self.now);
    }
}

fn any_traits(random: &mut Rng) -> Traits {
    let traps = [None, None, Some(OnFailure::Reject), Some(OnFailure::Skip)][random.usize(..4)];
    Traits {
        traps,
        refuses: random.u8(..4) == 0,
        writes: random.u8(..3) == 0,
    }
}

fn node(name: &str, is_tainted: bool) -> Node {
    let taints =
        Vec::from_iter(is_tainted.then(|| json!({"key": "repair", "effect": "NoSchedule"})));
    let room = json!({"cpu": format!("{}m", size_of_node(name)), "pods": "99"});
    let node = json!({"metadata": {"name": name}, "spec": {"taints": taints}, "status": {"allocatable": room}});
    Node::parse(&node.to_string()).unwrap()
}
