//! No kubelet runs here, so the tests start the container's command themselves.

use std::fs;
use std::process::Command;

use berth_tests::gangs::{Flavour, install_definitions};
use berth_tests::guests::probe;
use berth_tests::objects::{Extend, node, object, pod};
use berth_tests::{ControlPlane, Process, devices, eventually, free_port, write_kubeconfig};
use serde_json::{Value, json};

use crate::site::{Site, succeed};
use crate::volumes::{available, claim, claimant, complete, volume};

pub const NAMESPACE: &str = "scheduling";
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../config/chart");

pub fn tool(site: &Site, program: &str, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    command
        .env("HOME", site.plane.folder())
        .env("KUBECONFIG", site.plane.admin_kubeconfig());
    command
        .current_dir(site.plane.folder())
        .args(args)
        .args(["--namespace", NAMESPACE]);
    command
}

/// Returns what helm prints.
pub fn install(site: &Site, release: &str, values: Value) -> String {
    fs::write(site.path("values.json"), values.to_string()).unwrap();

    succeed(&mut tool(
        site,
        "helm",
        &[
            "upgrade",
            "--install",
            release,
            CHART,
            "--create-namespace",
            "--values=values.json",
        ],
    ))
}

/// The objects of `helm template`, or its error.
pub fn render(values: Value, flags: &[&str]) -> Result<Vec<Value>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, values.to_string()).unwrap();
    let mut helm = Command::new("helm");
    helm.args(["template", "berth", CHART]).args(flags);
    let output = helm.arg("--values").arg(file.path()).output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    Ok(serde_saphyr::from_multiple(&String::from_utf8(output.stdout).unwrap()).unwrap())
}

#[track_caller]
pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|it| it["kind"] == kind).unwrap()
}

fn stored(site: &Site, group: &str, path: &str) -> Value {
    site.api()
        .try_get(&format!("/{group}/namespaces/{NAMESPACE}/{path}"))
        .unwrap()
}

