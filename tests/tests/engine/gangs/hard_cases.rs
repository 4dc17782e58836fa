use berth_pipeline::{Engine, Event};
use berth_tests::gangs::{Flavour, quota};
use berth_tests::objects::{Extend, HOSTNAME, node, object, pod, pod_rule};
use serde_json::json;

use super::*;

#[test]
fn case_1_of_interleaved_gangs_one_starts_whole_and_the_rest_hold_nothing() {
    let mut rig = rig("{}", &[3, 3]);
    let names = ["a", "b", "c"];
    rig.apply(names.map(|name| API.group(name, 4)));
    rig.apply((0..4).flat_map(|number| names.map(|name| API.member(name, number))));
    let commands = rig.run();
    assert_eq!(bound(&commands), ["a-0", "a-1", "a-2", "a-3"]);
    assert_eq!(rig.cpu_on("n0") + rig.cpu_on("n1"), 4000);
    assert_eq!(of(&commands, "reject").len(), 8);
}

#[test]
fn case_2_a_failed_trial_frees_all_and_does_not_wake_its_gang() {
    let mut rig = rig("{}", &[9]);
    let commands = rig.apply(API.gang("big", 10)).run();
    assert_eq!(
        of(&commands, "reject")[0],
        "big-0: Gang default/big: 9 of 10 fit; 1 lack cpu. For the next pod, 0/1 nodes are available: 1 Insufficient cpu."
    );
    let work = rig.engine.core().cluster().work;
    assert_eq!(rig.run_for(seconds(200)), [""; 0]);
    assert_eq!(rig.engine.core().cluster().work, work);
    assert_eq!(bound(&rig.apply([pod("small", "9")]).run()), ["small"]);
}

#[test]
fn case_3_members_wait_for_their_group_and_for_each_other_with_no_backoff() {
    let mut rig = rig("{}", &[4]);
    let commands = rig.apply([API.member("job", 0)]).run_for(seconds(3));
    assert_eq!(
        commands,
        ["hold job-0: Gang default/job: its PodGroup does not exist."]
    );
    let commands = rig
        .apply([API.group("job", 3), API.member("job", 1)])
        .run_for(seconds(3));
    assert_eq!(
        of(&commands, "hold")[1],
        "job-1: Gang default/job: 2 of 3 pods exist."
    );
    assert_eq!(rig.engine.stats().waiting_gangs["pods"], 1);

    rig.delete(API.group("job", 3))
        .apply([API.member("job", 2)]);
    assert_eq!(of(&rig.run_for(seconds(3)), "hold").len(), 3);
    assert_eq!(bound(&rig.apply([API.group("job", 3)]).run()).len(), 3);
    assert_eq!(rig.engine.stats().waiting_gangs.values().sum::<usize>(), 0);
}

#[test]
fn case_4_freed_room_is_held_for_one_starving_gang_that_could_ever_fit() {
    let mut rig = rig("gangs: {holdRoomAfterSeconds: 60}", &[2, 2]);
    let small = |number: usize| pod(&format!("small-{number}"), "1");
    rig.apply((0..4).map(small)).run();
    let mut running = confirm_all(&mut rig);
    rig.apply(
        [
            API.gang("hopeless", 5),
            API.gang("big", 4),
            API.gang("later", 4),
        ]
        .concat(),
    )
    .run();

    rig.delete(running.remove(0)).apply([small(4)]);
    assert_eq!(bound(&rig.run()), ["small-4"]);
    running.extend(confirm_all(&mut rig));

    let commands = rig.run_for(seconds(61));
    let held: Vec<_> = commands
        .iter()
        .filter(|it| it.ends_with("is held for it."))
        .collect();
    assert!(
        held.len() == 4 && held.iter().all(|it| it.starts_with("reject big-")),
        "{commands:?}"
    );
    let mut commands = Vec::new();
    for (number, pod) in running.into_iter().enumerate() {
        commands.extend(rig.delete(pod).apply([small(5 + number)]).run());
    }
    assert_eq!(bound(&commands), ["big-0", "big-1", "big-2", "big-3"]);
    assert_eq!(victims(&commands), [""; 0]);
}

