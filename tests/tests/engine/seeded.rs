//! Two engines with every stock plugin live through the same random history, one without the result cache.
//! The other records its decisions and is asked about its running pods, which must change nothing either.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use berth_cluster::Pod;
use berth_pipeline::{Engine, Event, Options};
use berth_preview::Explained;
use berth_tests::objects::{Extend, kind_of, name_of, object};
use berth_tests::{Generator, seeds};
use serde_json::{Value, json};

use crate::rig::{Files, Rig};

const EVERY_PLUGIN: &str = "
plugins:
  extends: default
  filter: [{name: GpuShare}, {name: NodePrice}, {name: ResourcesFit}, {name: GeoLocation}, {name: BatteryLevel},
           {name: CapacityScheduling}]
  sort: {name: DominantResourceFairness}
  reserve: [{name: GpuShare}, {name: GpuPacking}]
  score: [{name: NodePrice}, {name: LeastRequestedPriority}, {name: BalancedResourceAllocation},
          {name: DumbSpreadingPriority}, {name: ServiceSpreadingPriority}, {name: ResourcesFit},
          {name: LeastRecentlyUsedNode}, {name: GpuPacking}]
pluginsConfig: [{name: NodePrice, config: {label: pool}}]";

struct World {
    generator: Generator,
    rigs: [Rig; 2],
    /// Few, so that classes recur.
    templates: Vec<Value>,
    pods: BTreeMap<String, Value>,
    made: usize,
    witnessed: BTreeSet<String>,
}

impl World {
    fn new(seed: u64, files: &mut Files) -> Self {
        let mut generator = Generator::new(seed);
        let templates = (0..7).map(|number| {
            let template = generator
                .pod("template")
                .spec(json!({"schedulerName": "berth"}));
            match number {
                0 => template.annotation("berth.dev/gpu-share", "0.4"),
                1 => template.annotation("berth.dev/max-price", "2"),
                _ => template,
            }
        });
        let templates = templates.collect();
        let mut rigs =
            [true, false].map(|result_cache| files.rig_with(Options { seed, result_cache }));
        rigs[0].engine.keep_testimonies();
        let mut world = Self {
            generator,
            rigs,
            templates,
            pods: BTreeMap::new(),
            made: 0,
            witnessed: BTreeSet::new(),
        };
        for object in [Generator::foundation(), world.generator.cluster()].concat() {
            world.apply(object);
        }
        world
    }

    fn apply(&mut self, object: Value) {
        if kind_of(&object) == "v1/Pod" {
            self.pods.insert(name_of(&object).into(), object.clone());
        }
        self.rigs
            .iter_mut()
            .for_each(|rig| _ = rig.apply([object.clone()]));
    }

    fn delete(&mut self, object: Value) {
        if self.pods.remove(name_of(&object)).is_some() {
            self.rigs
                .iter_mut()
                .for_each(|rig| _ = rig.bindings.remove(name_of(&object)));
        }
        self.rigs
            .iter_mut()
            .for_each(|rig| _ = rig.delete(object.clone()));
    }

    fn any_pod(&mut self) -> Option<Value> {
        self.pods
            .values()
            .nth(self.generator.below(self.pods.len() + 1))
            .cloned()
    }

    fn change(&mut self, files: &mut Files) {
        let name = self.generator.node_name();
        let node = self.generator.node(&name);
        match self.generator.below(40) {
            0..14 => {
                self.made += 1;
                let pod = self
                    .generator
                    .pick(&self.templates)
                    .with(json!({"metadata": {"name": format!("p{}", self.made)}}));
                self.apply(pod);
            }
            14..22 => self.any_pod().into_iter().for_each(|pod| self.delete(pod)),
            22 | 23 => self
                .any_pod()
                .into_iter()
                .for_each(|pod| self.apply(pod.label("app", "web"))),
            24..28 => self.apply(node),
            28 => self.delete(node),
            29..34 => {
                let objects = self.generator.objects();
                (0..6).for_each(|_| {
                    let object = self.generator.pick(&objects);
                    if self.generator.chance(85) {
                        self.apply(object)
                    } else {
                        self.delete(object)
                    }
                });
            }
            34 | 35 => {
                let data = json!({"general": self.generator.pick(&["1", "3"]), "spot": self.generator.pick(&["0.5", "4"])});
                self.apply(object(
                    "v1/ConfigMap",
                    "node-prices",
                    json!({"metadata": {"namespace": "kube-system"}, "data": data}),
                ));
            }
            36 => {
                let team = self.generator.pick(&["shop", "other"]);
                self.apply(object("v1/Namespace", "default", json!({})).label("team", team));
            }
            37 | 38 => {
                // The watch missed this deletion.
                if let Some(pod) = self.any_pod() {
                    self.pods.remove(name_of(&pod));
                }
                for rig in &mut self.rigs {
                    rig.relist_pods(self.pods.values().cloned())
                        .bindings
                        .retain(|name, _| self.pods.contains_key(name));
                }
            }
            _ if self.generator.chance(30) => self
                .rigs
                .iter_mut()
                .for_each(|rig| rig.send(Event::Reloaded(files.loader.policy().unwrap()))),
            _ => {}
        }
    }

