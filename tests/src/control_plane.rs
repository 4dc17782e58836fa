use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Api, Process, eventually, free_port};

/// etcd and kube-apiserver on loopback. No kubelet runs, and no controller unless it is asked for.
pub struct ControlPlane {
    pub api: Api,
    server: Option<Process>,
    _etcd: Process,
    etcd_url: String,
    port: u16,
    flags: Vec<String>,
    folder: TempDir,
}

impl ControlPlane {
    /// The minor version of the kube-apiserver that tests start.
    pub fn minor_version() -> u16 {
        let output = Command::new("kube-apiserver").arg("--version").output();
        let text = String::from_utf8(output.unwrap().stdout).unwrap();
        text.split('.').nth(1).unwrap().parse().unwrap()
    }

    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With more flags for kube-apiserver.
    pub fn start_with(flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let [etcd_url, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = Command::new("etcd");
        etcd.current_dir(&folder).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--log-level=error",
        ]);
        etcd.args([
            "--listen-client-urls",
            &etcd_url,
            "--advertise-client-urls",
            &etcd_url,
        ]);
        etcd.args([
            "--listen-peer-urls",
            &peer,
            "--initial-advertise-peer-urls",
            &peer,
        ]);
        let etcd = Process::start(
            etcd.arg(format!("--initial-cluster=default={peer}")),
            &folder.path().join("etcd.log"),
        );

        // The scheduler's user has kube-scheduler's own rights, and no more.
        let [admin, scheduler] = [(); 2].map(|()| format!("{:032x}", fastrand::u128(..)));
        let tokens =
            format!("{admin},admin,1,system:masters\n{scheduler},system:kube-scheduler,2\n");
        fs::write(folder.path().join("tokens"), tokens).unwrap();
        let port = free_port();
        for (file, token) in [
            ("admin.kubeconfig", admin),
            ("scheduler.kubeconfig", scheduler),
        ] {
            write_kubeconfig(
                &folder.path().join(file),
                &format!("https://127.0.0.1:{port}"),
                Some(&token),
            );
        }
        let api = Api::connect(&folder.path().join("admin.kubeconfig"));
        let mut plane = Self {
            api,
            server: None,
            _etcd: etcd,
            etcd_url,
            port,
            flags: flags.iter().map(ToString::to_string).collect(),
            folder,
        };
        plane.start_server();
        plane
    }

    pub fn start_server(&mut self) {
        let mut command = Command::new("kube-apiserver");
        // Most servers live for seconds, and much of their start-up would go to collecting garbage.
        command.env("GOGC", "400");
        command.current_dir(&self.folder).args(&self.flags).args([
            &format!("--etcd-servers={}", self.etcd_url),
            &format!("--secure-port={}", self.port),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--cert-dir=certs",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/16",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://localhost",
            // The server makes this key before it reads it, which spares making another.
            "--service-account-key-file=certs/apiserver.key",
            "--service-account-signing-key-file=certs/apiserver.key",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,RuntimeClass,StorageObjectInUseProtection",
        ]);
        let server = self.server.insert(Process::start(
            &mut command,
            &self.folder.path().join("apiserver.log"),
        ));
        eventually("kube-apiserver", || {
            server.assert_running();
            self.api
                .try_get("/readyz")
                .and(self.api.try_get("/api/v1/namespaces/default"))
        });
    }

    pub fn kill_server(&mut self) {
        self.server = None;
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.folder().join("admin.kubeconfig")
    }

    pub fn scheduler_kubeconfig(&self) -> PathBuf {
        self.folder().join("scheduler.kubeconfig")
    }

    /// The real kube-controller-manager, running only these controllers, with no limit on its requests.
    pub fn controller_manager(&self, controllers: &str) -> Process {
        Process::start(
            Command::new("kube-controller-manager")
                .args(["--secure-port=0", "--leader-elect=false"])
                .args(["--kube-api-qps=10000", "--kube-api-burst=10000"])
                .arg(format!("--controllers={controllers}"))
                .arg("--kubeconfig")
                .arg(self.admin_kubeconfig()),
            &self.folder().join("kube-controller-manager.log"),
        )
    }

    /// The real kube-scheduler, with no limit on its requests. `settings` go into its configuration.
    pub fn kube_scheduler(&self, kubeconfig: &Path, settings: Value, flags: &[&str]) -> Process {
        let mut config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": false},
            "clientConnection": {"kubeconfig": kubeconfig, "qps": 10_000, "burst": 10_000},
        });
        crate::objects::merge(&mut config, settings);
        let (path, log) = (
            self.folder().join("kube-scheduler.json"),
            self.folder().join("kube-scheduler.log"),
        );
        fs::write(&path, config.to_string()).unwrap();
        fs::write(&log, "").unwrap();
        Process::start(
            Command::new("kube-scheduler")
                .arg("--secure-port=0")
                .arg("--config")
                .arg(path)
                .args(flags),
            &log,
        )
    }
}

pub fn write_kubeconfig(path: &Path, server: &str, token: Option<&str>) {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
        "users": [{"name": "test", "user": {"token": token}}],
    });
    fs::write(path, config.to_string()).unwrap();
}
