//! The engine against a model of a cluster whose watches lag and whose replies are late or lost.
//!
//! The model keeps books of its own, and checks the engine against them after each step.

mod books;
mod policies;
mod world;

use berth_tests::seeds;

use self::policies::Policies;
use self::world::World;

const STEPS: usize = 40;

#[test]
fn no_history_overcommits_a_node_loses_a_pod_or_leaves_one_waiting_in_vain() {
    let policies = Policies::new();
    let mut totals = std::collections::BTreeMap::<_, u64>::new();
    let seeds = seeds(3000);
    for seed in seeds.clone() {
        let mut world = World::new(seed, &policies);
        (0..STEPS).for_each(|_| world.step());
        world.finish();
        world
            .books
            .counts
            .iter()
            .for_each(|(what, count)| *totals.entry(*what).or_default() += count);
    }
    println!("seeds {seeds:?}: {totals:?}");
    for what in [
        "bindings",
        "refusals",
        "writes",
        "preemptions",
        "traps",
        "relists",
        "reloads",
        "unreserves",
        "slow victims",
        "spoilt nominations",
        "doomed waits",
        "retries elsewhere",
    ] {
        assert!(
            totals.get(what) > Some(&(seeds.end.saturating_sub(seeds.start) / 20)),
            "too few {what}: {totals:?}"
        );
    }
}