    /// Answers some of the requests in flight.
    fn answer(&mut self, commands: &[String]) {
        for name in self.rigs[0].bindings.keys().cloned().collect::<Vec<_>>() {
            match self.generator.below(8) {
                0 => self.rigs.iter_mut().for_each(|rig| _ = rig.refuse(&name)),
                1..5 => self
                    .rigs
                    .iter_mut()
                    .for_each(|rig| _ = self.pods.insert(name.clone(), rig.confirm(&name))),
                _ => {}
            }
        }
        let outcome = if self.generator.chance(80) {
            Ok(())
        } else {
            Err("conflict")
        };
        for rig in &mut self.rigs {
            std::mem::take(&mut rig.writing)
                .into_iter()
                .for_each(|reservation_id| {
                    rig.send(Event::Written(
                        reservation_id,
                        outcome.map(|()| Vec::new()).map_err(Into::into),
                    ))
                });
        }
        let victims = commands
            .iter()
            .filter_map(|command| command.strip_prefix("preempt ")?.split(' ').next());
        for victim in victims.flat_map(|list| list.split(',')) {
            self.pods
                .get(victim)
                .cloned()
                .into_iter()
                .for_each(|pod| self.delete(pod));
        }
    }

    fn assert_room_for(&self, name: &str, context: &str) {
        let (binding, cluster) = (
            &self.rigs[0].bindings[name],
            self.rigs[0].engine.core().cluster(),
        );
        // One that waited for a volume was given its room earlier, when the node may have been larger.
        let Some(id) = cluster
            .node_id(&binding.node)
            .filter(|_| binding.pod.field("claims").is_none())
        else {
            return;
        };
        for (resource, _) in binding.pod.requests.iter().chain([("pods", 1)]) {
            let (used, total) = (
                cluster.requested(&binding.node, resource),
                cluster.node(id).allocatable.get(resource),
            );
            assert!(
                used <= total,
                "{context}: {name} overcommits {resource} on {}",
                binding.node
            );
        }
    }

    fn assert_witnessed(&mut self, commands: &[String], context: &str) {
        let engine = &mut self.rigs[0].engine;
        for testimony in engine.take_testimonies() {
            let totals: Vec<_> = testimony
                .evidence
                .candidates
                .iter()
                .map(|it| it.total)
                .collect();
            // After a failure, a node goes behind the others whatever its score.
            let is_first_try = self.witnessed.insert(testimony.pod.name.to_string());
            assert!(
                !is_first_try || totals.is_sorted_by(|a, b| a >= b),
                "{context}: {totals:?} {commands:?}"
            );
        }
        let running = engine.pods().filter(|(_, node)| node.is_some());
        if let Some(pod) = running
            .map(|(pod, _)| pod.clone())
            .min_by_key(|pod| pod.name.clone())
        {
            Explained::known(engine, &pod, &mut fastrand::Rng::with_seed(0));
        }
    }

    /// Compares every score as well, and shows that no pod which fits was left waiting.
    fn assert_at_rest(&mut self, has_failed: impl Fn(&str) -> bool, context: &str) {
        for (name, pod) in self
            .pods
            .iter()
            .filter(|(_, pod)| pod["spec"]["nodeName"].is_null())
        {
            let pod = Arc::new(Pod::parse(&pod.to_string()).unwrap());
            let [cached, fresh] = self
                .rigs
                .each_mut()
                .map(|rig| rig.engine.explain(&pod, &mut fastrand::Rng::with_seed(0)));
            assert_eq!(cached.nodes, fresh.nodes, "{context}: {name}");
            let is_waiting = self.rigs[0]
                .engine
                .core()
                .cluster()
                .placement(&pod.uid)
                .is_none()
                && !has_failed(name);
            assert!(
                !is_waiting || fresh.node.is_none(),
                "{context}: {name} fits {:?} and was left waiting",
                fresh.node
            );
        }
    }
}

#[test]
fn the_result_cache_changes_no_decision_and_no_pod_that_fits_is_left_waiting() {
    let mut files = Files::new(EVERY_PLUGIN, &[]);
    assert_eq!(
        files.loader.policy().unwrap().profiles[0].plugins.len(),
        files.loader.list().unwrap().len()
    );
    let (mut bound, mut hits) = (0, 0);
    for seed in seeds(8) {
        let mut world = World::new(seed, &mut files);
        let mut commands = Vec::new();
        for step in 0..150 {
            let context = format!("seed {seed}, step {step}");
            world.answer(&commands);
            (0..=world.generator.below(3)).for_each(|_| world.change(&mut files));
            // Longer than any backoff, and in all shorter than the sweep, which would hide a lost wake-up.
            let rests = step % 10 == 9;
            let duration = Duration::from_millis(if rests { 10_500 } else { 300 });
            let [cached, fresh] = world.rigs.each_mut().map(|rig| rig.run_for(duration));
            assert_eq!(cached, fresh, "{context}");
            commands = cached;
            world.assert_witnessed(&commands, &context);
            for name in commands
                .iter()
                .filter_map(|command| command.strip_prefix("bind ")?.split(' ').next())
            {
                assert!(
                    world.pods[name]["spec"]["nodeName"].is_null(),
                    "{context}: {name} is bound twice"
                );
                world.assert_room_for(name, &context);
                bound += 1;
            }
            assert!(
                !commands.iter().any(|command| command.contains("failed in")),
                "{context}: {commands:?}"
            );
            if rests {
                world.assert_at_rest(
                    |name| {
                        commands
                            .iter()
                            .any(|it| it.starts_with(&format!("fail {name}:")))
                    },
                    &context,
                );
            }
        }
        hits += world.rigs[0].engine.core().profiles().cache_hits();
        assert_eq!(world.rigs[1].engine.core().profiles().cache_hits(), 0);
    }
    assert!(
        bound > 100 && hits > 1000,
        "only {bound} bindings and {hits} cache hits were compared"
    );
}
