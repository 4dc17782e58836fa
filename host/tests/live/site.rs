use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use berth_tests::objects::{condition, merge, name_of, pod};
use berth_tests::{Api, ControlPlane, Process, Proxy, eventually, free_port, web};
use serde_json::Value;

/// A control plane, and a folder with Berth's configuration and plugin directory.
pub struct Site {
    pub plane: ControlPlane,
    port: u16,
    barriers: std::cell::Cell<u32>,
}

impl Site {
    pub fn new() -> Self {
        Self::on(ControlPlane::start())
    }

    pub fn on(plane: ControlPlane) -> Self {
        let site = Self {
            plane,
            port: free_port(),
            barriers: 0.into(),
        };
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

    /// The binary, in the site's folder.
    pub fn berth(&self, args: &[&str]) -> Command {
        let mut berth = Command::new(env!("CARGO_BIN_EXE_berth"));
        berth
            .current_dir(self.plane.folder())
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        berth
            .env("KUBECONFIG", self.plane.admin_kubeconfig())
            .env_remove("BERTH_LOG")
            .args(args);
        berth
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn output(&self, args: &[&str]) -> String {
        succeed(&mut self.berth(args))
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.output(&[args, &["-o", "json"]].concat())).unwrap()
    }

    fn launch(&self, kubeconfig: &Path, port: u16, flags: &[&str]) -> Process {
        let mut berth = self.berth(&["run", "--config=berth.yaml", "--plugin-dir=plugins"]);
        berth
            .arg(format!("--listen=127.0.0.1:{port}"))
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .args(flags);
        let log = self.path(&format!("berth-{port}.log"));
        fs::write(&log, "").unwrap();
        if self.path("authority.pem").exists() {
            berth.env("SSL_CERT_FILE", "authority.pem");
        }
        Process::start(&mut berth, &log)
    }

    pub fn spawn(&self, kubeconfig: &Path) -> Process {
        self.launch(kubeconfig, self.port, &[])
    }

    /// A ready scheduler with a port of its own.
    pub fn replica(&self, kubeconfig: &Path, flags: &[&str]) -> Replica {
        let mut replica = self.spawn_replica(kubeconfig, flags);
        replica.process.wait_for_log("the cache is whole", 1);
        replica
    }

    /// As `replica`, with the address of its dashboard.
    pub fn with_dashboard(&self, flags: &[&str]) -> (Replica, String) {
        let address = format!("127.0.0.1:{}", free_port());
        let flags = [&["--dashboard", &address], flags].concat();
        (
            self.replica(&self.plane.admin_kubeconfig(), &flags),
            address,
        )
    }

    pub fn spawn_replica(&self, kubeconfig: &Path, flags: &[&str]) -> Replica {
        let port = free_port();
        Replica {
            process: self.launch(kubeconfig, port, flags),
            address: format!("127.0.0.1:{port}"),
        }
    }

    /// The scheduler's kubeconfig with these keys of its cluster and, unless it is null, this user.
    pub fn kubeconfig(&self, cluster: Value, user: Value) -> PathBuf {
        let text = fs::read(self.plane.scheduler_kubeconfig()).unwrap();
        let mut config: Value = serde_json::from_slice(&text).unwrap();
        merge(&mut config["clusters"][0]["cluster"], cluster);
        if !user.is_null() {
            config["users"][0]["user"] = user;
        }
        fs::write(self.path("custom.kubeconfig"), config.to_string()).unwrap();
        self.path("custom.kubeconfig")
    }

    /// Puts a module in the plugin directory.
    pub fn install(&self, name: &str, wasm: &[u8]) {
        fs::write(self.path("plugins/.draft"), wasm).unwrap();
        fs::rename(
            self.path("plugins/.draft"),
            self.path(&format!("plugins/{name}.wasm")),
        )
        .unwrap();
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
        let mut stream = eventually("Berth's port", || {
            TcpStream::connect(("127.0.0.1", self.port)).ok()
        });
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
            self.pod(name)["spec"]["nodeName"]
                .as_str()
                .map(String::from)
        })
    }

    /// Waits until the pod's condition has this text, and returns the condition.
    #[track_caller]
    pub fn pending(&self, name: &str, text: &str) -> Value {
        eventually(&format!("{name} to say {text:?}"), || {
            let pod = self.pod(name);
            assert_eq!(
                pod["spec"]["nodeName"],
                Value::Null,
                "{name} must stay pending"
            );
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
            let (placed, rest): (Vec<_>, Vec<_>) = pods
                .into_iter()
                .partition(|pod| pod["spec"]["nodeName"].is_string());
            assert!(placed.len() <= bound, "{} pods are bound", placed.len());
            (placed.len() == bound
                && rest
                    .iter()
                    .all(|pod| condition(pod, "PodScheduled").is_some()))
            .then_some(placed)
        })
    }

    pub fn events(&self, reason: &str) -> Vec<Value> {
        self.api().list(&format!(
            "/apis/events.k8s.io/v1/events?fieldSelector=reason={reason}"
        ))
    }

    #[track_caller]
    pub fn event(&self, reason: &str, pod: &str) -> Value {
        eventually(&format!("{reason} for {pod}"), || {
            self.events(reason)
                .into_iter()
                .find(|event| event["regarding"]["name"] == pod)
        })
    }
}

pub struct Replica {
    pub process: Process,
    pub address: String,
}

impl Replica {
    pub fn get(&self, route: &str) -> web::Reply {
        web::get(&format!("http://{}{route}", self.address)).unwrap()
    }

    pub fn metric(&self, series: &str) -> Option<f64> {
        self.get("/metrics")
            .text
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    #[track_caller]
    pub fn wait_for_metric(&self, series: &str, value: f64) {
        eventually(&format!("{series} to be {value}"), || {
            (self.metric(series) == Some(value)).then_some(())
        });
    }

    /// The lines of its log that are warnings or errors.
    pub fn complaints(&self) -> Vec<String> {
        let log = self.process.log();
        let lines = log
            .lines()
            .filter(|line| line.contains(" WARN ") || line.contains(" ERROR "));
        lines.map(String::from).collect()
    }

    pub fn plugin(&self, name: &str) -> Value {
        let plugins = self.get("/plugins").json()["plugins"].take();
        plugins
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for_module(&self, name: &str, wasm: &[u8]) {
        eventually(&format!("{name} to change"), || {
            (self.plugin(name)["digest"] == berth_plugin::digest(wasm)).then_some(())
        });
    }
}

#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

pub fn pods(count: usize, cpu: &str) -> impl Iterator<Item = Value> {
    (0..count).map(move |number| pod(&format!("p{number}"), cpu))
}

/// The names of the pods on each node.
pub fn by_node(pods: &[Value]) -> BTreeMap<&str, Vec<&str>> {
    let mut nodes = BTreeMap::<_, Vec<_>>::new();
    pods.iter().for_each(|pod| {
        nodes
            .entry(pod["spec"]["nodeName"].as_str().unwrap())
            .or_default()
            .push(name_of(pod))
    });
    nodes
}
