//! Passes TCP connections on, as a load balancer or a proxy does, without looking inside their TLS.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::api::RUNTIME;

/// What a client must say first. Both proxies ask for the user `me` with the password `secret`.
#[derive(Clone, Copy, Debug)]
pub enum Greeting {
    None,
    HttpConnect,
    Socks5,
}

/// Whatever address a client asks for, it gets the one port on loopback.
pub struct Relay {
    pub address: String,
    connections: Arc<AtomicUsize>,
    failover: Arc<Notify>,
    server: JoinHandle<()>,
}

impl Relay {
    pub fn start(port: u16, greeting: Greeting) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let connections = Arc::<AtomicUsize>::default();
        let failover = Arc::<Notify>::default();
        Self {
            address: listener.local_addr().unwrap().to_string(),
            connections: connections.clone(),
            failover: failover.clone(),
            server: RUNTIME.spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    connections.fetch_add(1, SeqCst);
                    tokio::spawn(relay(client, port, greeting, failover.clone()));
                }
            }),
        }
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    /// Every open connection goes silent, and stays open. New ones work.
    pub fn fail_over(&self) {
        self.failover.notify_waiters();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn relay(
    client: TcpStream,
    port: u16,
    greeting: Greeting,
    failover: Arc<Notify>,
) -> io::Result<()> {
    let mut client = BufReader::new(client);
    match greeting {
        Greeting::None => {}
        Greeting::HttpConnect => greet_http(&mut client).await?,
        Greeting::Socks5 => greet_socks(&mut client).await?,
    }
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    tokio::select! {
        copied = copy_bidirectional(&mut client, &mut server) => return copied.map(drop),
        () = failover.notified() => {}
    }
    tokio::io::copy(&mut client, &mut tokio::io::sink())
        .await
        .map(drop)
}

async fn greet_http(client: &mut BufReader<TcpStream>) -> io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    if !head.starts_with("CONNECT ") || !head.contains("Basic bWU6c2VjcmV0") {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await
}

async fn greet_socks(client: &mut BufReader<TcpStream>) -> io::Result<()> {
    const PASSWORD_METHOD: u8 = 2;
    const IPV4: u8 = 1;
    let _version = client.read_u8().await?;
    let _methods = read_counted(client).await?;
    client.write_all(&[5, PASSWORD_METHOD]).await?;

    let _version = client.read_u8().await?;
    if read_counted(client).await? != b"me" || read_counted(client).await? != b"secret" {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    client.write_all(&[1, 0]).await?;

    let [.., address_type] = client.read_u32().await?.to_be_bytes();
    match address_type {
        IPV4 => _ = client.read_u32().await?,
        _ => _ = read_counted(client).await?,
    }
    let _port = client.read_u16().await?;
    client.write_all(&[5, 0, 0, IPV4, 0, 0, 0, 0, 0, 0]).await
}

async fn read_counted(client: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}
