//! A commit whose reply is lost. The `near` cluster scores best, so each pod tries it first.

use berth_tests::objects::pod;
use berth_tests::{Action, Gate, Proxy, Request, eventually};
use serde_json::json;

use super::*;

struct Pair {
    near: Member,
    far: Member,
    proxy: Proxy,
    scheduler: Member,
}

fn pair(rule: impl FnMut(&Request) -> Action + Send + 'static) -> Pair {
    let (near, far) = (
        BERTH.simulated_agent(nodes(&[2]), lists(&[], &["ResourcesFit"])),
        bare_agent(&[2]),
    );
    let proxy = near.proxy();
    proxy.set_rule(rule);
    // A busy machine could make `near` look slow, so `far` joins only once `near` has the commit.
    let mut pair = Pair {
        scheduler: BERTH.scheduler(
            &[("near", &proxy.url), ("far", &far.url)],
            thorough(json!({})),
        ),
        near,
        far,
        proxy,
    };
    pair.far.kill();
    pair.scheduler.submit(&pod("a", "1"));
    eventually("the commit", || pair.proxy.seen(COMMIT).pop());
    pair.far.restart();
    pair
}

#[test]
fn a_commit_that_landed_is_found_even_after_the_scheduler_is_killed() {
    let mut pair = pair(|request| match &*request.path {
        COMMIT => Action::PassAndAnswer(502),
        SETTLE => Action::Answer(502),
        _ => Action::Pass,
    });
    pair.scheduler
        .held("a", "committing", "the outcome of the commit is unknown");
    pair.scheduler.restart();
    assert_eq!(
        pair.scheduler.held("a", "committing", "unknown")["cluster"],
        "near"
    );
    pair.proxy.set_rule(|_| Action::Pass);
    assert_eq!(pair.scheduler.placed("a"), "near/n0");
    assert_eq!(
        (
            pods_at(&pair.near).len(),
            pods_at(&pair.far).len(),
            pair.proxy.seen(COMMIT).len()
        ),
        (1, 0, 1)
    );
}

#[test]
fn a_commit_that_is_held_up_is_aborted_and_cannot_land_afterwards() {
    let (gate, mut has_committed) = (Gate::default(), false);
    let late = gate.clone();
    let pair = pair(move |request| match &*request.path {
        COMMIT if !std::mem::replace(&mut has_committed, true) => Action::LandLate(late.clone()),
        SETTLE => Action::Pass,
        _ if has_committed => Action::Answer(503),
        _ => Action::Pass,
    });
    assert_eq!(pair.scheduler.placed("a"), "far/n0");
    gate.open();
    eventually("the late commit", || {
        (pair
            .near
            .metric(r#"berth_agent_commits_total{result="conflict"}"#)
            == 1.0)
            .then_some(())
    });
    assert_eq!(
        (pods_at(&pair.near).len(), pods_at(&pair.far).len()),
        (0, 1)
    );
}

#[test]
fn an_agent_that_issues_no_tickets_is_asked_again_until_it_has_the_pod() {
    let plain = sample(&bare_agent(&[2]), "random", &json!({}), 1).json();
    let mut answers = vec![Action::Answer(409), Action::PassAndAnswer(502)];
    let pair = pair(move |request| match &*request.path {
        COMMIT => answers.pop().unwrap_or(Action::Pass),
        _ => Action::Pretend(plain.clone()),
    });
    assert_eq!(pair.scheduler.placed("a"), "near/n0");
    assert_eq!(
        (
            pods_at(&pair.near).len(),
            pods_at(&pair.far).len(),
            pair.proxy.seen(COMMIT).len()
        ),
        (1, 0, 3)
    );
}

#[test]
fn a_pod_whose_cluster_has_left_the_configuration_waits_for_the_operator() {
    let mut pair = pair(|request| {
        if request.path.starts_with("/agent") {
            Action::Answer(502)
        } else {
            Action::Pass
        }
    });
    pair.scheduler.kill();
    pair.scheduler.edit_config("near", "other");
    pair.scheduler.restart();
    pair.scheduler
        .held("a", "committing", "no longer in remoteClusters");
    assert_eq!(
        pair.scheduler
            .call("DELETE", "/pods/default/a?force=true", &json!(null))
            .status,
        200
    );
    assert_eq!(pair.scheduler.get("/pods").json(), json!({"pods": []}));
}

#[test]
fn a_cluster_that_samples_and_cannot_commit_traps_only_a_few_pods() {
    let (broken, mut well) = (
        BERTH.simulated_agent(nodes(&[99]), lists(&[], &["ResourcesFit"])),
        bare_agent(&[99]),
    );
    let proxy = broken.proxy();
    proxy.set_rule(|request| {
        if request.path.starts_with("/agent") {
            Action::Answer(503)
        } else {
            Action::Pass
        }
    });
    let scheduler = BERTH.scheduler(&[("broken", &proxy.url), ("well", &well.url)], json!({}));
    well.kill();
    (0..3).for_each(|number| scheduler.submit(&pod(&format!("early{number}"), "1")));
    eventually("three open commits", || {
        (scheduler.metric(r#"berth_fleet_overdue_commits{cluster="broken"}"#) == 3.0).then_some(())
    });
    well.restart();
    // It fits nowhere, and its reason shows that `well` is heard again.
    scheduler.submit(&pod("large", "100"));
    scheduler.held("large", "waiting", "well: 0/1 nodes");
    for name in (0..20).map(|number| format!("late{number}")) {
        scheduler.submit(&pod(&name, "1"));
        assert_eq!(scheduler.placed(&name), "well/n0");
    }
}

#[test]
fn only_a_definite_refusal_by_velas_agent_frees_the_pod_for_another_cluster() {
    for (cause, is_refusal) in [
        ("etcdserver: request timed out", false),
        ("node n0 does not have enough resources", true),
    ] {
        let plain = sample(&bare_agent(&[2]), "random", &json!({}), 1).json();
        let error =
            json!({"error": {"message": format!("SchedulingDecisionCommitFailed [{cause}]")}});
        let mut has_committed = false;
        let pair = pair(move |request| match &*request.path {
            COMMIT => {
                has_committed = true;
                Action::Reply(500, Vec::new(), error.clone())
            }
            _ if has_committed => Action::Pretend(json!(null)),
            _ => Action::Pretend(plain.clone()),
        });
        if is_refusal {
            assert_eq!(pair.scheduler.placed("a"), "far/n0");
            continue;
        }
        pair.scheduler.held("a", "committing", cause);
        pair.proxy.set_rule(|_| Action::Pass);
        assert_eq!(pair.scheduler.placed("a"), "near/n0");
        assert_eq!(pods_at(&pair.far).len(), 0);
    }
}
