//! What the record of decisions has, and that questions leave no trace.

use std::sync::Arc;
use std::time::Duration;

use berth_cluster::Pod;
use berth_monitor::{Journal, Metrics};
use berth_pipeline::{Command, Engine, Scheduler};
use berth_tests::gangs::Flavour;
use berth_tests::guests::handwritten;
use berth_tests::objects::{node, pod};
use serde_json::Value;

use crate::rig::{Files, Rig};

struct Recorded {
    rig: Rig,
    journal: Arc<Journal>,
}

impl Recorded {
    fn new(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut rig = Rig::new();
        rig.engine.keep_testimonies();
        rig.apply(objects);
        let journal = Journal::open(None, 1 << 20, &Metrics::default()).unwrap();
        Self { rig, journal }
    }

    /// Lets this much time pass, and then steps as the driver does.
    fn run_after(&mut self, seconds: u64) {
        let Rig {
            engine,
            now,
            bindings,
            ..
        } = &mut self.rig;
        *now += Duration::from_secs(seconds);
        while engine.step(*now) {
            let commands = engine.take_commands();
            self.journal.note_step(engine, &commands);
            for command in commands {
                if let Command::Bind(binding) = command {
                    bindings.insert(binding.pod.name.to_string(), binding);
                }
            }
        }
    }

    /// The node of each decision, the newest first.
    fn nodes(&self, pod: &str) -> Vec<String> {
        let decisions = self
            .journal
            .decisions(&format!("default/{pod}"))
            .into_iter();
        decisions
            .map(|it| it.record.node.as_deref().unwrap_or("none").into())
            .collect()
    }
}

#[test]
fn a_refused_binding_and_the_retry_that_follows_at_once_are_two_decisions() {
    let mut recorded =
        Recorded::new([vec![node("a", 2)], Flavour::Plugins.gang("job", 2)].concat());
    recorded.run_after(0);
    recorded.rig.confirm("job-0");
    recorded.rig.refuse("job-1");
    recorded.run_after(0);
    assert_eq!(recorded.nodes("job-1"), ["a", "none", "a"]);
}

#[test]
fn a_pod_that_stays_stuck_is_recorded_once() {
    let mut recorded = Recorded::new(
        [
            vec![node("a", 1), pod("big", "2")],
            Flavour::Plugins.gang("job", 2),
        ]
        .concat(),
    );
    for _ in 0..4 {
        recorded.run_after(400);
    }
    assert_eq!(
        [recorded.nodes("big"), recorded.nodes("job-1")],
        [["none"]; 2]
    );
    let of_gang = recorded.journal.decisions("default/job-1");
    assert_eq!(
        of_gang[0].record.evidence.rejections[0].reason,
        "Insufficient cpu"
    );
}

fn explain(scheduler: &mut Scheduler, pod: &Value) -> Option<String> {
    let pod = Arc::new(Pod::parse(&pod.to_string()).unwrap());
    scheduler
        .explain(&pod, &mut fastrand::Rng::with_seed(0))
        .message
}

#[test]
fn explaining_a_gang_leaves_the_next_sample_as_it_was() {
    let run = |is_asked: bool| {
        let config =
            "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration,
            percentageOfNodesToScore: 20, profiles: [{schedulerName: berth}]}";
        let mut rig = Files::new(config, &[]).rig();
        let gang = Flavour::Plugins.gang("job", 2);
        rig.apply((0..500).map(|number| node(&format!("n{number}"), 4)))
            .apply(gang.clone());
        if is_asked {
            assert_eq!(explain(&mut rig.engine, &gang[1]), None);
        }
        rig.run()
    };
    assert_eq!(run(true), run(false));
}

#[test]
fn questions_that_time_out_pause_no_plugin() {
    let spinning = handwritten("filter", "(loop $forever (br $forever))");
    let mut rig = Files::new(
        "plugins: {extends: default, autoload: true}",
        &[("Spin", &spinning)],
    )
    .rig();
    rig.apply([node("a", 4)]);
    for _ in 0..4 {
        rig.engine.answer(Box::new(|scheduler| {
            let message = explain(scheduler, &pod("p", "1")).unwrap();
            assert!(
                message.contains("Spin") && !message.contains("paused"),
                "{message}"
            );
        }));
    }
}
