//! Pulls modules from OCI registries, and pushes them there.

use anyhow::{Context, anyhow};
use futures::TryStreamExt;
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use reqwest::Url;

use crate::address::is_loopback;
use crate::transfer::{CONNECT_TIMEOUT, Download, READ_TIMEOUT, USER_AGENT, append, check_size};
use crate::{artifact, login};

/// An artifact that holds no module that could be used. It will hold none until its version changes.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Unusable {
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
    let registry = Registry::connect(reference, "pull").await?;
    let pulled = registry.pull(known, max_bytes).await;
    pulled.map_err(|error| registry.explain(error))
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

    async fn pull(
        &self,
        known: Option<&str>,
        max_bytes: usize,
    ) -> anyhow::Result<Option<Download>> {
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
        let version = match reference.digest() {
            Some(digest) => digest.to_owned(),
            // This is a HEAD request, which registries do not count as a pull.
            None => client.fetch_manifest_digest(reference, auth).await?,
        };
        if known == Some(&version) {
            return Ok(None);
        }
        let exact = reference.clone_with_digest(version.clone());
        let (manifest, _) = client.pull_image_manifest(&exact, auth).await?;
        let layer = match wasm_layer(&manifest, max_bytes) {
            Ok(layer) => layer,
            Err(cause) => return Err(Unusable { version, cause }.into()),
        };
        // The stream ends in an error if the bytes do not have the layer's digest.
        let mut chunks = client.pull_blob_stream(reference, layer).await?;
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            append(&mut bytes, &chunk, max_bytes)?;
        }
        Ok(Some(Download {
            bytes,
            version: Some(version),
        }))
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
        match &self.no_login {
            Some(cause) if is_refusal => anyhow!("{error:#}; no credential was sent: {cause:#}"),
            _ => error,
        }
    }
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
