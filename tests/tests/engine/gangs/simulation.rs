//! Gangs of two teams come and go at random, with quotas, refused bindings, slow victims and restarts.

use std::collections::{BTreeMap, BTreeSet};

use berth_pipeline::Engine;
use berth_tests::gangs::quota;
use berth_tests::objects::{Extend, name_of, pod};
use berth_tests::seeds;
use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

const NODES: [u32; 3] = [4, 3, 3];
/// Each namespace with its `min` and its `max`. The third has no quota.
const TEAMS: [(&str, u32, u32); 3] = [("a", 6, 8), ("b", 4, 7), ("free", 0, u32::MAX)];

struct Gang {
    team: usize,
    min: usize,
    group: Value,
}

/// A pod of one CPU.
struct Member {
    gang: String,
    manifest: Value,
    /// Where it is bound, or its binding is going.
    node: Option<String>,
    is_victim: bool,
}

struct World {
    seed: u64,
    random: Rng,
    rig: Rig,
    gangs: BTreeMap<String, Gang>,
    pods: BTreeMap<String, Member>,
    made: usize,
}

type Counts = BTreeMap<&'static str, u64>;

impl World {
    fn start(files: &mut Files) -> Rig {
        let mut rig = files.rig();
        rig.apply(nodes(&NODES));
        rig.apply(
            TEAMS[..2]
                .iter()
                .map(|(name, min, max)| quota(name, *min, *max)),
        );
        rig
    }

    fn change(&mut self, files: &mut Files, counts: &mut Counts) {
        match self.random.u8(..20) {
            0..6 => {
                self.made += 1;
                let (name, team, min) = (
                    format!("g{}", self.made),
                    self.random.usize(..3),
                    self.random.usize(1..7),
                );
                let group = in_namespace([API.group(&name, min)], TEAMS[team].0)
                    .remove(0)
                    .spec(json!({"priority": self.random.u8(..3) / 2}));
                self.rig.apply([group.clone()]);
                self.gangs.insert(name.clone(), Gang { team, min, group });
                for _ in 1..min + self.random.usize(..3) {
                    self.add_member(&name);
                }
            }
            6..9 => {
                if let Some(gang) = self.random.choice(self.gangs.keys()).cloned() {
                    self.add_member(&gang);
                }
            }
            9..12 => {
                if let Some(gang) = self.random.choice(self.gangs.keys()).cloned() {
                    self.delete_pods(|pod| pod.gang == gang);
                    self.rig.delete(self.gangs.remove(&gang).unwrap().group);
                }
            }
            12 => {
                let lost = self.random.choice(self.pods.keys()).cloned();
                self.delete_pods(|pod| Some(name_of(&pod.manifest)) == lost.as_deref());
            }
            13..17 => self.delete_pods(|pod| pod.is_victim),
            17 => {
                // The bindings that were on their way are lost.
                for name in std::mem::take(&mut self.rig.bindings).keys() {
                    self.pods.get_mut(name).unwrap().node = None;
                }
                self.rig = Self::start(files);
                self.rig
                    .apply(self.pods.values().map(|pod| pod.manifest.clone()));
                self.rig
                    .apply(self.gangs.values().map(|gang| gang.group.clone()));
                *counts.entry("restarts").or_default() += 1;
            }
            _ => {}
        }
    }

    fn add_member(&mut self, gang: &str) {
        self.made += 1;
        let group = &self.gangs[gang].group;
        let rest = json!({"metadata": {"namespace": group["metadata"]["namespace"]}, "spec": {"priority": group["spec"]["priority"]}});
        let manifest = API
            .join(pod(&format!("p{}", self.made), "1"), gang)
            .with(rest);
        self.rig.apply([manifest.clone()]);
        let member = Member {
            gang: gang.into(),
            manifest,
            node: None,
            is_victim: false,
        };
        self.pods.insert(name_of(&member.manifest).into(), member);
    }

    fn delete_pods(&mut self, is_doomed: impl Fn(&Member) -> bool) {
        for (name, pod) in self.pods.extract_if(.., |_, pod| is_doomed(pod)) {
            self.rig.bindings.remove(&name);
            self.rig.delete(pod.manifest);
        }
    }

    /// `percent` of the bindings land, and some of the rest are refused.
    fn answer(&mut self, percent: u8, counts: &mut Counts) {
        for name in self.rig.bindings.keys().cloned().collect::<Vec<_>>() {
            let pod = self.pods.get_mut(&name).unwrap();
            if self.random.u8(..100) < percent {
                pod.manifest = self.rig.confirm(&name);
            } else if self.random.bool() {
                self.rig.refuse(&name);
                pod.node = None;
                *counts.entry("refusals").or_default() += 1;
            }
        }
    }

    fn running(&self, gang: &str) -> usize {
        self.count(|pod| pod.gang == gang && pod.node.is_some() && !pod.is_victim)
    }

    fn count(&self, counts: impl Fn(&Member) -> bool) -> usize {
        self.pods.values().filter(|pod| counts(pod)).count()
    }

    fn used_by(&self, team: usize) -> usize {
        self.count(|pod| pod.node.is_some() && self.gangs[&pod.gang].team == team)
    }

