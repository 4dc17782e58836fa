//! Modules from a registry and from a web server.

use std::fs;
use std::process::Command;

use berth_plugin::digest;
use berth_tests::guests::{REJECT_ALL, handwritten};
use berth_tests::objects::{node, pod};
use berth_tests::web::{self, FileServer};
use berth_tests::{Process, eventually, free_port};

use crate::site::{Replica, Site, succeed};

fn configure(site: &Site, source: &str, pin: Option<&[u8]>) {
    let pin = pin.map(digest).unwrap_or_default();
    site.configure(&format!(
        "plugins: {{extends: default, filter: [{{name: Rule}}]}}\npluginsConfig: [{{name: Rule, source: '{source}', sha256: '{pin}'}}]"
    ));
}

fn start(site: &Site) -> Replica {
    site.replica(&site.plane.scheduler_kubeconfig(), &["--state-dir=state"])
}

fn wait_for_load_error(berth: &Replica, text: &str) {
    eventually(text, || {
        berth.plugin("Rule")["lastLoadError"]
            .as_str()?
            .contains(text)
            .then_some(())
    });
}

#[test]
fn a_pushed_module_is_pulled_pinned_followed_and_cached() {
    let (site, host) = (Site::new(), format!("127.0.0.1:{}", free_port()));
    site.api().create_all([node("a", 9), pod("p", "1")]);
    let registry = Process::start(
        Command::new("crane").args(["registry", "serve", "--address", &host]),
        &site.path("crane.log"),
    );
    eventually("the registry", || web::get(&format!("http://{host}/v2/")));
    let address = format!("oci://{host}/team/rule:live");
    let push = |wasm: &[u8]| {
        fs::write(site.path("Rule.wasm"), wasm).unwrap();
        site.output(&["plugin", "push", "Rule.wasm", &address])
    };
    // Larger than a ConfigMap can hold.
    let closed = handwritten("filter", REJECT_ALL);
    let closed = [
        &closed[..],
        &[0, 0x80, 0x80, 0x80, 1, 1, b'x'],
        &vec![0; (2 << 20) - 2],
    ]
    .concat();
    let [open, newer] = ["", "(nop)"].map(|body| handwritten("filter", body));
    assert_eq!(
        push(&closed),
        format!("source: {address}\nsha256: {}\n", &digest(&closed)[7..])
    );
    let manifest = succeed(Command::new("crane").args(["manifest", &address["oci://".len()..]]));
    assert!(
        manifest.contains("application/wasm") && manifest.contains(&digest(&closed)),
        "{manifest}"
    );

    configure(&site, &address, Some(&closed));
    let berth = start(&site);
    site.pending("p", "1 closed");
    configure(&site, &address, Some(&open));
    wait_for_load_error(&berth, "the configuration pins");
    push(&open);
    assert_eq!(site.bound("p"), "a");

    configure(&site, &address, None);
    push(&newer);
    berth.wait_for_module("Rule", &newer);
    assert_eq!(berth.plugin("Rule")["source"], address);
    drop((berth, registry));
    fs::remove_dir_all(site.path("state/versions")).unwrap();
    for (pin, wasm) in [(None, &newer), (Some(&*closed), &closed)] {
        configure(&site, &address, pin);
        start(&site).wait_for_module("Rule", wasm);
    }

    fs::write(site.path("Rule.wasm"), "text").unwrap();
    let refused = site
        .berth(&["plugin", "push", "Rule.wasm", &address])
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&refused.stderr),
        "error: Rule.wasm: it is not a wasm file; `berth plugin build` makes one from source\n"
    );
}

#[test]
fn a_download_needs_a_trusted_certificate_and_a_failed_one_changes_nothing() {
    let (site, server) = (Site::new(), FileServer::start());
    let [first, second] = ["", "(nop)"].map(|body| handwritten("filter", body));
    server.put("/1.wasm", &first);
    configure(&site, &format!("{}/1.wasm", server.url), None);
    fs::write(site.path("authority.pem"), web::certificate().cert.pem()).unwrap();
    let check = site
        .berth(&["config", "check", "berth.yaml"])
        .env("SSL_CERT_FILE", "authority.pem")
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&check.stderr).contains("certificate") && !check.status.success()
    );

    fs::write(site.path("authority.pem"), &server.certificate).unwrap();
    let berth = start(&site);
    configure(&site, &format!("{}/2.wasm", server.url), None);
    wait_for_load_error(&berth, "404");
    berth.wait_for_module("Rule", &first);
    server.put("/2.wasm", &second);
    berth.wait_for_module("Rule", &second);
    assert!(berth.plugin("Rule")["lastLoadError"].is_null());

    server.put("/3.wasm", &vec![0; (64 << 20) + 1]);
    configure(&site, &format!("{}/3.wasm", server.url), None);
    wait_for_load_error(&berth, "larger than 64 MiB");
    fs::write(site.path("beside.wasm"), &first).unwrap();
    configure(&site, "beside.wasm", None);
    berth.wait_for_module("Rule", &first);
    fs::write(site.path("beside.wasm"), &second).unwrap();
    berth.wait_for_module("Rule", &second);
}
