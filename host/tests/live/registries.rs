//! What Berth asks of a registry, how it logs in, and what it pushes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use berth_tests::guests::{assemble, handwritten};
use berth_tests::{Action, Process, Proxy, eventually, free_port, web, write_kubeconfig};
use serde_json::{Value, json};

use crate::site::{Site, succeed};

/// A real registry, behind a proxy that sees each request.
struct Registry {
    host: String,
    proxy: Proxy,
    _server: Process,
}

impl Registry {
    fn start(site: &Site) -> Self {
        let host = format!("127.0.0.1:{}", free_port());
        let mut crane = Command::new("crane");
        let server = Process::start(
            crane.args(["registry", "serve", "--address", &host]),
            &site.path("crane.log"),
        );
        eventually("the registry", || web::get(&format!("http://{host}/v2/")));
        write_kubeconfig(&site.path("registry"), &format!("http://{host}"), None);
        Self {
            proxy: Proxy::before(&site.path("registry")),
            host,
            _server: server,
        }
    }

    fn push(&self, site: &Site, wasm: &[u8]) {
        fs::write(site.path("Rule.wasm"), wasm).unwrap();
        site.output(&[
            "plugin",
            "push",
            "Rule.wasm",
            &format!("oci://{}/rule:live", self.host),
        ]);
    }

    fn crane(&self, command: &str) -> String {
        succeed(Command::new("crane").args([command, &format!("{}/rule:live", self.host)]))
    }

    fn proxy_host(&self) -> &str {
        self.proxy.url.trim_start_matches("http://")
    }

    /// Makes the module at this tag or digest the site's plugin.
    fn configure(&self, site: &Site, version: &str) {
        let source = format!("oci://{}/rule{version}", self.proxy_host());
        let settings = json!({"name": "Rule", "source": source, "pollIntervalSeconds": 1});
        site.configure(&json!({"plugins": {"extends": "default", "autoload": true}, "pluginsConfig": [settings]}).to_string());
    }

    fn count(&self, method: &str, path: &str) -> usize {
        self.proxy
            .seen(path)
            .iter()
            .filter(|request| request.method == method)
            .count()
    }
}

#[test]
fn a_tag_is_polled_with_head_and_a_digest_never() {
    let site = Site::new();
    let registry = Registry::start(&site);
    let [first, second] = ["", "(nop)"].map(|body| handwritten("filter", body));
    registry.push(&site, &first);
    let digest = registry.crane("digest");
    registry.configure(&site, ":live");
    let start = || site.replica(&site.plane.scheduler_kubeconfig(), &["--state-dir=state"]);
    let berth = start();
    eventually("three polls", || {
        (registry.count("HEAD", "/manifests/") > 3).then_some(())
    });
    assert_eq!(registry.count("GET", "/manifests/"), 1);
    registry.push(&site, &second);
    berth.wait_for_module("Rule", &second);

    registry.configure(&site, &format!("@{}", digest.trim()));
    berth.wait_for_module("Rule", &first);
    drop(berth);
    registry.proxy.forget_requests();
    start().wait_for_module("Rule", &first);
    assert_eq!(registry.proxy.seen("/").len(), 0);
}

#[test]
fn an_identity_token_is_exchanged_and_a_refusal_says_why_no_login_was_sent() {
    let site = Site::new();
    let registry = Registry::start(&site);
    registry.push(&site, &handwritten("filter", ""));
    registry.configure(&site, ":live");
    let challenge = format!(
        r#"Bearer realm="{}/token",service="test""#,
        registry.proxy.url
    );
    registry.proxy.set_rule(move |request| {
        let form = request.body.as_str().unwrap_or_default();
        if form.starts_with("grant_type=refresh_token&refresh_token=identity&service=test&scope=repository%3Arule%3Apull") {
            Action::Pretend(json!({"access_token": "access"}))
        } else if request.authorization.as_deref() == Some("Bearer access") {
            Action::Pass
        } else {
            Action::Reply(401, vec![("www-authenticate", challenge.clone())], json!("who are you?"))
        }
    });
    let helper = site.path("docker-credential-present");
    fs::write(
        &helper,
        "#!/bin/sh\nread -r _\necho '{\"Username\": \"<token>\", \"Secret\": \"identity\"}'",
    )
    .unwrap();
    fs::set_permissions(&helper, fs::Permissions::from_mode(0o700)).unwrap();

    let host = registry.proxy_host();
    for (docker, expected) in [
        (
            json!({"credsStore": "absent"}),
            "its helper docker-credential-absent cannot be run",
        ),
        (json!({}), "no credential was sent: "),
        (
            json!({"auths": {host: {"identitytoken": "stale"}}}),
            "/token answered 401",
        ),
        (
            json!({"auths": {host: {"identitytoken": "identity"}}}),
            "is valid",
        ),
        (json!({"credHelpers": {host: "present"}}), "is valid"),
    ] {
        fs::write(site.path("config.json"), docker.to_string()).unwrap();
        let cached = tempfile::tempdir().unwrap();
        let compiled = concat!(env!("CARGO_TARGET_TMPDIR"), "/berth/compiled");
        fs::create_dir(cached.path().join("berth")).unwrap();
        std::os::unix::fs::symlink(compiled, cached.path().join("berth/compiled")).unwrap();
        let mut check = site.berth(&["config", "check", "berth.yaml"]);
        check
            .env("DOCKER_CONFIG", site.path(""))
            .env("PATH", site.path(""))
            .env("XDG_CACHE_HOME", cached.path());
        let output = check.output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(said.contains(expected), "{docker}: {said}");
    }
}

#[test]
fn a_pushed_artifact_has_the_cncf_layout() {
    let site = Site::new();
    let registry = Registry::start(&site);
    let pushed = |wasm: &[u8]| {
        registry.push(&site, wasm);
        let config: Value = serde_json::from_str(&registry.crane("config")).unwrap();
        assert!(
            config["created"].as_str().unwrap().ends_with('Z'),
            "{config}"
        );
        assert_eq!(config["architecture"], "wasm");
        assert_eq!(config["layerDigests"], json!([berth_plugin::digest(wasm)]));
        json!([config["os"], config["component"]])
    };
    assert_eq!(pushed(&handwritten("filter", "")), json!(["wasip1", null]));
    let component = assemble(
        r#"(component
          (core module $module
            (memory (export "memory") 1)
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 0)
            (func (export "score") (param i32 i32) (result i32) i32.const 0))
          (core instance $core (instantiate $module))
          (func $score (param "nodes" (list u32)) (result (result (list f64) (error string)))
            (canon lift (core func $core "score")
              (memory (core memory $core "memory")) (realloc (core func $core "realloc"))))
          (instance $interface (export "score" (func $score)))
          (export "berth:plugin/score@0.1.0" (instance $interface)))"#,
    );
    let interfaces = json!({"imports": [], "exports": ["berth:plugin/score@0.1.0"]});
    assert_eq!(pushed(&component), json!(["wasip2", interfaces]));
}
