//! Where a gang's members go, whom they evict, and what their group's status says.

use std::collections::BTreeMap;

use berth_cluster::{Kind, Unavailable};
use berth_pipeline::{Engine, Event};
use berth_tests::devices;
use berth_tests::gangs::Flavour;
use berth_tests::gangs::quota;
use berth_tests::objects::{Extend, HOSTNAME, node, pod};
use serde_json::json;

use super::*;

/// Racks `r0` and so on, each of so many one-CPU nodes. Two racks make a block.
fn racks(sizes: &[usize]) -> Rig {
    let mut rig = rig("{}", &[]);
    for (rack, size) in sizes.iter().enumerate() {
        let nodes = (0..*size).map(|number| node(&format!("r{rack}-{number}"), 1));
        rig.apply(nodes.map(|it| {
            it.label("rack", &format!("r{rack}"))
                .label("block", &format!("b{}", rack / 2))
        }));
    }
    rig
}

/// How many members each rack gets.
fn spread_over(mut rig: Rig, size: usize, annotations: Value) -> Vec<(String, usize)> {
    let mut gang = API.gang("job", size);
    gang[0]["metadata"]["annotations"] = annotations;
    rig.apply(gang).run();
    let mut counts = BTreeMap::new();
    for binding in rig.bindings.values() {
        *counts.entry(binding.node[..2].to_owned()).or_default() += 1;
    }
    counts.into_iter().collect()
}

#[test]
fn a_gang_takes_the_tightest_rack_that_holds_it_or_else_the_fewest() {
    let (required, preferred) = (
        "berth.dev/required-topology",
        "berth.dev/preferred-topology",
    );
    let counts = |list: &[(&str, usize)]| {
        Vec::from_iter(list.iter().map(|(rack, count)| (rack.to_string(), *count)))
    };
    assert_eq!(
        spread_over(racks(&[2, 6, 4]), 3, json!({required: "rack"})),
        counts(&[("r2", 3)])
    );
    assert_eq!(
        spread_over(racks(&[2, 6, 4]), 7, json!({required: "rack"})),
        []
    );
    assert_eq!(
        spread_over(racks(&[2, 6, 4]), 3, json!({required: "shelf"})),
        []
    );
    assert_eq!(
        spread_over(racks(&[3, 3, 2, 1]), 7, json!({preferred: "rack"})),
        counts(&[("r0", 3), ("r1", 3), ("r3", 1)])
    );
    assert_eq!(
        spread_over(
            racks(&[4, 0, 3, 2]),
            5,
            json!({required: "block", preferred: "rack"})
        ),
        counts(&[("r2", 3), ("r3", 2)])
    );
}

#[test]
fn pods_above_the_minimum_follow_one_by_one() {
    let mut rig = rig("{}", &[3]);
    let commands = rig
        .apply([API.group("job", 2)])
        .apply((0..4).map(|number| API.member("job", number)))
        .run();
    assert_eq!(bound(&commands), ["job-0", "job-1", "job-2"]);
    assert_eq!(
        of(&commands, "reject"),
        ["job-3: 0/1 nodes are available: 1 Insufficient cpu."]
    );
}

#[test]
fn a_member_that_needs_one_node_is_not_crowded_out_by_the_others() {
    let mut rig = rig("{}", &[1, 1, 1, 1]);
    let mut gang = API.gang("job", 4);
    for (number, node) in [(3, "n0"), (4, "n1")] {
        gang[number]["spec"]["nodeSelector"] = json!({HOSTNAME: node});
    }
    assert_eq!(bound(&rig.apply(gang).run()).len(), 4);
}