#[test]
fn case_5_room_that_comes_back_goes_to_the_gang_that_has_lost_a_member() {
    let mut rig = rig("{}", &[2, 1]);
    rig.apply([
        API.group("job", 3),
        API.member("job", 0).on("n0"),
        API.member("job", 1).on("n0"),
    ]);
    rig.delete(node("n1", 1)).apply([pod("older", "1")]).run();
    rig.apply([API.member("job", 2)]).run();
    let commands = rig.apply([pod("newer", "1"), node("n1", 1)]).run();
    assert_eq!(bound(&commands), ["job-2"]);
}

#[test]
fn case_6_after_a_crash_the_rest_of_a_gang_goes_first_and_together() {
    for config in ["{}", QUOTAS] {
        let mut rig = rig(config, &[8]);
        let others = in_namespace([pod("other", "1")], "idle");
        let members = (0..8).rev().map(|number| match number {
            ..3 => API.member("job", number).on("n0"),
            _ => API.member("job", number),
        });
        let commands = rig
            .apply(others)
            .apply(members)
            .apply([API.group("job", 8)])
            .run();
        assert_eq!(
            bound(&commands),
            ["job-3", "job-4", "job-5", "job-6", "job-7"]
        );
    }
}

#[test]
fn case_7_no_binding_leaves_before_every_write_and_wait_and_a_refused_member_goes_first() {
    let api = Flavour::Volcano;
    let mut rig = rig("{}", &[2]);
    let class = json!({"provisioner": "disk", "volumeBindingMode": "WaitForFirstConsumer"});
    let spec = json!({"storageClassName": "disks", "resources": {"requests": {"storage": "1Gi"}}});
    let claim = object(
        "v1/PersistentVolumeClaim",
        "data",
        json!({"metadata": {"namespace": "default"}, "spec": spec}),
    );
    rig.apply([
        object("storage.k8s.io/v1/StorageClass", "disks", class),
        claim.clone(),
    ]);
    rig.apply([
        api.group("job", 2),
        api.member("job", 0),
        api.member("job", 1).mounting("data"),
    ]);
    assert_eq!(bound(&rig.run()), [""; 0]);
    let first = rig.writing.remove(0);
    rig.send(Event::Written(first, Err("conflict".into())));
    assert_eq!(rig.cpu_on("n0"), 0);

    assert_eq!(bound(&rig.run_for(seconds(2))), [""; 0]);
    let second = rig.writing.remove(0);
    rig.send(Event::Written(second, Ok(Vec::new())));
    assert_eq!(bound(&rig.run()), [""; 0]);
    let claim = claim
        .annotation("volume.kubernetes.io/selected-node", "n0")
        .annotation("pv.kubernetes.io/bind-completed", "yes");
    rig.apply([
        object("v1/PersistentVolume", "made", json!({})),
        claim.spec(json!({"volumeName": "made"})),
    ]);
    assert_eq!(bound(&rig.run()), ["job-0", "job-1"]);

    rig.confirm("job-1");
    rig.apply([pod("other", "1")]).refuse("job-0");
    assert_eq!(bound(&rig.run()), ["job-0"]);
    rig.run_for(seconds(60));
    assert!(
        rig.statuses
            .iter()
            .all(|status| status["phase"] == "Inqueue")
    );
    rig.confirm("job-0");
    rig.run_for(seconds(60));
    assert_eq!(rig.statuses.last().unwrap()["phase"], "Running");
}

