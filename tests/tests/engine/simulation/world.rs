//! The API server's truth, and everything on its way between there and the engine.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::{Name, Node, Object, Pod, Time};
use berth_pipeline::{
    Binding, Change, Command, Engine, Event, Options, Preemption, ReservationId, Scheduler,
};
use berth_plugin::OnFailure;
use fastrand::Rng;

use super::books::{Books, NODES, cpu};
use super::policies::{Calls, Policies, Traits};
use crate::rig::START;

const LEDGER: &str =
    r#"{"metadata": {"name": "ledger", "namespace": "default"}, "data": {"ready": "yes"}}"#;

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
    nodes: BTreeSet<&'static str>,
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
        let (mut random, calls) = (Rng::with_seed(seed), Arc::default());
        let traits = any_traits(&mut random);
        let options = Options {
            seed,
            result_cache: random.u8(..8) > 0,
        };
        let mut engine = Scheduler::new(policies.policy(traits, &calls), options);
        for kind in engine.core().watched_kinds() {
            let objects = (kind.name() == "ConfigMap").then(|| Object::parse(LEDGER).unwrap());
            engine.apply(
                Event::Object(kind, Change::Listed(objects.into_iter().collect())),
                START,
            );
        }
        let nodes: BTreeSet<_> = NODES[..3].iter().map(|(name, _)| *name).collect();
        let node_watch = [Change::Listed(
            nodes.iter().map(|name| node(name)).collect(),
        )]
        .into();
        let (mut books, pods, requests, replies) = <(Books, _, _, _)>::default();
        books.seed = seed;
        let pod_watch = [Change::Listed(Vec::new())].into();
        Self {
            books,
            random,
            engine,
            now: START,
            policies,
            traits,
            calls,
            nodes,
            pods,
            made: 0,
            node_watch,
            pod_watch,
            requests,
            replies,
        }
    }

    pub fn step(&mut self) {
        self.change();
        self.exchange(60);
        let pause = [0, 0, 100, 1000, 3000, 11_000][self.random.usize(..6)];
        self.run_for(Duration::from_millis(pause));
    }

    /// With no more faults, every reservation ends.
    pub fn finish(&mut self) {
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
        match self.random.u8(..40) {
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
                    (self.made, self.random.u8(1..4), self.random.u8(..8) / 6);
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
                let was_there = self.nodes.remove(name) || !self.nodes.insert(name);
                self.node_watch.push_back(if was_there {
                    Change::Deleted(node(name))
                } else {
                    Change::Applied(node(name))
                });
            }
            32 => {
                self.node_watch = [Change::Listed(
                    self.nodes.iter().map(|name| node(name)).collect(),
                )]
                .into()
            }
            33..35 => {
                self.pod_watch = [Change::Listed(self.pods.values().cloned().collect())].into();
                self.books.count("relists");
            }
            35 => {
                self.traits = any_traits(&mut self.random);
                self.tell(Event::Reloaded(
                    self.policies.policy(self.traits, &self.calls),
                ));
                self.books.count("reloads");
            }
            _ => {}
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
            match &change {
                Change::Applied(node) => _ = self.books.nodes.insert(node.name.clone()),
                Change::Deleted(node) => _ = self.books.nodes.remove(&node.name),
                Change::Listed(nodes) => {
                    self.books.nodes = nodes.iter().map(|node| node.name.clone()).collect()
                }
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
                    Ok(())
                },
            )),
            Request::Preempt(preemption) if fails => self
                .replies
                .push(Event::PreemptionFailed(preemption, "refused".into())),
            Request::Preempt(preemption) => preemption
                .victims
                .iter()
                .for_each(|victim| self.delete(&victim.uid)),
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
        let last = calls.last().map(|(_, uid)| uid.clone());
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
                    self.reserve(binding.pod.uid.clone(), binding.node.clone(), "bindings");
                    self.requests.push(Request::Bind(binding));
                }
                Command::Write(reservation_id, writes) => {
                    self.reserve(
                        last.clone().unwrap(),
                        writes[0].patch["data"]["node"].as_str().unwrap().into(),
                        "writes",
                    );
                    self.requests.push(Request::Write(reservation_id));
                }
                Command::Preempt(preemption) => {
                    self.books
                        .nominated
                        .insert((preemption.pod.uid.clone(), preemption.node.clone()));
                    self.books.count("preemptions");
                    self.requests.push(Request::Preempt(preemption));
                }
                Command::Report(report) if report.message.contains("failed in") => {
                    self.books.count("traps")
                }
                Command::Report(_) | Command::ClearNomination(_) | Command::Shadowed(_) => {}
            }
        }
    }

    fn reserve(&mut self, uid: Name, node: Name, what: &'static str) {
        self.books.note_attempt(&uid);
        self.books.reserved.insert(uid, node);
        self.books.count(what);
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

fn node(name: &str) -> Node {
    let (_, size) = NODES.into_iter().find(|(known, _)| *known == name).unwrap();
    let json = format!(
        r#"{{"metadata": {{"name": "{name}"}}, "status": {{"allocatable": {{"cpu": "{size}m", "pods": "99"}}}}}}"#
    );
    Node::parse(&json).unwrap()
}
