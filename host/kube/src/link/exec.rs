//! Runs a kubeconfig's exec plugin.
//!
//! kube can do that too, but not as a scheduler needs: it runs the plugin for every request in a
//! token's last minute, never after a refusal, and puts the plugin's output into its errors.

use std::io::{IsTerminal, stdin};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

/// The `status` of an ExecCredential.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issued {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

pub fn run(plugin: &ExecConfig) -> anyhow::Result<Issued> {
    #[derive(Deserialize)]
    struct ExecCredential {
        status: Issued,
    }

    let program = plugin
        .command
        .as_ref()
        .context("the exec plugin has no command")?;
    let is_interactive =
        plugin.interactive_mode != Some(ExecInteractiveMode::Never) && stdin().is_terminal();
    let mut request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if plugin.provide_cluster_info {
        request["spec"]["cluster"] = json!(plugin.cluster);
    }
    let variables = plugin.env.iter().flatten();
    let output = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables.filter_map(|it| it.get("name").zip(it.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run the exec plugin {program}"))?;
    ensure!(
        output.status.success(),
        "the exec plugin {program} ended with {}",
        output.status
    );

    // The parser's error could quote the secret.
    let parsed = serde_saphyr::from_slice(&output.stdout).ok();
    let issued = parsed.map(|ExecCredential { status }| status);
    let is_whole = |it: &Issued| {
        it.token.is_some() || (it.client_certificate_data.is_some() && it.client_key_data.is_some())
    };
    issued.filter(is_whole).with_context(|| {
        format!("the exec plugin {program} printed no token, nor a certificate and its key")
    })
}