#[test]
fn each_of_volcanos_tasks_needs_its_own_minimum() {
    let api = Flavour::Volcano;
    let mut rig = rig("{}", &[3]);
    let task = |number, role| {
        api.member("job", number)
            .annotation("volcano.sh/task-spec", role)
    };
    rig.apply([api
        .group("job", 3)
        .spec(json!({"minTaskMember": {"leader": 1}, "queue": "lab"}))]);
    let commands = rig
        .apply((0..4).map(|number| task(number, "worker")))
        .run_for(seconds(3));
    assert_eq!(
        of(&commands, "hold")[0],
        "job-0: Gang default/job: 0 of 1 pods of the task leader exist."
    );
    assert_eq!(
        of(&commands, "warn"),
        ["job: Berth does not honour spec.queue"]
    );
    assert_eq!(
        bound(&rig.apply([task(4, "leader")]).run()),
        ["job-0", "job-1", "job-4"]
    );
}

#[test]
fn members_see_each_others_shares_and_devices() {
    let mut rig = Files::new(include_str!("../../../../config/gpu-share.yaml"), &[]).rig();
    let gpus = json!({"status": {"allocatable": {"nvidia.com/gpu": "2"}}});
    rig.apply([
        node("a", 9).with(gpus),
        node("b", 9),
        devices::class(),
        devices::slice("b", 2),
    ]);
    let sharing = |name, size| {
        API.gang(name, size)
            .into_iter()
            .map(|it| it.annotation("berth.dev/gpu-share", "0.6"))
    };
    assert_eq!(bound(&rig.apply(sharing("three", 3)).run()), [""; 0]);
    rig.apply(sharing("two", 2)).run();
    assert_ne!(
        rig.bindings["two-0"].annotations,
        rig.bindings["two-1"].annotations
    );

    let claiming = |name, claims: [&str; 3]| {
        let members = (0..3).map(|number| {
            API.member(name, number)
                .spec(devices::using(claims[number]))
        });
        Vec::from_iter(members.chain([API.group(name, 3)]))
    };
    rig.apply(["x", "y", "z"].map(|name| devices::claim(name, 1)));
    assert_eq!(
        of(
            &rig.apply(claiming("apart", ["x", "y", "z"])).run(),
            "reject"
        )
        .len(),
        3
    );
    assert_eq!(rig.writing.len(), 0);
    let mut commands = rig.apply(claiming("sharing", ["x", "x", "y"])).run();
    while let Some(id) = rig.writing.pop() {
        assert_eq!(bound(&commands), [""; 0]);
        rig.send(Event::Written(id, Ok(Vec::new())));
        commands = rig.run();
    }
    assert_eq!(bound(&commands), ["sharing-0", "sharing-1", "sharing-2"]);
}

#[test]
fn a_pod_takes_a_gangs_spare_pods_then_other_pods_and_only_then_the_whole_gang() {
    let victims_of = |min: usize, spec: Value, cpus: &str| {
        let mut rig = rig("{}", &[3, 1]);
        let api = Flavour::Kubernetes;
        let members = (0..3).map(|number| api.member("job", number).on(["n0", "n1"][number / 2]));
        rig.apply([
            api.group("job", min).spec(spec),
            pod("single", "1").on("n0"),
        ])
        .apply(members);
        let commands = rig
            .apply([pod("urgent", cpus).spec(json!({"priority": 1}))])
            .run();
        (
            victims(&commands).join(" "),
            rig.statuses.last().cloned().unwrap_or_default(),
        )
    };
    assert_eq!(victims_of(3, json!({}), "1").0, "single");
    assert_eq!(victims_of(1, json!({}), "3").0, "job-0 job-1 single");
    assert_eq!(victims_of(3, json!({}), "2").0, "job-0 job-1 job-2");
    assert_eq!(
        victims_of(1, json!({"disruptionMode": {"all": {}}}), "2").0,
        "job-0 job-1 job-2"
    );
}

#[test]
fn a_gang_with_one_member_that_cannot_be_evicted_is_left_whole() {
    let mut rig = rig("{}", &[1, 1]);
    let leader = API.member("job", 0).spec(json!({"priority": 9})).on("n0");
    rig.apply([API.group("job", 2), leader, API.member("job", 1).on("n1")]);
    assert_eq!(
        victims(
            &rig.apply([pod("urgent", "1").spec(json!({"priority": 5}))])
                .run()
        ),
        [""; 0]
    );
}

