//! Which proxy stands before the API server, by the rules of Go's `net/http`, and how to dial through it.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, bail};
use http::Uri;
use hyper_rustls::MaybeHttpsStream;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use kube::client::ConfigExt;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

/// It is shared among a name's addresses, so that a dead one leaves time for the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Opens a stream to the server. The stream is encrypted already only if the proxy uses TLS itself.
pub type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// The kubeconfig's `proxy-url` if it has one, and otherwise what the environment's variables say.
pub fn choose(
    server: &Uri,
    proxy_url: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Intercept>> {
    let either_case = |name: &str| {
        let mut values = [name, &name.to_lowercase()]
            .map(&variable)
            .into_iter()
            .flatten();
        values.find(|value| !value.is_empty())
    };
    let (source, url) = match proxy_url.filter(|url| !url.is_empty()) {
        Some(url) => ("the kubeconfig's proxy-url", url.to_owned()),
        None => {
            let name = if is_encrypted(server) {
                "HTTPS_PROXY"
            } else {
                "HTTP_PROXY"
            };
            let no_proxy = either_case("NO_PROXY").unwrap_or_default();
            match either_case(name) {
                Some(url) if !is_exempt(server, &no_proxy) => (name, url),
                _ => return Ok(None),
            }
        }
    };
    // The URL may hold a password, so no message shows it.
    let url = match url.rsplit_once('@') {
        // A user's name may have an `@` in it, and hyper would end the credential there.
        Some((credential, host)) => format!("{}@{host}", credential.replace('@', "%40")),
        None => url,
    };
    let proxy = Matcher::builder().all(url).build().intercept(server);
    let is_known = |it: &Intercept| {
        !it.uri()
            .scheme_str()
            .is_some_and(|it| it.starts_with("socks4"))
    };
    let cause = || format!("{source} is not an http://, https:// or socks5:// address");
    proxy.filter(is_known).with_context(cause).map(Some)
}

fn is_encrypted(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

/// Whether the server is on this machine, or `NO_PROXY` covers it.
fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        return true;
    }
    let port = server
        .port_u16()
        .unwrap_or(if is_encrypted(server) { 443 } else { 80 });
    // hyper knows addresses, networks and domains. Go also takes ports and wildcards.
    let mut entries = Vec::new();
    for entry in no_proxy.split(',').map(str::trim) {
        let entry = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
        if entry == "*" {
            return true;
        }
        entries.push(entry.trim_start_matches('*').trim_matches(['[', ']']));
    }
    let matcher = Matcher::builder()
        .all("http://proxy")
        .no(entries.join(","))
        .build();
    matcher.intercept(server).is_none()
}

pub fn dialer(proxy: Option<&Intercept>, config: &kube::Config) -> anyhow::Result<Dialer> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let Some(proxy) = proxy else {
        return Ok(Dialer::new(
            tcp.map_response(MaybeHttpsStream::Http)
                .map_err(BoxError::from),
        ));
    };
    let uri = proxy.uri().clone();
    let to_proxy = match uri.scheme_str() {
        Some("http") => Dialer::new(
            tcp.map_response(MaybeHttpsStream::Http)
                .map_err(BoxError::from),
        ),
        // As in Go, the proxy's certificate is checked as the server's is.
        Some("https") => Dialer::new(config.rustls_https_connector_with_connector(tcp)?),
        Some("socks5" | "socks5h") => return through_socks(proxy, tcp),
        _ => bail!("the proxy {uri} has an unknown scheme"),
    };
    let mut tunnel = Tunnel::new(uri, to_proxy);
    if let Some(credential) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credential.clone());
    }
    Ok(Dialer::new(tunnel.map_err(BoxError::from)))
}

fn through_socks(proxy: &Intercept, tcp: HttpConnector) -> anyhow::Result<Dialer> {
    let host = proxy.uri().host().unwrap_or_default();
    let port = proxy.uri().port_u16().unwrap_or(1080);
    let mut socks = SocksV5::new(format!("socks5://{host}:{port}").parse()?, tcp);
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.into(), password.into());
    }
    Ok(Dialer::new(
        socks
            .map_response(MaybeHttpsStream::Http)
            .map_err(BoxError::from),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_for(server: &str, proxy_url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| Some(variables.iter().find(|(key, _)| *key == name)?.1.into());
        let proxy = choose(&server.parse().unwrap(), Some(proxy_url), variable).unwrap()?;
        Some(proxy.uri().to_string())
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, is_proxied) in [
            ("https://api.example.com", "", true),
            ("https://api.example.com", "other.test, ,", true),
            ("https://api.example.com", "example.com,", false),
            ("https://api.example.com", ".example.com", false),
            ("https://api.example.com", "*.example.com", false),
            ("https://api.example.com", "api.example.com:443", false),
            ("https://api.example.com:6443", "api.example.com:443", true),
            ("https://192.0.2.1", "192.0.2.0/24", false),
            ("https://192.0.2.1", "*", false),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", false),
            ("https://127.0.0.1:6443", "", false),
            ("https://localhost", "", false),
            ("http://api.example.com", "", false),
        ] {
            let variables = [("https_proxy", "proxy.test:3128"), ("NO_PROXY", no_proxy)];
            let expected = is_proxied.then(|| "http://proxy.test:3128/".to_owned());
            assert_eq!(
                proxy_for(server, "", &variables),
                expected,
                "{server} with {no_proxy}"
            );
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_has_no_exceptions() {
        let proxy = proxy_for(
            "https://localhost",
            "socks5://me@corp:secret@proxy.test",
            &[("NO_PROXY", "*")],
        );
        assert_eq!(proxy.as_deref(), Some("socks5://proxy.test/"));
    }

    #[test]
    fn a_bad_proxy_is_named_without_its_password() {
        let server = Uri::from_static("https://api.example.com");
        let error =
            choose(&server, None, |_| Some("ftp://me:secret@proxy.test".into())).unwrap_err();
        assert_eq!(
            error.to_string(),
            "HTTPS_PROXY is not an http://, https:// or socks5:// address"
        );
    }
}
