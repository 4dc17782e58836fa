//! HTTP on loopback: a blocking client, and a file server with TLS.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;

use crate::api::RUNTIME;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("{self:?} is not JSON"))
    }
}

pub fn client() -> reqwest::ClientBuilder {
    berth_remote::choose_cryptography();
    reqwest::Client::builder().no_proxy().tls_certs_only([])
}

/// A client that trusts these PEM certificates.
pub fn trusting(certificates: &[&str]) -> reqwest::Client {
    let roots = certificates
        .iter()
        .map(|pem| reqwest::Certificate::from_pem(pem.as_bytes()).unwrap());
    client().tls_certs_only(roots).build().unwrap()
}

/// None if there is no answer.
pub fn send(request: reqwest::RequestBuilder) -> Option<Reply> {
    RUNTIME.block_on(async {
        let response = request.send().await.ok()?;
        Some(Reply {
            status: response.status().as_u16(),
            text: response.text().await.ok()?,
        })
    })
}

pub fn request(method: &str, url: &str, body: &Value) -> Option<Reply> {
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| client().build().unwrap());
    let request = CLIENT.request(method.parse().unwrap(), url);
    send(if body.is_null() {
        request
    } else {
        request
            .header("content-type", "application/json")
            .body(body.to_string())
    })
}

pub fn get(url: &str) -> Option<Reply> {
    request("GET", url, &Value::Null)
}

/// A self-signed certificate for 127.0.0.1.
pub fn certificate() -> rcgen::CertifiedKey<rcgen::KeyPair> {
    rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap()
}

pub struct FileServer {
    pub url: String,
    /// As PEM.
    pub certificate: String,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    server: JoinHandle<()>,
}

impl FileServer {
    pub fn start() -> Self {
        berth_remote::choose_cryptography();
        let provider = CryptoProvider::get_default().unwrap().clone();
        let rcgen::CertifiedKey { cert, signing_key } = certificate();
        let key = PrivateKeyDer::try_from(signing_key.serialize_der()).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![cert.der().clone()], key);
        let (tls, files) = (
            TlsAcceptor::from(Arc::new(config.unwrap())),
            Arc::<Mutex<HashMap<String, Vec<u8>>>>::default(),
        );
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, served) = (
            format!("https://{}", listener.local_addr().unwrap()),
            files.clone(),
        );
        let serve_one = async move || -> std::io::Result<()> {
            let mut stream = BufReader::new(tls.accept(listener.accept().await?.0).await?);
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
            let file = served
                .lock()
                .unwrap()
                .get(head.split(' ').nth(1).unwrap_or_default())
                .cloned();
            let (status, body) = file.map_or((404, Vec::new()), |body| (200, body));
            let head = format!(
                "HTTP/1.1 {status} \r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
                body.len()
            );
            stream
                .write_all(&[head.into_bytes(), body].concat())
                .await?;
            stream.shutdown().await
        };
        let server = RUNTIME.spawn(async move {
            loop {
                let _ = serve_one().await;
            }
        });
        Self {
            url,
            certificate: cert.pem(),
            files,
            server,
        }
    }

    pub fn put(&self, path: &str, bytes: &[u8]) {
        self.files.lock().unwrap().insert(path.into(), bytes.into());
    }
}

impl Drop for FileServer {
    fn drop(&mut self) {
        self.server.abort();
    }
}
