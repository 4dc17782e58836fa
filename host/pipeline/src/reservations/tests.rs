//! Groups of several pods. Single pods are covered by the engine's scenario tests.

use std::time::Duration;

use berth_cluster::{Kind, Node, Object};
use berth_plugin::{Expectation, ObjectRef, Wait};
use serde_json::{Value, json};

use super::*;
use crate::framework::ReserveResult;
use crate::messages::{Write, WriteFailure};
use crate::pod_state::QueuedPod;
use crate::policy::{Backoff, Options, Policy};

const CONFIG_MAP: &str = "v1/ConfigMap";

/// The group `plain`, `writes` and `waits`, just started on the node `a`. Each requests one CPU.
struct Group {
    core: Core,
    reservations: Reservations,
}

impl Group {
    fn start() -> Self {
        let policy = Policy {
            profiles: Vec::new(),
            backoff: Backoff::default(),
            data_sources: Vec::new(),
            kubernetes: None,
            gangs: None,
        };
        let mut core = Core::new(
            policy,
            Options {
                seed: 0,
                result_cache: true,
            },
        );
        let node = Node::parse(r#"{"metadata": {"name": "a"}}"#).unwrap();
        core.cache.cluster.apply_node(node);
        let mut group = Self {
            core,
            reservations: Reservations::default(),
        };
        group.set_ledger(json!({}));

        let mut members = ["plain", "writes", "waits"].map(|name| {
            let queued = QueuedPod::new(pod(name), 0, Time::ZERO);
            Reservation::assume(
                &mut group.core,
                queued,
                "a".into(),
                ReserveResult::new(id(name)),
            )
        });
        members[1].result.writes.push(Write {
            object: ledger(),
            edit: berth_cluster::Edit::Patch(json!({})),
            resource_version: None,
        });
        let until = vec![Expectation {
            field: "data.ready".into(),
            value: None,
        }];
        let wait = Wait {
            object: ledger(),
            until,
            as_long_as: Vec::new(),
            timeout_ms: 1000,
        };
        members[2].result.waits.push(("Plugin".into(), wait));
        let abandoned = group.reservations.start(&mut group.core, members.into());
        assert_eq!(group.describe(abandoned), ["write writes"]);
        group
    }

    fn set_ledger(&mut self, data: Value) -> Vec<String> {
        let object = json!({"metadata": {"name": "ledger", "namespace": "default"}, "data": data});
        let object = Object::parse(&object.to_string()).unwrap();
        self.core
            .cache
            .cluster
            .apply_object(&Kind::parse(CONFIG_MAP).unwrap(), object);
        let abandoned =
            self.reservations
                .review_waits(&mut self.core, &Kind::parse(CONFIG_MAP).unwrap(), None);
        self.describe(abandoned)
    }

    fn finish_writes(&mut self, outcome: Result<(), Cause>) -> Vec<String> {
        let abandoned = self.reservations.finish_writes(
            &mut self.core,
            &id("writes"),
            outcome.map(|()| Vec::new()).map_err(|cause| WriteFailure {
                landed: Vec::new(),
                read_back: None,
                cause,
            }),
        );
        self.describe(abandoned)
    }

    fn describe(&mut self, abandoned: Vec<Abandoned>) -> Vec<String> {
        let commands = self.core.commands.drain(..).map(|command| match command {
            Command::Write(id, _) => format!("write {}", id.uid),
            Command::Bind(binding) => format!("bind {}", binding.pod.name),
            _ => panic!("reservations only write and bind"),
        });
        let abandoned = abandoned
            .iter()
            .map(|it| format!("drop {}: {}", it.queued.pod.name, it.cause));
        commands.chain(abandoned).collect()
    }

    fn cpus(&self) -> i64 {
        self.core.cluster().requested("a", "cpu") / 1000
    }
}

fn pod(name: &str) -> Arc<Pod> {
    let metadata = json!({"name": name, "namespace": "default", "uid": name});
    let containers = json!([{"resources": {"requests": {"cpu": "1"}}}]);
    let pod = json!({"metadata": metadata, "spec": {"containers": containers}});
    Arc::new(Pod::parse(&pod.to_string()).unwrap())
}

fn id(name: &str) -> ReservationId {
    ReservationId {
        uid: name.into(),
        serial: 1,
    }
}

fn ledger() -> ObjectRef {
    ObjectRef {
        kind: CONFIG_MAP.into(),
        namespace: "default".into(),
        name: "ledger".into(),
    }
}

#[test]
fn no_binding_leaves_until_every_members_writes_and_waits_have_ended() {
    let mut group = Group::start();
    assert_eq!(group.set_ledger(json!({"ready": "yes"})), [""; 0]);
    assert_eq!(
        group.finish_writes(Ok(())),
        ["bind plain", "bind writes", "bind waits"]
    );
    assert_eq!(group.cpus(), 3);
}

#[test]
fn a_failed_write_releases_the_whole_group() {
    let mut group = Group::start();
    assert_eq!(
        group.finish_writes(Err("conflict".into())),
        [
            "drop writes: conflict",
            "drop plain: default/writes, of the same group, lost its node",
            "drop waits: default/writes, of the same group, lost its node",
        ]
    );
    assert_eq!(
        (group.cpus(), group.reservations.next_deadline(&group.core)),
        (0, None)
    );
}

#[test]
fn a_wait_that_times_out_releases_the_whole_group_and_a_late_reply_revives_nothing() {
    let mut group = Group::start();
    group.core.cycles.advance_to(Duration::from_secs(1));
    let abandoned = group.reservations.expire_waits(&mut group.core);
    let said = group.describe(abandoned);
    assert_eq!(
        said[0],
        "drop waits: timed out waiting for data.ready of ConfigMap default/ledger"
    );
    assert_eq!((said.len(), group.cpus()), (3, 0));
    assert_eq!(group.finish_writes(Ok(())), [""; 0]);
}

#[test]
fn a_deleted_member_is_not_retried_and_the_others_are() {
    let mut group = Group::start();
    let abandoned = group.reservations.remove_pod(&mut group.core, "plain");
    let names: Vec<_> = abandoned.iter().map(|it| &*it.queued.pod.name).collect();
    assert_eq!((names, group.cpus()), (vec!["writes", "waits"], 0));
}

#[test]
fn once_the_bindings_have_left_each_member_stands_alone() {
    let mut group = Group::start();
    group.finish_writes(Ok(()));
    assert_eq!(group.set_ledger(json!({"ready": "yes"})).len(), 3);
    let abandoned =
        group
            .reservations
            .fail_request(&mut group.core, &id("plain"), "refused".into());
    assert_eq!(group.describe(abandoned), ["drop plain: refused"]);
    assert_eq!((group.cpus(), group.reservations.len()), (2, 2));
}