#[test]
fn case_8_a_replacement_does_not_wait_for_members_that_are_done() {
    let mut rig = rig("{}", &[4]);
    rig.apply(API.gang("job", 4)).run();
    let members = confirm_all(&mut rig);
    rig.run();
    for member in &members[..3] {
        rig.delete(member.clone());
    }
    assert_eq!(rig.apply([API.member("job", 4)]).run(), ["bind job-4 n0"]);

    // With no member left, only the finished pods can tell this from a gang that starts afresh.
    let last = confirm_all(&mut rig).remove(0);
    rig.delete(last)
        .delete(members[3].clone())
        .apply([API.member("job", 5)]);
    let commands = rig.run_for(seconds(3));
    assert_eq!(
        (bound(&commands), of(&commands, "seek")),
        (vec![], vec!["job"])
    );
    let succeeded = members[..3]
        .iter()
        .map(|it| it.clone().with(json!({"status": {"phase": "Succeeded"}})));
    assert_eq!(rig.apply(succeeded).run(), ["bind job-5 n0"]);
}

#[test]
fn case_9_a_gang_evicts_only_if_it_then_fits_and_spares_all_that_can_stay() {
    let mut rig = rig("{}", &[4, 4]);
    rig.apply((0..7).map(|number| pod(&format!("low-{number}"), "1").on(["n0", "n1"][number / 4])));
    let too_large = with_priority(API.gang("huge", 9), 10);
    assert_eq!(victims(&rig.apply(too_large).run()), [""; 0]);

    let commands = rig.apply(with_priority(API.gang("pair", 2), 10)).run();
    assert_eq!((victims(&commands).len(), bound(&commands).len()), (1, 0));
    let victim = pod(victims(&commands)[0], "1");
    let commands = rig.apply([pod("sneak", "1")]).run_for(seconds(30));
    assert_eq!((victims(&commands).len(), bound(&commands).len()), (0, 0));
    assert_eq!(bound(&rig.delete(victim).run()), ["pair-0", "pair-1"]);
}

#[test]
fn case_10_a_gang_over_its_share_is_one_victim() {
    let mut rig = rig(QUOTAS, &[4, 4, 4]);
    rig.apply([quota("a", 10, 12), quota("b", 2, 12)]);
    assert_eq!(
        bound(&rig.apply(in_namespace(API.gang("big", 12), "a")).run()).len(),
        12
    );
    confirm_all(&mut rig);
    let commands = rig.apply(in_namespace([pod("owed", "2")], "b")).run();
    assert_eq!(victims(&commands).len(), 12);
}

#[test]
fn case_11_nominations_hold_room_and_quota_against_a_recreated_victim() {
    let mut rig = rig(QUOTAS, &[4, 50]);
    rig.apply([quota("a", 2, 4), quota("b", 2, 4)]);
    let borrower = |number: usize| {
        in_namespace([pod(&format!("a-{number}"), "1")], "a")
            .remove(0)
            .spec(json!({"priority": 100}))
    };
    rig.apply((0..4).map(|number| borrower(number).on("n0")));
    let commands = rig.apply(in_namespace(API.gang("job", 2), "b")).run();
    let evicted: Vec<usize> = victims(&commands)
        .iter()
        .map(|name| name[2..].parse().unwrap())
        .collect();
    assert_eq!(evicted.len(), 2);

    let mut commands = Vec::new();
    for number in evicted {
        commands.extend(
            rig.delete(borrower(number))
                .apply([borrower(number + 10)])
                .run(),
        );
    }
    commands.extend(rig.run_for(seconds(60)));
    assert_eq!(
        (bound(&commands), victims(&commands)),
        (vec!["job-0", "job-1"], vec![])
    );
}

