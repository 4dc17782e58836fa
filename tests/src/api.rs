use std::path::Path;
use std::sync::{LazyLock, mpsc};
use std::time::Instant;

use futures::{StreamExt, stream};
use http::Method;
use http_body_util::BodyExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

const CLUSTER_SCOPED: [&str; 15] = [
    "DeviceClass",
    "DeviceTaintRule",
    "ResourceSlice",
    "Node",
    "Namespace",
    "PersistentVolume",
    "StorageClass",
    "CSINode",
    "CSIDriver",
    "VolumeAttachment",
    "PriorityClass",
    "ClusterRole",
    "FlowSchema",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
];

/// A blocking client. Any failure panics.
pub struct Api(pub(crate) kube::Client);

impl Api {
    pub fn connect(kubeconfig: &Path) -> Self {
        RUNTIME.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig).unwrap();
            let mut config =
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                    .await
                    .unwrap();
            config.proxy_url = None;
            Self(config.try_into().unwrap())
        })
    }

    async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, kube::Error> {
        let content_type = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into()
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content_type);
        let text = self.0.request_text(request.body(body).unwrap()).await?;
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    #[track_caller]
    fn must(&self, method: Method, path: &str, body: &Value) -> Value {
        match RUNTIME.block_on(self.call(method, path, body)) {
            Ok(reply) => reply,
            Err(error) => panic!("{path}: {error}"),
        }
    }

    pub fn try_get(&self, path: &str) -> Option<Value> {
        RUNTIME
            .block_on(self.call(Method::GET, path, &Value::Null))
            .ok()
    }

    pub fn try_post(&self, path: &str, body: &Value) -> Result<Value, String> {
        RUNTIME
            .block_on(self.call(Method::POST, path, body))
            .map_err(|error| error.to_string())
    }

    /// Creates an object from exactly these bytes.
    pub fn post_text(&self, path: &str, json: String) {
        let request = http::Request::post(path).header("content-type", "application/json");
        let reply = self.0.request_text(request.body(json.into()).unwrap());
        RUNTIME.block_on(reply).unwrap();
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.must(Method::GET, path, &Value::Null)["items"].take()).unwrap()
    }

    /// Sends the time of each event of a watch, until the receiver is dropped. It decodes nothing.
    pub fn watch_times(&self, path: &str) -> mpsc::Receiver<Instant> {
        self.watch(path, |_| Instant::now())
    }

    /// As `watch_times`, with the name of each event's object.
    pub fn watch_names(&self, path: &str) -> mpsc::Receiver<(Instant, String)> {
        self.watch(path, |line| {
            let event: Value = serde_json::from_slice(line).unwrap();
            (
                Instant::now(),
                crate::objects::name_of(&event["object"]).to_owned(),
            )
        })
    }

    fn watch<T: Send + 'static>(&self, path: &str, read: fn(&[u8]) -> T) -> mpsc::Receiver<T> {
        // Metadata alone costs the server least.
        let accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        let request = http::Request::get(path)
            .header("accept", accept)
            .body(Vec::new().into())
            .unwrap();
        let mut chunks = RUNTIME
            .block_on(self.0.send(request))
            .unwrap()
            .into_body()
            .into_data_stream();
        let (sender, events) = mpsc::channel();
        RUNTIME.spawn(async move {
            let mut unread = Vec::new();
            while let Some(Ok(chunk)) = chunks.next().await {
                unread.extend_from_slice(&chunk);
                while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                    if sender.send(read(&unread[..end])).is_err() {
                        return;
                    }
                    unread.drain(..=end);
                }
            }
        });
        events
    }

    /// The stored version of an object, if it still exists.
    pub fn current(&self, object: &Value) -> Option<Value> {
        self.try_get(&path_of(object))
    }

    /// Also writes its status, as a kubelet or a controller would.
    pub fn create(&self, object: &Value) {
        self.create_all([object.clone()]);
    }

    /// Side by side, so in no fixed order.
    pub fn create_all(&self, objects: impl IntoIterator<Item = Value>) {
        RUNTIME.block_on(
            stream::iter(objects).for_each_concurrent(16, async |object| {
                let fail = |error| panic!("{error}\n{object}");
                self.call(Method::POST, &collection_of(&object), &object)
                    .await
                    .unwrap_or_else(fail);
                if let Some(status) = object.get("status").filter(|_| object["kind"] != "Node") {
                    let path = format!("{}/status", path_of(&object));
                    self.call(Method::PATCH, &path, &json!({"status": status}))
                        .await
                        .unwrap_or_else(fail);
                }
            }),
        );
    }

    /// A patch with a `status` goes to that subresource.
    #[track_caller]
    pub fn patch(&self, object: &Value, patch: Value) {
        self.must(Method::PATCH, &path_to_patch(object, &patch), &patch);
    }

    /// As `patch`, for an object that may be gone.
    pub fn try_patch(&self, object: &Value, patch: Value) -> Option<Value> {
        let path = path_to_patch(object, &patch);
        RUNTIME
            .block_on(self.call(Method::PATCH, &path, &patch))
            .ok()
    }

    /// At once, since no kubelet is there to finish a graceful deletion.
    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.delete_all(std::slice::from_ref(object));
    }

    pub fn delete_all(&self, objects: &[Value]) {
        RUNTIME.block_on(
            stream::iter(objects).for_each_concurrent(16, async |object| {
                self.call(
                    Method::DELETE,
                    &path_of(object),
                    &json!({"gracePeriodSeconds": 0}),
                )
                .await
                .unwrap();
            }),
        );
    }
}

fn collection_of(object: &Value) -> String {
    let (version, kind) = (
        object["apiVersion"].as_str().unwrap(),
        object["kind"].as_str().unwrap(),
    );
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = match object["metadata"]["namespace"]
        .as_str()
        .unwrap_or("default")
    {
        _ if CLUSTER_SCOPED.contains(&kind) => String::new(),
        namespace => format!("/namespaces/{namespace}"),
    };
    let plural = (kind.to_lowercase() + "s")
        .replace("sss", "sses")
        .replace("tys", "ties");
    format!("/{root}/{version}{scope}/{plural}")
}

fn path_of(object: &Value) -> String {
    format!(
        "{}/{}",
        collection_of(object),
        object["metadata"]["name"].as_str().unwrap()
    )
}

fn path_to_patch(object: &Value, patch: &Value) -> String {
    let subresource = if patch.get("status").is_some() {
        "/status"
    } else {
        ""
    };
    path_of(object) + subresource
}
