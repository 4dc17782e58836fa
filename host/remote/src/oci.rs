//! Pulls modules from OCI registries, and pushes them there.

use anyhow::{Context, anyhow};
use futures::TryStreamExt;
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{
    ImageIndexEntry, OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use reqwest::Url;

use crate::address::is_loopback;
use crate::transfer::{CONNECT_TIMEOUT, Download, READ_TIMEOUT, USER_AGENT, append, check_size};
use crate::{artifact, login};

/// A download that failed after its manifest was asked for, which a registry counts as a pull.
#[derive(Debug, thiserror::Error)]
#[error("{cause:#}")]
pub struct FailedPull {
    pub version: String,
    cause: anyhow::Error,
}

/// A client of one registry, for one repository.
struct Registry<'a> {
    client: Client,
    reference: &'a Reference,
    auth: RegistryAuth,
    /// Why it is asked without a credential. A public repository needs none.
    no_login: Option<anyhow::Error>,
}

/// The version is the manifest's digest.
pub async fn download(
    reference: &Reference,
    known: Option<&str>,
    max_bytes: usize,
) -> anyhow::Result<Option<Download>> {
    if known.is_some() && known == reference.digest() {
        return Ok(None);
    }
    let registry = Registry::connect(reference, "pull").await?;
    let version = registry
        .version()
        .await
        .map_err(|it| registry.explain(it))?;
    if known == Some(&version) {
        return Ok(None);
    }
    match registry.pull(&version, max_bytes).await {
        Ok(bytes) => Ok(Some(Download {
            bytes,
            version: Some(version),
        })),
        Err(error) => Err(FailedPull {
            version,
            cause: registry.explain(error),
        }
        .into()),
    }
}

pub async fn push(reference: &Reference, name: &str, wasm: Vec<u8>) -> anyhow::Result<()> {
    let registry = Registry::connect(reference, "pull,push").await?;
    let pushed = registry.push(name, wasm).await;
    pushed.map_err(|error| registry.explain(error))
}

impl<'a> Registry<'a> {
    async fn connect(reference: &'a Reference, actions: &str) -> anyhow::Result<Self> {
        let host = reference.resolve_registry();
        let is_local = is_loopback(&Url::parse(&format!("http://{host}"))?);
        let (protocol, scheme) = if is_local {
            (ClientProtocol::Http, "http")
        } else {
            (ClientProtocol::Https, "https")
        };
        let client = Client::try_from(ClientConfig {
            protocol,
            connect_timeout: Some(CONNECT_TIMEOUT),
            read_timeout: Some(READ_TIMEOUT),
            use_monolithic_push: true,
            user_agent: USER_AGENT,
            platform_resolver: Some(Box::new(wasm_manifest)),
            ..ClientConfig::default()
        })?;
        let mut registry = Self {
            client,
            reference,
            auth: RegistryAuth::Anonymous,
            no_login: None,
        };
        match login::stored(reference) {
            Ok(credential) => {
                let base = Url::parse(&format!("{scheme}://{host}"))?;
                registry.auth =
                    login::authorization(&credential, &base, reference, actions).await?;
            }
            Err(cause) => registry.no_login = Some(cause),
        }
        Ok(registry)
    }

    async fn version(&self) -> anyhow::Result<String> {
        let Self {
            client,
            reference,
            auth,
            ..
        } = self;
        // Left to itself, the client would hide why the token service refused.
        client
            .auth(reference, auth, RegistryOperation::Pull)
            .await?;
        match reference.digest() {
            Some(digest) => Ok(digest.to_owned()),
            // This is a HEAD request, which registries do not count as a pull.
            None => Ok(client.fetch_manifest_digest(reference, auth).await?),
        }
    }

    async fn pull(&self, version: &str, max_bytes: usize) -> anyhow::Result<Vec<u8>> {
        let Self {
            client,
            reference,
            auth,
            ..
        } = self;
        let exact = reference.clone_with_digest(version.into());
        let (manifest, _) = client.pull_image_manifest(&exact, auth).await?;
        let layer = wasm_layer(&manifest, max_bytes)?;
        // The stream ends in an error if the bytes do not have the layer's digest.
        let mut chunks = client.pull_blob_stream(reference, layer).await?;
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            append(&mut bytes, &chunk, max_bytes)?;
        }
        Ok(bytes)
    }

    async fn push(&self, name: &str, wasm: Vec<u8>) -> anyhow::Result<()> {
        let Self {
            client,
            reference,
            auth,
            ..
        } = self;
        let title = [("org.opencontainers.image.title".to_owned(), name.to_owned())];
        let layer = ImageLayer::new(wasm, artifact::LAYER_TYPE.into(), Some(title.into()));
        let config = artifact::config(&layer.data, &layer.sha256_digest())?;
        let config = Config::new(config.to_string(), artifact::CONFIG_TYPE.into(), None);
        client
            .auth(reference, auth, RegistryOperation::Push)
            .await?;
        for (blob, digest) in [
            (&layer.data, layer.sha256_digest()),
            (&config.data, config.sha256_digest()),
        ] {
            match client.push_blob(reference, blob.clone(), &digest).await {
                // Some registries store a blob without saying where.
                Err(OciDistributionError::RegistryNoLocationError)
                    if client.blob_exists(reference, &digest).await? => {}
                pushed => _ = pushed?,
            }
        }
        let manifest = OciImageManifest {
            media_type: Some(OCI_IMAGE_MEDIA_TYPE.into()),
            ..OciImageManifest::build(&[layer], &config, None)
        };
        client.push_manifest(reference, &manifest.into()).await?;
        Ok(())
    }

    /// Adds to a refusal why no credential was sent.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let is_refusal = matches!(
            error.downcast_ref(),
            Some(
                OciDistributionError::UnauthorizedError { .. }
                    | OciDistributionError::AuthenticationFailure(_)
                    | OciDistributionError::ServerError {
                        code: 401 | 403,
                        ..
                    }
            )
        );
        let message = without_queries(&format!("{error:#}"));
        match &self.no_login {
            Some(cause) if is_refusal => anyhow!("{message}; no credential was sent: {cause:#}"),
            _ => anyhow!(message),
        }
    }
}

/// A registry may redirect to an address whose query is a signature.
fn without_queries(message: &str) -> String {
    let words = message.split(' ').map(|word| match word.split_once('?') {
        Some((address, _)) if address.contains("://") => address,
        _ => word,
    });
    words.collect::<Vec<_>>().join(" ")
}

/// The entry of an index that is for wasm, or else its first.
fn wasm_manifest(index: &[ImageIndexEntry]) -> Option<String> {
    let is_wasm = |entry: &&ImageIndexEntry| {
        entry
            .platform
            .as_ref()
            .is_some_and(|it| it.architecture.to_string() == "wasm")
    };
    Some(index.iter().find(is_wasm).or(index.first())?.digest.clone())
}

fn wasm_layer(manifest: &OciImageManifest, max_bytes: usize) -> anyhow::Result<&OciDescriptor> {
    let layer = match &*manifest.layers {
        [only] => Some(only),
        layers => layers.iter().find(|it| it.media_type.ends_with("wasm")),
    };
    let layer = layer.context("it has no wasm layer; publish it with `berth plugin push`")?;
    check_size(layer.size.unsigned_abs(), max_bytes)?;
    Ok(layer)
}