    fn run(&mut self, duration: Duration, counts: &mut Counts) {
        let seed = self.seed;
        let had: BTreeMap<_, _> = self
            .gangs
            .keys()
            .map(|name| (name.clone(), self.running(name)))
            .collect();
        let commands = self.rig.run_for(duration);
        let (mut started, mut cut) = (BTreeSet::new(), BTreeSet::new());
        for (name, node) in of(&commands, "bind")
            .iter()
            .filter_map(|it| it.split_once(' '))
        {
            let pod = self.pods.get_mut(name).unwrap();
            assert!(
                pod.node.replace(node.into()).is_none(),
                "seed {seed}: {name} is bound twice"
            );
            started.insert(pod.gang.clone());
        }
        for name in victims(&commands) {
            let pod = self.pods.get_mut(name).unwrap();
            cut.insert(pod.gang.clone());
            pod.is_victim = true;
            if self.rig.bindings.contains_key(name) {
                pod.manifest = self.rig.confirm(name);
            }
            let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
            pod.manifest["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z".into();
            pod.manifest["status"]["conditions"] = json!([condition]);
            self.rig.apply([pod.manifest.clone()]);
        }

        for name in started
            .iter()
            .filter(|name| had[*name] == 0 && !cut.contains(*name))
        {
            assert!(
                self.running(name) >= self.gangs[name].min,
                "seed {seed}: {name} starts short"
            );
        }
        for name in &cut {
            let left = self.running(name);
            assert!(
                left == 0 || left >= self.gangs[name].min,
                "seed {seed}: {name} is cut to {left}"
            );
        }
        for (team, (name, _, max)) in TEAMS.iter().enumerate() {
            assert!(
                self.used_by(team) <= *max as usize,
                "seed {seed}: {name} is over its max"
            );
        }
        for (number, size) in NODES.iter().enumerate() {
            let name = format!("n{number}");
            let used = self.count(|pod| pod.node.as_ref() == Some(&name));
            assert!(
                used <= *size as usize,
                "seed {seed}: {name} is overcommitted"
            );
            assert_eq!(
                self.rig.cpu_on(&name),
                1000 * used as i64,
                "seed {seed}: a waiting gang holds room on {name}"
            );
        }
        for (what, count) in [
            ("starts", started.len()),
            ("preempted gangs", cut.len()),
            ("over quota", of(&commands, "limit").len()),
            (
                "holds",
                commands
                    .iter()
                    .filter(|it| it.ends_with("held for it."))
                    .count(),
            ),
        ] {
            *counts.entry(what).or_default() += count as u64;
        }
    }

    /// Once every victim has left, only one starving gang may have room kept, and no other that fits may wait.
    fn come_to_rest(&mut self, counts: &mut Counts) {
        for round in 0.. {
            assert!(
                round < 50,
                "seed {}: gangs evict each other without end",
                self.seed
            );
            self.answer(100, counts);
            self.delete_pods(|pod| pod.is_victim);
            self.run(seconds(21), counts);
            if self.rig.bindings.is_empty() && self.count(|pod| pod.is_victim) == 0 {
                break;
            }
        }
        let is_nominee = |pod: &&Member| {
            let uid = format!(
                "{}/{}",
                TEAMS[self.gangs[&pod.gang].team].0,
                name_of(&pod.manifest)
            );
            self.rig.engine.core().cluster().is_nominee(&uid)
        };
        let holders: BTreeSet<_> = self
            .pods
            .values()
            .filter(is_nominee)
            .map(|pod| &pod.gang)
            .collect();
        assert!(
            holders.len() <= 1,
            "seed {}: {holders:?} hold room",
            self.seed
        );

        let free = NODES.iter().sum::<u32>() as usize - self.count(|pod| pod.node.is_some());
        let lendable = 10_usize.saturating_sub(self.used_by(0) + self.used_by(1));
        for (name, gang) in self.gangs.iter().filter(|_| holders.is_empty()) {
            let needed = gang.min.saturating_sub(self.running(name)).max(1);
            let quota = match gang.team {
                2 => usize::MAX,
                team => lendable.min(TEAMS[team].2 as usize - self.used_by(team)),
            };
            let pending = self.count(|pod| pod.gang == *name && pod.node.is_none());
            assert!(
                needed > pending.min(free).min(quota),
                "seed {}: {name} fits and is left waiting",
                self.seed
            );
        }
    }
}

#[test]
fn no_gang_starts_short_is_cut_short_or_holds_room_and_no_quota_passes_its_max() {
    let mut files = Files::new(&format!("{QUOTAS}gangs: {{holdRoomAfterSeconds: 30}}"), &[]);
    let mut counts = Counts::new();
    let seeds = seeds(150);
    for seed in seeds.clone() {
        let mut world = World {
            seed,
            random: Rng::with_seed(seed),
            rig: World::start(&mut files),
            gangs: BTreeMap::new(),
            pods: BTreeMap::new(),
            made: 0,
        };
        for step in 1..=45 {
            world.change(&mut files, &mut counts);
            world.answer(70, &mut counts);
            let pause = [100, 100, 1000, 11_000][world.random.usize(..4)];
            world.run(Duration::from_millis(pause), &mut counts);
            if step % 15 == 0 {
                world.come_to_rest(&mut counts);
            }
        }
    }
    println!("seeds {seeds:?}: {counts:?}");
    assert!(
        counts.len() == 6
            && counts
                .values()
                .all(|count| *count > seeds.clone().count() as u64 / 4),
        "{counts:?}"
    );
}
