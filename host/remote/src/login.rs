//! Finds the credential that `docker login` left for a registry, and uses it as Docker does.

use std::path::PathBuf;
use std::{env, fs, io};

use anyhow::{Context, anyhow, bail, ensure};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::Reference;
use oci_client::secrets::RegistryAuth;
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use serde::Deserialize;
use serde_json::Value;

use crate::address::is_loopback;
use crate::web;

/// The stored credential. An error says why there is none, which matters only if one is needed.
pub fn stored(reference: &Reference) -> anyhow::Result<DockerCredential> {
    let folder = match env::var_os("DOCKER_CONFIG").filter(|it| !it.is_empty()) {
        Some(folder) => PathBuf::from(folder),
        None => env::home_dir().unwrap_or_default().join(".docker"),
    };
    let path = folder.join("config.json");
    let config = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => "{}".into(),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    look_up(&config, reference).with_context(|| path.display().to_string())
}

fn look_up(config: &[u8], reference: &Reference) -> anyhow::Result<DockerCredential> {
    let parsed: Value = serde_json::from_slice(config)?;
    let registry = reference.registry();
    let key = match parsed["credHelpers"].get(registry) {
        Some(_) => registry.into(),
        None => login_key(reference),
    };
    let helper = parsed["credHelpers"]
        .get(&key)
        .unwrap_or(&parsed["credsStore"]);
    let helper = format!("docker-credential-{}", helper.as_str().unwrap_or_default());
    docker_credential::get_credential_from_reader(config, &key).map_err(|error| match error {
        CredentialRetrievalError::NoCredentialConfigured => {
            anyhow!("it has no login for {registry}")
        }
        CredentialRetrievalError::HelperCommunicationError => {
            anyhow!("its helper {helper} cannot be run; is it on PATH?")
        }
        CredentialRetrievalError::HelperFailure { stdout, stderr, .. } => {
            anyhow!("its helper {helper} says: {}", (stdout + &stderr).trim())
        }
        other => other.into(),
    })
}

/// Docker keeps a login under the registry's name, but Docker Hub's under its old index address.
fn login_key(reference: &Reference) -> String {
    match reference.resolve_registry() {
        host if host == reference.registry() => host.into(),
        index => format!("https://{index}/v1/"),
    }
}

/// What to show the registry at `base`, for `actions` such as `pull,push`.
pub async fn authorization(
    credential: &DockerCredential,
    base: &Url,
    reference: &Reference,
    actions: &str,
) -> anyhow::Result<RegistryAuth> {
    match credential {
        DockerCredential::UsernamePassword(user, password) => {
            Ok(RegistryAuth::Basic(user.clone(), password.clone()))
        }
        DockerCredential::IdentityToken(token) => {
            let scope = format!("repository:{}:{actions}", reference.repository());
            let exchanged = exchange(token, base, &scope).await;
            exchanged.context("cannot exchange the identity token of `docker login`")
        }
    }
}

/// An identity token is an OAuth 2 refresh token. The registry's token service gives an access token for it.
async fn exchange(identity_token: &str, base: &Url, scope: &str) -> anyhow::Result<RegistryAuth> {
    #[derive(Deserialize)]
    struct Grant {
        access_token: String,
    }

    let Some((realm, service)) = token_service(base).await? else {
        return Ok(RegistryAuth::Anonymous);
    };
    let is_safe = realm.scheme() == "https" || (is_loopback(base) && is_loopback(&realm));
    ensure!(is_safe, "the token service {realm} is not encrypted");
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("grant_type", "refresh_token")
        .append_pair("refresh_token", identity_token)
        .append_pair("service", &service)
        .append_pair("scope", scope)
        .append_pair("client_id", "berth")
        .finish();
    let request = web::client(&realm)?
        .post(realm.clone())
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let response = request.body(form).send().await?;
    let status = response.status();
    ensure!(
        status.is_success(),
        "the token service {realm} answered {status}"
    );
    let Grant { access_token } = serde_json::from_slice(&web::read(response, 1 << 20).await?)?;
    if !access_token.bytes().all(|byte| byte.is_ascii_graphic()) {
        bail!("the token service {realm} gave something that is no token");
    }
    Ok(RegistryAuth::Bearer(access_token))
}

/// The address of the registry's token service, and the registry's name there. None if it has none.
async fn token_service(base: &Url) -> anyhow::Result<Option<(Url, String)>> {
    let response = web::client(base)?.get(base.join("/v2/")?).send().await?;
    for header in response.headers().get_all(WWW_AUTHENTICATE) {
        let challenges = http_auth::parse_challenges(header.to_str()?);
        for challenge in
            challenges.map_err(|error| anyhow!("the registry's challenge is malformed: {error}"))?
        {
            let parameter = |name: &str| {
                let (_, value) = challenge
                    .params
                    .iter()
                    .find(|(key, _)| key.eq_ignore_ascii_case(name))?;
                Some(value.to_unescaped())
            };
            if challenge.scheme.eq_ignore_ascii_case("bearer")
                && let Some(realm) = parameter("realm")
            {
                return Ok(Some((
                    realm.parse()?,
                    parameter("service").unwrap_or_default(),
                )));
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn docker_hubs_helper_is_asked_under_the_old_index_address() {
        // A name without a host is Docker Hub's.
        let on_hub: Reference = "team/policy".parse().unwrap();
        let key = format!("https://{}/v1/", on_hub.resolve_registry());
        let config = json!({"credHelpers": {key: "of-the-hub"}}).to_string();
        assert_eq!(
            look_up(config.as_bytes(), &on_hub).unwrap_err().to_string(),
            "its helper docker-credential-of-the-hub cannot be run; is it on PATH?"
        );
        assert_eq!(login_key(&"example.com/a".parse().unwrap()), "example.com");
    }
}