#[test]
fn case_12_a_replacement_stays_in_its_gangs_rack_or_waits() {
    let mut rig = rig("{}", &[]);
    let in_rack = |name, cpus, rack| node(name, cpus).label("rack", rack);
    rig.apply([
        in_rack("a1", 1, "a"),
        in_rack("a2", 1, "a"),
        in_rack("b1", 9, "b"),
    ]);
    let group = API
        .group("job", 2)
        .annotation("berth.dev/required-topology", "rack");
    rig.apply([group, API.member("job", 0), API.member("job", 1)])
        .run();
    let lost = confirm_all(&mut rig)
        .into_iter()
        .find(|it| it["spec"]["nodeName"] == "a2")
        .unwrap();

    rig.delete(in_rack("a2", 1, "a"))
        .delete(lost)
        .apply([API.member("job", 2)]);
    assert!(
        rig.run()[0]
            .starts_with("reject job-2: Gang default/job: 1 of 2 fit in one rack; 1 lack cpu.")
    );
    assert_eq!(rig.apply([in_rack("a3", 1, "a")]).run(), ["bind job-2 a3"]);
    let extra = rig.apply([API.member("job", 3)]).run();
    assert!(
        extra[0].starts_with("reject job-3: The pod must stay in its gang's rack, where 0/2 nodes"),
        "{extra:?}"
    );
}

#[test]
fn case_13_every_member_is_unschedulable_for_room_and_none_for_quota() {
    let mut rig = rig(QUOTAS, &[2]);
    rig.apply([quota("a", 4, 4), quota("b", 9, 9)]);
    let commands = rig.apply(in_namespace(API.gang("short", 4), "b")).run();
    assert_eq!(of(&commands, "reject").len(), 4);

    // Room runs out before the quota does, and more nodes would still not start it.
    let commands = rig.apply(in_namespace(API.gang("greedy", 5), "a")).run();
    assert_eq!(of(&commands, "limit").len(), 5);
    assert_eq!(
        commands[0],
        "limit greedy-0: Gang a/greedy: 4 of 5 are within quota; the ElasticQuota of a would be over its max of cpu."
    );
    assert!(rig.apply(in_namespace([pod("alone", "5")], "a")).run()[0].starts_with("limit alone"));
}

#[test]
fn case_14_a_group_with_a_new_uid_has_no_history() {
    let mut rig = rig("{}", &[9]);
    let group = |uid, min| {
        API.group("job", min)
            .with(json!({"metadata": {"uid": uid}}))
    };
    rig.apply([group("1", 2), API.member("job", 0), API.member("job", 1)])
        .run();
    confirm_all(&mut rig);
    assert_eq!(bound(&rig.apply([API.member("job", 2)]).run()), ["job-2"]);
    confirm_all(&mut rig);

    assert_eq!(
        bound(&rig.apply([group("2", 5), API.member("job", 3)]).run()),
        [""; 0]
    );
    assert_eq!(
        bound(&rig.apply([API.member("job", 4)]).run()),
        ["job-3", "job-4"]
    );
}

#[test]
fn case_15_a_leader_waits_for_room_for_its_workers_and_members_see_each_other() {
    let mut rig = rig("{}", &[2, 2]);
    let group = API
        .group("spark", 1)
        .spec(json!({"minResources": {"cpu": "5"}}));
    let commands = rig.apply([group, API.member("spark", 0)]).run();
    assert_eq!(
        commands,
        [
            "reject spark-0: Gang default/spark: its minResources have 5000m of cpu, and only 4000m is free."
        ]
    );
    assert_eq!(bound(&rig.apply([node("n2", 2)]).run()), ["spark-0"]);

    let follower = API
        .member("mpi", 0)
        .spec(pod_rule("podAffinity", "rank", HOSTNAME));
    let rank = |number| {
        API.member("mpi", number)
            .label("app", "rank")
            .spec(pod_rule("podAntiAffinity", "rank", HOSTNAME))
    };
    rig.apply([API.group("mpi", 4), follower, rank(1), rank(2), rank(3)])
        .run();
    let mut ranks = ["mpi-1", "mpi-2", "mpi-3"].map(|name| rig.bindings[name].node.to_string());
    ranks.sort();
    assert_eq!(ranks, ["n0", "n1", "n2"]);
    assert!(rig.bindings.contains_key("mpi-0"));
}