/// Runs a pod of the release's Deployment, with its ConfigMap and with its service account's token alone.
pub fn run_pod(site: &Site, release: &str, name: &str) -> Process {
    let spec = stored(site, "apis/apps/v1", &format!("deployments/{release}"))["spec"]["template"]
        ["spec"]
        .take();
    let (root, container) = (site.path(name), &spec["containers"][0]);
    let mut args: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
    for mount in container["volumeMounts"].as_array().unwrap() {
        let inside = mount["mountPath"].as_str().unwrap();
        let outside = root.join(&inside[1..]);
        fs::create_dir_all(&outside).unwrap();
        let volume = spec["volumes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == mount["name"])
            .unwrap();
        for (kind, source, key) in [
            ("configmap", "configMap", "name"),
            ("secret", "secret", "secretName"),
        ] {
            let Some(source) = volume[source][key].as_str() else {
                continue;
            };
            let object = stored(site, "api/v1", &format!("{kind}s/{source}"));
            for (field, entries) in
                ["data", "binaryData"].map(|field| (field, object[field].as_object()))
            {
                for file in entries.into_iter().flat_map(|entries| entries.keys()) {
                    let decode = if field == "binaryData" || kind == "secret" {
                        "| base64decode"
                    } else {
                        ""
                    };
                    let template =
                        format!("--output=go-template={{{{index .{field} {file:?} {decode}}}}}");
                    fs::write(
                        outside.join(file),
                        tool(site, "kubectl", &["get", kind, source, &template])
                            .output()
                            .unwrap()
                            .stdout,
                    )
                    .unwrap();
                }
            }
        }
        args.iter_mut().for_each(|arg| {
            *arg = arg.replace(&format!("={inside}"), &format!("={}", outside.display()))
        });
    }
    for arg in &mut args {
        *arg = arg
            .replace("$(POD_NAME)", name)
            .replace("=:10259", &format!("=127.0.0.1:{}", free_port()));
    }
    let token = succeed(&mut tool(
        site,
        "kubectl",
        &[
            "create",
            "token",
            spec["serviceAccountName"].as_str().unwrap(),
        ],
    ));
    write_kubeconfig(
        &root.join("kubeconfig"),
        &site.plane.url(),
        Some(token.trim()),
    );
    Process::start(
        site.berth(&[])
            .args(args)
            .env("KUBECONFIG", root.join("kubeconfig")),
        &root.join("log"),
    )
}

#[test]
fn the_charts_account_can_lead_schedule_preempt_and_bind_volumes_and_little_else() {
    let site = Site::new();
    let restricted = object("v1/Namespace", NAMESPACE, json!({}))
        .label("pod-security.kubernetes.io/enforce", "restricted");
    let class = json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
    site.api().create_all([
        restricted,
        node("a", 1),
        node("b", 1),
        object("storage.k8s.io/v1/StorageClass", "disks", class),
        object(
            "scheduling.k8s.io/v1/PriorityClass",
            "high",
            json!({"value": 9}),
        ),
    ]);
    fs::write(site.path("Rule.wasm"), probe()).unwrap();
    succeed(&mut tool(
        &site,
        "kubectl",
        &["create", "configmap", "plugins", "--from-file=Rule.wasm"],
    ));
    let config = json!({"pluginsConfig": [{"name": "Rule", "config": {"only": "b"}}]});
    install(
        &site,
        "berth",
        json!({"plugins": {"configMap": "plugins"}, "config": config}),
    );

    let deployment = stored(&site, "apis/apps/v1", "deployments/berth");
    assert_eq!(deployment["spec"]["replicas"], 2);
    let own_pod = object("v1/Pod", "berth-0", deployment["spec"]["template"].clone());
    site.api()
        .create(&own_pod.with(json!({"metadata": {"namespace": NAMESPACE}})));
    let mut leader = run_pod(&site, "berth", "berth-0");
    leader.wait_for_log("leading", 1);
    let mut standby = run_pod(&site, "berth", "berth-1");
    standby.wait_for_log("standing by", 1);

    site.api().create(&pod("low", "1"));
    assert_eq!(site.bound("low"), "b");
    site.api()
        .create(&pod("high", "1").spec(json!({"priorityClassName": "high"})));
    site.event("Preempted", "low");
    site.api().delete(&pod("low", "1"));
    assert_eq!(site.bound("high"), "b");
    leader.terminate();
    site.api().create_all([
        available(volume("disk", "1Gi", "b")),
        claim("data"),
        pod("db", "0").mounting("data"),
    ]);
    assert_eq!(claimant(&site, "disk"), "data");
    complete(&site, "data", "disk");
    assert_eq!(site.bound("db"), "b");
    let trainer = pod("trainer", "0").spec(devices::using("gpu"));
    site.api().create_all([
        devices::class(),
        devices::slice("b", 1),
        devices::claim("gpu", 1),
        trainer,
    ]);
    assert_eq!(site.bound("trainer"), "b");
    install_definitions(site.api());
    let group = Flavour::Volcano.group("job", 1);
    site.api().create_all([
        group.clone(),
        Flavour::Volcano.join(pod("worker", "0"), "job"),
    ]);
    eventually("the group's phase", || {
        site.api()
            .current(&group)
            .filter(|it| it["status"]["phase"] == "Running")
    });
    assert!(![leader.log(), standby.log()].concat().contains("forbidden"));

    for (verb, resource) in [
        ("get", "secrets"),
        ("list", "configmaps"),
        ("create", "pods"),
        ("patch", "nodes"),
        ("update", "leases/other"),
    ] {
        let user = format!("--as=system:serviceaccount:{NAMESPACE}:berth");
        assert_eq!(
            tool(&site, "kubectl", &["auth", "can-i", verb, resource, &user])
                .output()
                .unwrap()
                .stdout,
            b"no\n"
        );
    }
}

#[test]
fn routing_sends_chosen_namespaces_to_berth_and_the_rest_to_kube_scheduler() {
    let flags = &[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ];
    let site = Site::on(ControlPlane::start_with(flags));
    let labelled =
        object("v1/Namespace", "labelled", json!({})).label("berth.dev/scheduler", "berth");
    site.api().create_all([
        node("a", 9),
        object("v1/Namespace", "shop", json!({})),
        labelled,
    ]);
    install(
        &site,
        "berth",
        json!({"routing": {"enabled": true, "namespaces": ["shop", NAMESPACE]}}),
    );
    let _reference = site
        .plane
        .kube_scheduler(&site.plane.scheduler_kubeconfig(), json!({}), &[]);
    let _berth = run_pod(&site, "berth", "berth-0");

    let new_pod = |namespace: &str, name: &str, scheduler: &str| {
        pod(name, "1").with(
            json!({"metadata": {"namespace": namespace}, "spec": {"schedulerName": scheduler}}),
        )
    };
    let routed = |namespace: &str, scheduler: &str| {
        let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
        site.api()
            .try_post(
                &path,
                &new_pod(namespace, "trial", scheduler).spec(devices::using("gpu")),
            )
            .unwrap()["spec"]["schedulerName"]
            .take()
    };
    let wait_for_route = |namespace, scheduler: &str| {
        eventually("the policy", || {
            (routed(namespace, "") == scheduler).then_some(())
        })
    };
    let placed_by = |namespace, name| {
        site.api().create(&new_pod(namespace, name, ""));
        site.event("Scheduled", name)["reportingController"].take()
    };
    wait_for_route("shop", "berth");
    assert_eq!(
        [placed_by("shop", "cart"), placed_by("default", "other")],
        ["berth", "default-scheduler"]
    );
    assert_eq!(
        [routed("shop", "third"), routed(NAMESPACE, "")],
        ["third", "default-scheduler"]
    );

    install(&site, "berth", json!({"routing": {"enabled": true}}));
    wait_for_route("labelled", "berth");
    wait_for_route("shop", "default-scheduler");
    install(&site, "berth", json!({"routing": {"enabled": false}}));
    wait_for_route("labelled", "default-scheduler");
    assert_eq!(placed_by("labelled", "back"), "default-scheduler");
}

fn config_file(values: Value) -> String {
    let objects = render(values, &[]).unwrap();
    of_kind(&objects, "ConfigMap")["data"]["berth.yaml"]
        .as_str()
        .unwrap()
        .into()
}

fn kube_config(scheduler: &str) -> Value {
    json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": [{"schedulerName": scheduler}]})
}

#[test]
fn the_dashboard_stays_on_the_pods_loopback_and_nothing_is_recorded_without_it() {
    let args = |values| {
        of_kind(&render(values, &[]).unwrap(), "Deployment")["spec"]["template"]["spec"]["containers"][0]["args"].to_string()
    };
    let enabled = json!({"dashboard": {"enabled": true}});
    let with = args(enabled.clone());
    assert!(
        with.contains("--dashboard=127.0.0.1:8080") && with.contains("--decisions-size=64"),
        "{with}"
    );
    let without = args(json!({}));
    assert!(
        !without.contains("--dashboard") && without.contains("--decisions-size=0"),
        "{without}"
    );
    let agent = enabled.with(json!({"role": "agent", "api": {"insecureNoAuth": true}}));
    assert!(render(agent, &[]).unwrap_err().contains("singleCluster"));
}

#[test]
fn a_configuration_with_a_kind_or_profiles_or_as_a_file_is_taken_as_given() {
    let parsed = |config: &Value| {
        serde_saphyr::from_str::<Value>(&config_file(json!({"config": config}))).unwrap()
    };
    for config in [
        kube_config("berth"),
        json!({"profiles": [{"schedulerName": "shop"}]}),
    ] {
        assert_eq!(parsed(&config), config);
    }
    let merged = json!({"schedulerName": "berth", "plugins": {"extends": "default", "autoload": true, "score": []}});
    assert_eq!(parsed(&json!({"plugins": {"score": []}})), merged);
    for text in [
        "  # {{ mine }}\nplugins: {filter: [{name: NodeResourcesFit}]}\n",
        "plugins:\r\n  extends: default\r\n",
    ] {
        assert_eq!(config_file(json!({"configFile": text})), text);
    }
}

#[test]
fn routing_needs_a_profile_of_its_name_and_takes_the_servers_api_version() {
    let on = json!({"routing": {"enabled": true}});
    for values in [
        json!({"config": kube_config("other")}),
        json!({"configFile": "profiles: [{schedulerName: other}]"}),
    ] {
        let values = values.with(on.clone());
        let error = render(values.clone(), &[]).unwrap_err();
        assert!(
            error.contains("no profile has that name; set routing.schedulerName to other"),
            "{error}"
        );
        let objects = render(
            values.with(json!({"routing": {"schedulerName": "other"}})),
            &[],
        )
        .unwrap();
        assert!(
            of_kind(&objects, "MutatingAdmissionPolicy")["spec"]["mutations"]
                .to_string()
                .contains("other")
        );
    }
    let served = "--api-versions=admissionregistration.k8s.io/v1alpha1/MutatingAdmissionPolicy";
    for (flag, version) in [
        ("--kube-version=1.35.1", "v1beta1"),
        ("--kube-version=1.36.0-gke.1", "v1"),
        (served, "v1alpha1"),
    ] {
        let objects = render(on.clone(), &[flag]).unwrap();
        for kind in ["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"] {
            assert_eq!(
                of_kind(&objects, kind)["apiVersion"],
                format!("admissionregistration.k8s.io/{version}")
            );
        }
    }
}

#[test]
fn its_pods_are_admitted_where_critical_ones_need_a_quota_and_its_lease_has_priority() {
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical"]});
    let limit = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "ResourceQuotaConfiguration",
        "limitedResources": [{"resource": "pods", "matchScopes": [scope]}]});
    let admission = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration",
        "plugins": [{"name": "ResourceQuota", "configuration": limit}]});
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, admission.to_string()).unwrap();
    let site = Site::on(ControlPlane::start_with(&[&format!(
        "--admission-control-config-file={}",
        file.path().display()
    )]));
    let notes = install(&site, "berth", json!({}));
    assert!(
        notes.contains("the pods whose schedulerName is berth"),
        "{notes}"
    );

    let template = stored(&site, "apis/apps/v1", "deployments/berth")["spec"]["template"].take();
    let admit = |namespace: &str| {
        let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
        site.api()
            .try_post(&path, &object("v1/Pod", "berth-0", template.clone()))
    };
    assert!(admit("default").unwrap_err().contains("insufficient quota"));
    eventually("the quota to count", || admit(NAMESPACE).ok());

    let _berth = run_pod(&site, "berth", "berth-0");
    let series = format!(
        r#"dispatched_requests_total{{flow_schema="berth.{NAMESPACE}",priority_level="leader-election"}}"#
    );
    eventually("a request for the Lease", || {
        site.api()
            .try_get("/metrics")?
            .as_str()?
            .contains(&series)
            .then_some(())
    });
}
