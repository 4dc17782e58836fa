//! Kubernetes' CEL library for semantic versions.

use cel::common::types::{CelBool, CelInt, CelString, Kind, Type};
use cel::common::value::{StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError, add_member_overload, add_overload};
use semver::Prerelease;

use super::opaque::comparable;

#[derive(Clone, Debug, PartialEq)]
pub struct Version(semver::Version);

comparable!(Version, "kubernetes.Semver", Version::precedence);

impl Version {
    pub fn parse(text: &str) -> Result<Self, ExecutionError> {
        text.parse()
            .map(Self)
            .map_err(|error: semver::Error| ExecutionError::function_error("semver", error))
    }

    /// What follows a `+` has no bearing on order or equality.
    fn precedence(&self) -> (u64, u64, u64, &Prerelease) {
        (self.0.major, self.0.minor, self.0.patch, &self.0.pre)
    }
}

pub fn add(env: &mut Env) -> Result<(), DeclarationError> {
    add_comparisons(env)?;
    add_overload!(env, fn strict: (CelString) -> Result<Version>, name = "semver")?;
    add_overload!(env, fn lenient: (CelString, CelBool) -> Result<Version>, name = "semver")?;
    add_overload!(env, fn is_strict: (CelString) -> CelBool, name = "isSemver")?;
    add_overload!(env, fn is_lenient: (CelString, CelBool) -> CelBool, name = "isSemver")?;
    add_member_overload!(env, fn major: (Version) -> CelInt)?;
    add_member_overload!(env, fn minor: (Version) -> CelInt)?;
    add_member_overload!(env, fn patch: (Version) -> CelInt)
}

fn strict(text: &CelString) -> Result<Version, ExecutionError> {
    Version::parse(text.inner())
}

/// With `normalize` it also takes a leading `v`, leading zeros and missing numbers, as in `v1.02`.
fn lenient(text: &CelString, normalize: &CelBool) -> Result<Version, ExecutionError> {
    if !normalize.inner() {
        return strict(text);
    }
    let text = text.inner();
    let mut parts = Vec::new();
    for part in text.strip_prefix('v').unwrap_or(text).splitn(3, '.') {
        let rest = part.trim_start_matches('0');
        let is_zero = rest.len() < part.len() && !rest.starts_with(|c: char| c.is_ascii_digit());
        parts.push(if is_zero {
            format!("0{rest}")
        } else {
            rest.into()
        });
    }
    parts.resize(3, "0".into());
    Version::parse(&parts.join("."))
}

fn is_strict(text: &CelString) -> CelBool {
    strict(text).is_ok().into()
}

fn is_lenient(text: &CelString, normalize: &CelBool) -> CelBool {
    lenient(text, normalize).is_ok().into()
}

fn major(version: &Version) -> CelInt {
    (version.0.major as i64).into()
}

fn minor(version: &Version) -> CelInt {
    (version.0.minor as i64).into()
}

fn patch(version: &Version) -> CelInt {
    (version.0.patch as i64).into()
}
