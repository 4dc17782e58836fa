//! Agents and multi-cluster schedulers, each a process with a folder and ports of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::objects::{Extend, list};
use crate::web::{self, Reply};
use crate::{Process, Proxy, eventually, free_port, write_kubeconfig};

/// What starts them.
#[derive(Clone, Copy)]
pub struct Binary<'a> {
    pub path: &'a str,
    /// For compiled plugins.
    pub cache: &'a str,
}

pub struct Member {
    pub url: String,
    process: Option<Process>,
    command: Command,
    /// Where the probes and the metrics are.
    monitor: String,
    /// What it logs once it takes requests.
    greeting: &'static str,
    folder: TempDir,
}

impl Binary<'_> {
    pub fn agent(self, kubeconfig: &Path, config: Value) -> Member {
        let mut agent = self.prepare_agent(config);
        agent.command.arg("--kubeconfig").arg(kubeconfig);
        agent.started()
    }

    pub fn simulated_agent(
        self,
        objects: impl IntoIterator<Item = Value>,
        config: Value,
    ) -> Member {
        self.prepare_agent(config).simulating(objects).started()
    }

    pub fn scheduler(self, clusters: &[(&str, &str)], config: Value) -> Member {
        self.prepare_scheduler(clusters, config).started()
    }

    pub fn prepare_agent(self, config: Value) -> Member {
        self.prepare(&["agent"], "listenOn", "taking commits", config)
    }

    /// Each cluster has a name and a base URI.
    pub fn prepare_scheduler(self, clusters: &[(&str, &str)], config: Value) -> Member {
        let clusters: Value = clusters
            .iter()
            .map(|(name, uri)| (*name, json!({"baseUri": uri})))
            .collect();
        let config = json!({"remoteClusters": clusters}).with(config);
        self.prepare(
            &["run", "--state-dir=state"],
            "submitPodListenOn",
            "taking pods",
            config,
        )
    }

    fn prepare(self, args: &[&str], key: &str, greeting: &'static str, config: Value) -> Member {
        let ([api, monitor], folder) = (
            [(); 2].map(|()| format!("127.0.0.1:{}", free_port())),
            TempDir::new().unwrap(),
        );
        fs::create_dir(folder.path().join("plugins")).unwrap();
        fs::create_dir(folder.path().join("state")).unwrap();
        // A state folder has its own compiled plugins, and compiling them for each test is slow.
        let compiled = Path::new(self.cache).join("berth/compiled");
        fs::create_dir_all(&compiled).unwrap();
        std::os::unix::fs::symlink(compiled, folder.path().join("state/compiled")).unwrap();
        fs::write(
            folder.path().join("berth.yaml"),
            json!({key: [api]}).with(config).to_string(),
        )
        .unwrap();
        let mut command = Command::new(fs::canonicalize(self.path).unwrap());
        command.args(args).args([
            "--config=berth.yaml",
            "--plugin-dir=plugins",
            "--log-format=json",
            "--listen",
            &monitor,
        ]);
        command
            .current_dir(&folder)
            .env("XDG_CACHE_HOME", self.cache)
            .env_remove("BERTH_LOG");
        Member {
            url: format!("http://{api}"),
            process: None,
            command,
            monitor,
            greeting,
            folder,
        }
    }
}

impl Member {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.write(name, contents);
        self
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path("draft"), contents).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    pub fn edit_config(&self, from: &str, to: &str) {
        self.write(
            "berth.yaml",
            fs::read_to_string(self.path("berth.yaml"))
                .unwrap()
                .replace(from, to),
        );
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.command.args(flags);
        self
    }

    pub fn simulating(self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.file("cluster.json", list(objects))
            .flags(&["--filename=cluster.json"])
    }

    pub fn started(mut self) -> Self {
        self.restart();
        self
    }

    /// After `kill -9`, if it was running.
    pub fn restart(&mut self) {
        self.kill();
        let (greeting, times) = (self.greeting, self.log().matches(self.greeting).count());
        self.spawn().wait_for_log(greeting, times + 1);
        let ready = format!("http://{}/readyz", self.monitor);
        eventually("readiness", || {
            web::get(&ready).filter(|reply| reply.status == 200)
        });
    }

    pub fn spawn(&mut self) -> &mut Process {
        let log = self.path("log");
        self.process.insert(Process::start(&mut self.command, &log))
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().unwrap()
    }

    pub fn proxy(&self) -> Proxy {
        write_kubeconfig(&self.path("self.kubeconfig"), &self.url, None);
        Proxy::before(&self.path("self.kubeconfig"))
    }

    /// Of all its runs.
    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn records(&self, message: &str) -> Vec<Value> {
        let log = self.log();
        let records = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        records
            .filter(|record| record["message"] == message)
            .collect()
    }

    /// Zero if it has no such series yet.
    pub fn metric(&self, series: &str) -> f64 {
        let text = web::get(&format!("http://{}/metrics", self.monitor))
            .unwrap()
            .text;
        text.lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn call(&self, method: &str, route: &str, body: &Value) -> Reply {
        web::request(method, &format!("{}{route}", self.url), body).unwrap()
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Reply {
        self.call("GET", route, &Value::Null)
    }

    #[track_caller]
    pub fn submit(&self, pod: &Value) {
        let reply = self.call("POST", "/pods", pod);
        assert_eq!(reply.status, 201, "{}", reply.text);
    }

    /// The status of a pod in the default namespace.
    #[track_caller]
    pub fn status(&self, name: &str) -> Value {
        self.get(&format!("/pods/default/{name}")).json()
    }

    /// Waits for the pod, and returns `cluster/node`.
    #[track_caller]
    pub fn placed(&self, name: &str) -> String {
        let status = eventually(&format!("{name} to be placed"), || {
            Some(self.status(name)).filter(|it| it["state"] == "placed")
        });
        format!(
            "{}/{}",
            status["cluster"].as_str().unwrap(),
            status["node"].as_str().unwrap()
        )
    }

    /// Waits until the pod is in this state for a reason that has this text.
    #[track_caller]
    pub fn held(&self, name: &str, state: &str, text: &str) -> Value {
        eventually(&format!("{name} to say {text:?}"), || {
            let status = self.status(name);
            assert_ne!(status["state"], "placed", "{status}");
            Some(status).filter(|it| {
                it["state"] == state && it["reason"].as_str().is_some_and(|it| it.contains(text))
            })
        })
    }
}
