use berth_tests::objects::{node, object, pod};
use berth_tests::{eventually, free_port, web};
use serde_json::json;

use crate::chart::{NAMESPACE, install, run_pod, tool};
use crate::site::{Site, succeed};

#[test]
fn the_chart_deploys_both_roles_with_tokens_and_tls() {
    let site = Site::new();
    site.api()
        .create_all([object("v1/Namespace", NAMESPACE, json!({})), node("n0", 1)]);
    let identity = web::certificate();
    std::fs::write(site.path("tls.crt"), identity.cert.pem()).unwrap();
    std::fs::write(site.path("tls.key"), identity.signing_key.serialize_pem()).unwrap();
    let kubectl = |line: &str| {
        succeed(&mut tool(
            &site,
            "kubectl",
            &line.split(' ').collect::<Vec<_>>(),
        ))
    };
    kubectl("create secret tls tls --cert=tls.crt --key=tls.key");
    kubectl("create secret generic tokens --from-literal=tokens=secret");
    kubectl(
        "create secret generic agents --from-literal=edge.token=secret --from-file=edge.pem=tls.crt",
    );

    let [agent, scheduler] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let api = json!({"tokenSecret": "tokens", "tlsSecret": "tls"});
    install(
        &site,
        "berth-agent",
        json!({"role": "agent", "api": api, "agent": {"config": {"listenOn": [agent]}}}),
    );
    let edge = json!({"baseUri": format!("https://{agent}"), "tokenFile": "../agents/edge.token", "caFile": "../agents/edge.pem"});
    let config = json!({"submitPodListenOn": [scheduler], "remoteClusters": {"edge": edge}});
    install(
        &site,
        "berth-fleet",
        json!({"role": "multiCluster", "api": api, "multiCluster": {"config": config, "agentsSecret": "agents"}}),
    );
    let [mut agent_pod, mut scheduler_pod] =
        ["berth-agent", "berth-fleet"].map(|release| run_pod(&site, release, release));
    agent_pod.wait_for_log("taking commits", 1);
    scheduler_pod.wait_for_log("taking pods", 1);

    let request = web::trusting(&[&identity.cert.pem()])
        .post(format!("https://{scheduler}/pods"))
        .bearer_auth("secret");
    assert_eq!(
        web::send(request.body(pod("a", "1").to_string()))
            .unwrap()
            .status,
        201
    );
    assert_eq!(site.bound("a"), "n0");
    eventually("the record", || {
        scheduler_pod
            .log()
            .contains("SchedulingSuccess")
            .then_some(())
    });
    assert!(
        !agent_pod.log().contains("forbidden"),
        "{}",
        agent_pod.log()
    );
    // Without it, an agent could never give up a binding whose outcome is unknown.
    kubectl(
        "auth can-i patch pods --subresource=status --as=system:serviceaccount:scheduling:berth-agent",
    );
    assert_eq!(
        kubectl("get pvc --output=name"),
        "persistentvolumeclaim/berth-fleet\n"
    );
    assert!(!kubectl("get clusterrolebindings,rolebindings --output=name").contains("berth-fleet"));

    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../config/chart");
    let open = tool(&site, "helm", &["template", chart, "--set=role=agent"])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&open.stderr).contains("set api.tokenSecret"));
}
