//! Modules as OCI artifacts: one layer, which is the wasm file.

use anyhow::Context;
use docker_credential::DockerCredential;
use futures::TryStreamExt;
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use reqwest::Url;
use serde_json::json;

use crate::address::is_loopback;
use crate::transfer::{CONNECT_TIMEOUT, Download, READ_TIMEOUT, USER_AGENT, append, check_size};

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";

pub async fn download(
    reference: &Reference,
    known: Option<&str>,
    max_bytes: usize,
) -> anyhow::Result<Option<Download>> {
    let (client, auth) = connect(reference)?;
    let (manifest, _) = client.pull_image_manifest(reference, &auth).await?;
    let layer = match &*manifest.layers {
        [only] => Some(only),
        layers => layers
            .iter()
            .find(|layer| layer.media_type.ends_with("wasm")),
    };
    let layer = layer.context("it has no wasm layer; publish it with `berth plugin push`")?;
    if known == Some(&layer.digest) {
        return Ok(None);
    }
    check_size(layer.size.unsigned_abs(), max_bytes)?;
    // The stream ends in an error if the bytes do not have the layer's digest.
    let mut chunks = client.pull_blob_stream(reference, layer).await?;
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        append(&mut bytes, &chunk, max_bytes)?;
    }
    Ok(Some(Download {
        bytes,
        version: Some(layer.digest.clone()),
    }))
}

pub async fn push(reference: &Reference, name: &str, wasm: Vec<u8>) -> anyhow::Result<()> {
    let (client, auth) = connect(reference)?;
    let title = [("org.opencontainers.image.title".to_owned(), name.to_owned())];
    let layer = ImageLayer::new(wasm, LAYER_TYPE.into(), Some(title.into()));
    let config =
        json!({"architecture": "wasm", "os": "wasip2", "layerDigests": [layer.sha256_digest()]});
    let config = Config::new(config.to_string(), CONFIG_TYPE.into(), None);
    client
        .auth(reference, &auth, RegistryOperation::Push)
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

/// Takes credentials from where `docker login` leaves them.
fn connect(reference: &Reference) -> anyhow::Result<(Client, RegistryAuth)> {
    let registry = reference.registry();
    let is_local = Url::parse(&format!("http://{registry}")).is_ok_and(|url| is_loopback(&url));
    let config = ClientConfig {
        protocol: if is_local {
            ClientProtocol::Http
        } else {
            ClientProtocol::Https
        },
        connect_timeout: Some(CONNECT_TIMEOUT),
        read_timeout: Some(READ_TIMEOUT),
        use_monolithic_push: true,
        user_agent: USER_AGENT,
        ..ClientConfig::default()
    };
    let auth = match docker_credential::get_credential(registry) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            RegistryAuth::Basic(user, password)
        }
        Ok(DockerCredential::IdentityToken(token)) => RegistryAuth::Basic("<token>".into(), token),
        Err(_) => RegistryAuth::Anonymous,
    };
    Ok((Client::try_from(config)?, auth))
}