#[test]
fn kubernetes_own_group_is_unschedulable_and_then_scheduled_for_good() {
    let api = Flavour::Kubernetes;
    let mut rig = rig("{}", &[1]);
    let show = |rig: &mut Rig, version: &str| {
        let status = rig.statuses.pop().unwrap();
        rig.apply([api
            .group("job", 2)
            .with(json!({"metadata": {"resourceVersion": version}, "status": status}))]);
        ["type", "status", "reason"]
            .map(|key| status["conditions"][0][key].as_str().unwrap().to_owned())
    };
    rig.apply(api.gang("job", 2)).run();
    assert_eq!(
        show(&mut rig, "2"),
        ["PodGroupInitiallyScheduled", "False", "Unschedulable"]
    );
    rig.apply([node("n1", 1)]).run();
    assert_eq!(rig.statuses.len(), 0, "no member has been seen bound");
    let members = confirm_all(&mut rig);
    rig.run();
    assert_eq!(
        show(&mut rig, "3"),
        ["PodGroupInitiallyScheduled", "True", "Scheduled"]
    );
    rig.delete(members[0].clone())
        .delete(node("n0", 1))
        .delete(node("n1", 1));
    rig.apply([api.member("job", 2)]).run_for(seconds(100));
    assert_eq!(rig.statuses.len(), 0);
}

#[test]
fn the_groups_of_volcanos_own_scheduler_are_left_alone() {
    let api = Flavour::Volcano;
    let mut rig = rig("{}", &[1]);
    let held_back = json!({"status": {"phase": "Pending", "conditions": [{"type": "Unschedulable", "status": "True"}]}});
    let foreign = api
        .member("theirs", 0)
        .spec(json!({"schedulerName": "volcano"}));
    rig.apply([
        api.group("new", 2),
        api.group("held", 2).with(held_back),
        api.group("theirs", 1),
        foreign,
    ]);
    assert_eq!(rig.run_for(seconds(5)), ["status new"]);
    assert_eq!(rig.statuses[0]["phase"], "Inqueue");
}

#[test]
fn a_label_makes_a_gang_only_where_the_server_has_the_api() {
    let kind = || Kind::parse("scheduling.x-k8s.io/v1alpha1/PodGroup").unwrap();
    let outcome = |config, why: Option<Unavailable>| {
        let mut rig = rig(config, &[1]);
        why.into_iter()
            .for_each(|why| rig.send(Event::Unavailable(kind(), why)));
        rig.apply([API.member("job", 0)]).run_for(seconds(3))
    };
    assert_eq!(outcome("{}", Some(Unavailable::Absent)), ["bind job-0 n0"]);
    assert_eq!(outcome("gangs: {enabled: false}", None), ["bind job-0 n0"]);
    assert_eq!(
        outcome("{}", Some(Unavailable::Forbidden)),
        ["hold job-0: Gang default/job: the scheduler is forbidden to watch its PodGroup."]
    );
}

#[test]
fn namespaces_are_served_by_their_dominant_shares() {
    let mut rig = rig(QUOTAS, &[9]);
    for (namespace, cpu) in [("large", "2"), ("small", "1")] {
        rig.apply(in_namespace(
            (0..9).map(|number| pod(&format!("{namespace}-{number}"), cpu)),
            namespace,
        ));
    }
    let commands = rig.run();
    let count = |prefix| {
        bound(&commands)
            .iter()
            .filter(|name| name.starts_with(prefix))
            .count()
    };
    assert_eq!([count("large"), count("small")], [2, 5]);
}

