//! Credentials that expire, are revoked or are rotated under a running scheduler.

use std::fs;
use std::time::Duration;

use berth_tests::objects::{node, object, pod};
use berth_tests::{Authority, ControlPlane, eventually};
use serde_json::{Value, json};

use crate::site::{Replica, Site};

const USER: &str = "system:kube-scheduler";

/// A user whose exec plugin prints the file `credential.json`.
fn exec_user(site: &Site) -> Value {
    let args = [site.path("credential.json")];
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": args, "interactiveMode": "Never"}})
}

fn offer(site: &Site, status: Value) {
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    fs::write(site.path("credential.json"), credential.to_string()).unwrap();
}

/// Returns once the scheduler has said that it is locked out.
fn wait_until_refused(berth: &Replica, site: &Site, pod_name: &str) {
    site.api().create(&pod(pod_name, "1"));
    eventually("a refusal", || {
        berth.get("/readyz").text.contains("(401)").then_some(())
    });
    assert_eq!(berth.metric("berth_api_server_reachable"), Some(0.0));
}

#[test]
fn an_expired_certificate_is_fetched_again_from_an_exec_plugin_or_from_its_file() {
    let authority = Authority::generate();
    let bundle = tempfile::NamedTempFile::new().unwrap();
    fs::write(&bundle, authority.pem()).unwrap();
    let site = Site::on(ControlPlane::start_with(&[&format!(
        "--client-ca-file={}",
        bundle.path().display()
    )]));
    site.api().create(&node("a", 9));
    let issue = |seconds| {
        let [certificate, key] = authority.issue(USER, Duration::from_secs(seconds));
        fs::write(site.path("user.crt"), &certificate).unwrap();
        fs::write(site.path("user.key"), &key).unwrap();
        offer(
            &site,
            json!({"clientCertificateData": certificate, "clientKeyData": key}),
        );
    };
    let files = json!({"client-certificate": "user.crt", "client-key": "user.key"});
    for (name, user) in [("exec", exec_user(&site)), ("file", files)] {
        // It has expired by the time that it is first used.
        issue(0);
        std::thread::sleep(Duration::from_secs(1));
        let berth = site.spawn_replica(&site.kubeconfig(json!({}), user), &[]);
        eventually("the port", || {
            berth_tests::web::get(&format!("http://{}/healthz", berth.address))
        });
        wait_until_refused(&berth, &site, name);
        issue(3600);
        assert_eq!(site.bound(name), "a");
        berth.wait_for_metric("berth_api_server_reachable", 1.0);
    }
}

/// A token of a new service account that may do anything.
fn token_of(site: &Site, account: &str) -> String {
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": account}],
    });
    site.api().create_all([
        object("v1/ServiceAccount", account, json!({})),
        object(
            "rbac.authorization.k8s.io/v1/ClusterRoleBinding",
            account,
            binding,
        ),
    ]);
    let path = format!("/api/v1/namespaces/default/serviceaccounts/{account}/token");
    let reply = site.api().try_post(&path, &json!({"spec": {}})).unwrap();
    reply["status"]["token"].as_str().unwrap().into()
}

#[test]
fn a_revoked_token_is_fetched_again_from_its_exec_plugin() {
    let site = Site::new();
    site.api().create(&node("a", 9));
    offer(&site, json!({"token": token_of(&site, "old")}));
    let berth = site.replica(&site.kubeconfig(json!({}), exec_user(&site)), &[]);
    site.api()
        .delete(&object("v1/ServiceAccount", "old", json!({})));
    wait_until_refused(&berth, &site, "early");
    offer(&site, json!({"token": token_of(&site, "new")}));
    site.api().create(&pod("late", "1"));
    assert_eq!([site.bound("early"), site.bound("late")], ["a", "a"]);
    assert_eq!(
        berth
            .process
            .log()
            .matches("cannot reach the API server")
            .count(),
        1
    );
}

#[test]
fn a_token_file_may_end_in_a_newline() {
    let site = Site::new();
    site.api().create_all([node("a", 9), pod("p", "1")]);
    fs::write(site.path("token"), token_of(&site, "berth") + "\r\n").unwrap();
    let kubeconfig = site.kubeconfig(json!({}), json!({"tokenFile": "token"}));
    let berth = site.replica(&kubeconfig, &[]);
    assert_eq!(site.bound("p"), "a");
    drop(berth);

    fs::write(site.path("token"), "two\nlines").unwrap();
    let refused = site
        .berth(&["explain", "p"])
        .env("KUBECONFIG", kubeconfig)
        .output()
        .unwrap();
    let message = String::from_utf8_lossy(&refused.stderr);
    assert!(
        message.contains("the token has a line break") && refused.status.code() == Some(1),
        "{message}"
    );
}

#[test]
fn a_kubeconfig_is_read_as_kubectl_reads_it_and_an_exec_plugin_runs_once() {
    let site = Site::new();
    site.api().create(&node("a", 9));
    // The token is in its last minute from the start.
    let expires =
        site.api().try_get("/api/v1/nodes/a").unwrap()["metadata"]["creationTimestamp"].take();
    offer(
        &site,
        json!({"token": token_of(&site, "berth"), "expirationTimestamp": expires}),
    );
    let mut user = exec_user(&site);
    user["exec"]["command"] = "sh".into();
    user["exec"]["args"] = json!(["-c", "echo >> runs; cat credential.json"]);
    user["tokenFile"] = "".into();
    let without_scheme = json!({"server": site.plane.url().trim_start_matches("https://")});
    let kubeconfig = site.kubeconfig(without_scheme, user);
    let mut snapshot = site.berth(&["snapshot"]);
    snapshot.env("KUBECONFIG", format!("missing:{}", kubeconfig.display()));
    assert!(crate::site::succeed(&mut snapshot).contains("kubernetes.io/hostname"));
    // On a slow machine, the look at its expiry every ten seconds may come too.
    assert!(fs::read_to_string(site.path("runs")).unwrap().len() <= 2);

    fs::write(site.path("credential.json"), r#"{"status": "hunter2"#).unwrap();
    let message = String::from_utf8(snapshot.output().unwrap().stderr).unwrap();
    assert!(
        message.contains("printed no token") && !message.contains("hunter2"),
        "{message}"
    );
}
