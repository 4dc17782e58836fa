//! The host's counts and indexes of volumes follow every object that they are made from.

use std::time::Duration;

use berth_tests::cases::{CSI, LOCAL};
use berth_tests::objects::{Extend, name_of};
use serde_json::{Value, json};

use crate::rig::Rig;

fn find(objects: &[Value], kind: &str, name: &str) -> Value {
    objects
        .iter()
        .find(|it| it["kind"] == kind && name_of(it) == name)
        .unwrap()
        .clone()
}

/// The last that the engine has to say in the next 20 seconds.
fn last_word(rig: &mut Rig) -> String {
    rig.run_for(Duration::from_secs(20))
        .pop()
        .unwrap_or_default()
}

#[test]
fn a_slot_is_free_once_its_pod_and_its_attachment_have_both_gone() {
    let objects: Vec<Value> = (CSI.cluster)(2).collect();
    let mut rig = Rig::new();
    rig.apply(objects.clone())
        .delete(find(&objects, "Node", "node-0"));
    assert!(last_word(rig.apply(CSI.arrivals(1))).contains("1 node(s) exceed max volume count"));

    rig.delete(find(&objects, "Pod", "disk-1-0"));
    assert!(!last_word(&mut rig).starts_with("write"));
    rig.delete(find(&objects, "VolumeAttachment", "disk-1-0"));
    assert!(last_word(&mut rig).starts_with("write"));
}

#[test]
fn a_full_node_takes_a_pod_whose_volume_it_has_and_any_pod_once_its_limit_rises() {
    let objects: Vec<Value> = (CSI.cluster)(2).collect();
    let mut rig = Rig::new();
    rig.apply(objects.clone())
        .delete(find(&objects, "Node", "node-0"));
    let sharer = berth_tests::objects::pod("sharer", "1").mounting("disk-1-0");
    assert_eq!(last_word(rig.apply([sharer])), "bind sharer node-1");

    assert!(last_word(rig.apply(CSI.arrivals(1))).starts_with("reject"));
    let raised = json!({"drivers": [{"allocatable": {"count": 21}}]});
    rig.apply([find(&objects, "CSINode", "node-1").spec(raised)]);
    assert!(last_word(&mut rig).starts_with("write"));
}

#[test]
fn a_waiting_claim_takes_a_volume_that_becomes_available_and_has_no_affinity() {
    let objects: Vec<Value> = (LOCAL.cluster)(2).collect();
    let mut rig = Rig::new();
    rig.apply(objects.clone())
        .delete(find(&objects, "Node", "node-1"));
    let mut shared = find(&objects, "PersistentVolume", "local-20")
        .with(json!({"metadata": {"name": "shared"}}));
    shared["spec"]["nodeAffinity"].take();
    rig.apply([shared
        .clone()
        .with(json!({"status": {"phase": "Released"}}))]);
    assert!(
        last_word(rig.apply(LOCAL.arrivals(1)))
            .contains("didn't find available persistent volumes")
    );

    assert!(last_word(rig.apply([shared])).ends_with("shared"));
}