#[test]
fn a_gangs_work_grows_with_its_size_and_gangs_that_cannot_fit_stay_within_their_budget() {
    let work_for = |size| {
        let mut rig = rig("{}", &[1; 400]);
        let before = rig.engine.core().cluster().work;
        for object in API.gang("job", size) {
            rig.apply([object]).run_for(Duration::from_millis(10));
        }
        assert_eq!(rig.bindings.len(), size);
        (rig.engine.core().cluster().work - before).cost()
    };
    assert!(work_for(400) < 11 * work_for(40));

    let mut rig = rig("{}", &[1; 50]);
    rig.apply((0..100).flat_map(|number| API.gang(&format!("g{number}"), 51)))
        .run_for(seconds(20));
    let before = rig.engine.core().cluster().work;
    for number in 0..1000 {
        let name = format!("p{number}");
        rig.apply([pod(&name, "1")])
            .run_for(Duration::from_millis(10));
        let pod = rig.confirm(&name);
        rig.delete(pod);
    }
    let cost = (rig.engine.core().cluster().work - before).cost();
    assert!(cost < seconds(1), "{cost:?} of ten seconds");
}

#[test]
fn a_gang_that_would_borrow_reclaims_nothing() {
    let mut rig = rig(QUOTAS, &[20]);
    rig.apply([quota("a", 10, 20), quota("b", 10, 20)]);
    rig.apply(in_namespace(API.gang("first", 12), "a")).run();
    confirm_all(&mut rig);
    let commands = rig.apply(in_namespace(API.gang("second", 12), "b")).run();
    assert_eq!((victims(&commands), bound(&commands)), (vec![], vec![]));

    let commands = rig.apply(in_namespace(API.gang("owed", 10), "b")).run();
    assert_eq!(victims(&commands).len(), 12);
}

#[test]
fn a_job_that_reuses_a_group_does_not_count_the_successes_of_the_last() {
    let members = |job: &str| {
        let owner = json!({"metadata": {"ownerReferences": [{"kind": "Job", "uid": job, "controller": true}]}});
        let member = |number| {
            API.join(pod(&format!("{job}-{number}"), "1"), "nightly")
                .with(owner.clone())
        };
        (0..4).map(member).collect::<Vec<_>>()
    };
    let succeeded = || {
        let ended = json!({"status": {"phase": "Succeeded"}});
        members("monday")
            .into_iter()
            .map(move |it| it.on("n0").with(ended.clone()))
    };
    let mut rig = rig("{}", &[3]);
    rig.apply([API.group("nightly", 4)])
        .apply(succeeded())
        .run();
    assert!(bound(&rig.apply(members("tuesday")).run()).is_empty());
    assert!(bound(&rig.apply(succeeded()).run_for(seconds(30))).is_empty());
    assert_eq!(
        bound(&rig.apply([node("n1", 1)]).run_for(seconds(30))).len(),
        4
    );
}

#[test]
fn a_replacement_may_use_room_that_is_held_for_a_gang_which_waits_for_its_own_to_end() {
    let mut rig = rig("gangs: {holdRoomAfterSeconds: 10}", &[2, 2]);
    rig.apply(API.gang("running", 4)).run();
    let lost = confirm_all(&mut rig).remove(0);
    rig.apply(API.gang("starving", 4)).run_for(seconds(60));
    let commands = rig
        .delete(lost)
        .apply([API.member("running", 4)])
        .run_for(seconds(30));
    assert_eq!(bound(&commands), ["running-4"]);
}

#[test]
fn replacements_that_follow_the_first_closely_are_tried_together() {
    let mut rig = rig("{}", &[4]);
    rig.apply(API.gang("job", 4)).run();
    let members = confirm_all(&mut rig);
    rig.run();
    for lost in members.into_iter().take(3) {
        rig.delete(lost);
    }
    let mut commands = rig.apply([pod("other", "1").on("n0")]).run();
    for number in 4..7 {
        commands.extend(rig.apply([API.member("job", number)]).run_for(seconds(1)));
    }
    commands.extend(rig.run_for(seconds(30)));
    assert_eq!(bound(&commands), ["job-4"]);
}
