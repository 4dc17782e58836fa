use berth_tests::objects::pod;
use berth_tests::{eventually, free_port, web};
use serde_json::json;

use super::*;

/// Returns the certificate too.
fn secured(member: Member, tokens: &str) -> (Member, String) {
    let identity = web::certificate();
    let mut member = member
        .file("cert", identity.cert.pem())
        .file("key", identity.signing_key.serialize_pem())
        .file("tokens", tokens);
    member.url = member.url.replace("http", "https");
    (
        member
            .flags(&["--token-file=tokens", "--tls-cert=cert", "--tls-key=key"])
            .started(),
        identity.cert.pem(),
    )
}

#[test]
fn both_servers_and_the_client_use_tls_and_tokens_which_can_be_rotated() {
    let (agent, agents_certificate) = secured(
        BERTH.prepare_agent(lists(&[], &[])).simulating(nodes(&[2])),
        "old\nnew\n",
    );
    let credentials =
        json!({"remoteClusters": {"edge": {"tokenFile": "edge.token", "caFile": "edge.pem"}}});
    let scheduler = BERTH
        .prepare_scheduler(&[("edge", &agent.url)], credentials)
        .file("edge.token", "wrong");
    let (mut scheduler, certificate) = secured(
        scheduler.file("edge.pem", web::certificate().cert.pem()),
        "user",
    );
    let client = web::trusting(&[&certificate, &agents_certificate]);
    let (pods, body) = (format!("{}/pods", scheduler.url), pod("a", "1").to_string());

    for url in [
        format!("{}/status", scheduler.url),
        format!("{}/samples/status", agent.url),
    ] {
        assert_eq!(web::send(client.get(&url)).unwrap().status, 200);
        assert!(web::get(&url.replace("https", "http")).is_none());
    }
    for url in [
        &pods,
        &format!("{}{COMMIT}", agent.url),
        &format!("{}/samples/random", agent.url),
    ] {
        for request in [
            client.post(url),
            client.post(url).bearer_auth("use"),
            client.post(url).bearer_auth(""),
        ] {
            assert_error(
                &web::send(request.body(body.clone())).unwrap(),
                401,
                "bearer token",
            );
        }
    }
    assert_eq!(
        web::send(client.post(&pods).bearer_auth("user").body(body))
            .unwrap()
            .status,
        201
    );
    let says = |text: &str| {
        eventually(text, || {
            web::send(client.get(format!("{pods}/default/a")).bearer_auth("user"))
                .filter(|it| it.text.contains(text))
        })
    };
    says("certificate");
    scheduler.write("edge.pem", agents_certificate);
    scheduler.restart();
    says("a valid bearer token is required");
    scheduler.write("edge.token", "new");
    says("placed");
}

#[test]
fn off_loopback_a_server_does_not_start_without_authentication() {
    let open = [format!("0.0.0.0:{}", free_port())];
    let agent = BERTH
        .prepare_agent(lists(&[], &[]).with(json!({"listenOn": open})))
        .simulating(nodes(&[1]));
    let scheduler =
        BERTH.prepare_scheduler(&[("edge", &agent.url)], json!({"submitPodListenOn": open}));
    for server in [agent, scheduler] {
        let log = refusal(server);
        assert!(
            log.contains("berth.yaml:1") && log.contains("--insecure-no-auth"),
            "{log}"
        );
    }
    let empty = BERTH
        .prepare_agent(lists(&[], &[]))
        .simulating(nodes(&[1]))
        .file("tokens", "\n");
    assert!(refusal(empty.flags(&["--token-file=tokens"])).contains("the file is empty"));
}

#[test]
fn large_bodies_and_web_pages_are_refused_on_every_address() {
    let addresses = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let _agent = BERTH.simulated_agent(
        nodes(&[1]),
        lists(&[], &[]).with(json!({"listenOn": addresses})),
    );
    let scheduler = BERTH.scheduler(&[("edge", &format!("http://{}", addresses[1]))], json!({}));
    let client = web::client().build().unwrap();
    for url in addresses
        .iter()
        .map(|it| format!("http://{it}{COMMIT}"))
        .chain([format!("{}/pods", scheduler.url)])
    {
        assert_error(
            &web::send(client.post(&url).body(vec![b' '; 4 << 20])).unwrap(),
            413,
            "larger than",
        );
        assert_error(
            &web::send(client.post(&url).header("origin", "null").body("{}")).unwrap(),
            403,
            "web pages",
        );
        assert_eq!(
            web::send(client.post(&url).body("[".repeat(1 << 20)))
                .unwrap()
                .status,
            400
        );
    }
}
