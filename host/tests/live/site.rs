use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use berth_tests::objects::{condition, name_of, pod};
use berth_tests::{Api, ControlPlane, Process, Proxy, eventually, free_port};
use serde_json::Value;

/// A control plane, and a folder with Berth's configuration and plugin directory.
pub struct Site {
    pub plane: ControlPlane,
    port: u16,
    barriers: std::cell::Cell<u32>,
}

impl Site {
    pub fn new() -> Self {
        let site = Self { plane: ControlPlane::start(), port: free_port(), barriers: 0.into() };
        fs::create_dir(site.path("plugins")).unwrap();
        site.configure("plugins: {extends: default, autoload: true}");
        site
    }

    pub fn api(&self) -> &Api {
        &self.plane.api
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.plane.folder().join(name)
    }

    pub fn configure(&self, config: &str) {
        fs::write(self.path("berth.yaml"), config).unwrap();
    }

    pub fn spawn(&self, kubeconfig: &Path) -> Process {
        let mut berth = Command::new(env!("CARGO_BIN_EXE_berth"));
        berth
            .current_dir(self.plane.folder())
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .env_remove("BERTH_LOG");
        berth.args([
            "run",
            "--config",
            "berth.yaml",
            "--plugin-dir",
            "plugins",
            "--listen",
            &format!("127.0.0.1:{}", self.port),
        ]);
        fs::write(self.path("berth.log"), "").unwrap();
        Process::start(berth.arg("--kubeconfig").arg(kubeconfig), &self.path("berth.log"))
    }

    pub fn start_as(&self, kubeconfig: &Path) -> Process {
        let mut berth = self.spawn(kubeconfig);
        berth.wait_for_log("the cache is whole", 1);
        berth
    }

    /// With kube-scheduler's rights.
    pub fn start(&self) -> Process {
        self.start_as(&self.plane.scheduler_kubeconfig())
    }

    pub fn start_behind_proxy(&self) -> (Proxy, Process) {
        let proxy = Proxy::start(&self.plane);
        let berth = self.start_as(&proxy.kubeconfig);
        (proxy, berth)
    }

    /// The whole reply of one of Berth's own routes.
    pub fn probe(&self, route: &str) -> String {
        let mut stream = eventually("Berth's port", || TcpStream::connect(("127.0.0.1", self.port)).ok());
        write!(stream, "GET {route} HTTP/1.0\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }

    pub fn pod(&self, name: &str) -> Value {
        self.api().current(&pod(name, "0")).unwrap_or_default()
    }

    #[track_caller]
    pub fn bound(&self, name: &str) -> String {
        eventually(&format!("{name} to be bound"), || {
            self.pod(name)["spec"]["nodeName"].as_str().map(String::from)
        })
    }

    /// Waits until the pod's condition has this text, and returns the condition.
    #[track_caller]
    pub fn pending(&self, name: &str, text: &str) -> Value {
        eventually(&format!("{name} to say {text:?}"), || {
            let pod = self.pod(name);
            assert_eq!(pod["spec"]["nodeName"], Value::Null, "{name} must stay pending");
            condition(&pod, "PodScheduled")
                .filter(|it| it["message"].as_str().unwrap().contains(text))
                .cloned()
        })
    }

    /// Returns once Berth has seen every change to pods so far, and has judged what they woke.
    pub fn settle(&self) {
        let name = format!("barrier-{}", self.barriers.replace(self.barriers.get() + 1));
        self.api().create(&pod(&name, "1M"));
        self.pending(&name, "available");
        self.api().delete(&pod(&name, "0"));
    }

    /// Waits until so many pods are bound and every other says why it is not. Returns the bound ones.
    #[track_caller]
    pub fn drained(&self, bound: usize) -> Vec<Value> {
        eventually(&format!("{bound} bound pods"), || {
            let pods = self.api().list("/api/v1/pods");
            let (placed, rest): (Vec<_>, Vec<_>) =
                pods.into_iter().partition(|pod| pod["spec"]["nodeName"].is_string());
            assert!(placed.len() <= bound, "{} pods are bound", placed.len());
            (placed.len() == bound && rest.iter().all(|pod| condition(pod, "PodScheduled").is_some()))
                .then_some(placed)
        })
    }

    pub fn events(&self, reason: &str) -> Vec<Value> {
        self.api().list(&format!("/apis/events.k8s.io/v1/events?fieldSelector=reason={reason}"))
    }

    #[track_caller]
    pub fn event(&self, reason: &str, pod: &str) -> Value {
        eventually(&format!("{reason} for {pod}"), || {
            self.events(reason).into_iter().find(|event| event["regarding"]["name"] == pod)
        })
    }
}

pub fn pods(count: usize, cpu: &str) -> impl Iterator<Item = Value> {
    (0..count).map(move |number| pod(&format!("p{number}"), cpu))
}

/// The names of the pods on each node.
pub fn by_node(pods: &[Value]) -> BTreeMap<&str, Vec<&str>> {
    let mut nodes = BTreeMap::<_, Vec<_>>::new();
    pods.iter().for_each(|pod| {
        nodes.entry(pod["spec"]["nodeName"].as_str().unwrap()).or_default().push(name_of(pod))
    });
    nodes
}
