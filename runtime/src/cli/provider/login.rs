//! Chooses the login for a registry, so that no registry is sent the password of another.

use std::env;

use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential};
use oci_client::secrets::RegistryAuth;

/// The variable that names the registry which the next two are for.
const REGISTRY: &str = "ALCOVE_REGISTRY";
const USER: &str = "ALCOVE_REGISTRY_USER";
const PASSWORD: &str = "ALCOVE_REGISTRY_PASSWORD";

/// The name that a reference has for Docker Hub.
const DOCKER_HUB: &str = "docker.io";

/// The name under which Docker keeps its login for Docker Hub.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

/// What is done with a registry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    /// People push to a registry of their own.
    Push,
    /// The reference may come from a stranger's instructions.
    Pull,
}

/// What is sent to one registry.
pub(super) struct Login {
    pub auth: RegistryAuth,
    /// What the user can do if the registry refuses it.
    pub advice: String,
}

impl Login {
    /// Returns the login in the environment if it is for `registry`, or else Docker's, or none.
    pub fn find(registry: &str, direction: Direction) -> Self {
        let (Ok(user), Ok(password)) = (env::var(USER), env::var(PASSWORD)) else {
            let other_way = format!("set {USER}, {PASSWORD} and {REGISTRY}={registry}");
            return Self::of_docker(registry, &other_way);
        };

        let named = env::var(REGISTRY).unwrap_or_default();
        if !may_send(&named, registry, direction) {
            let other_way =
                format!("set {REGISTRY}={registry} if {USER} and {PASSWORD} are meant for it");
            return Self::of_docker(registry, &other_way);
        }
        Self {
            auth: RegistryAuth::Basic(user, password),
            advice: format!("check {USER} and {PASSWORD}"),
        }
    }

    /// A login that cannot be had is no error yet, since a public registry needs none.
    fn of_docker(registry: &str, other_way: &str) -> Self {
        let key = if registry == DOCKER_HUB {
            DOCKER_HUB_KEY
        } else {
            registry
        };

        let mut auth = RegistryAuth::Anonymous;
        let situation = match get_credential(key) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                auth = RegistryAuth::Basic(user, password);
                "Docker's login for it was sent"
            }
            Ok(DockerCredential::IdentityToken(_)) => {
                "Docker's login for it is an identity token, and Alcove needs a password"
            }
            Err(error) => why_none(&error),
        };
        Self {
            auth,
            advice: format!("{situation}: run `docker login {registry}`, or {other_way}"),
        }
    }
}

/// Whether the login in the environment may go to `registry`. `named` is the registry that the
/// environment says it is for, which may be empty.
fn may_send(named: &str, registry: &str, direction: Direction) -> bool {
    if named.is_empty() {
        return direction == Direction::Push;
    }
    let host = named.split_once("://").map_or(named, |(_, rest)| rest);
    host.trim_end_matches('/').eq_ignore_ascii_case(registry)
}

/// A helper's output is not quoted, since it may hold the secret.
fn why_none(error: &CredentialRetrievalError) -> &'static str {
    use CredentialRetrievalError::*;
    match error {
        NoCredentialConfigured | ConfigNotFound => "Docker has no login for it",
        ConfigReadError => "Docker's config.json is missing or cannot be read",
        HelperCommunicationError => "Docker's credential helper cannot be run",
        HelperFailure { .. } | MalformedHelperResponse => {
            "Docker's credential helper gave no login for it"
        }
        CredentialDecodingError | CredentialMismatchError => "Docker's login for it is damaged",
    }
}

#[cfg(test)]
mod tests {
    use super::Direction::{Pull, Push};
    use super::*;

    #[test]
    fn a_login_goes_to_the_registry_that_is_named_or_else_only_with_a_push() {
        for (named, direction, expected) in [
            ("", Push, true),
            ("", Pull, false),
            ("r.example:5000", Pull, true),
            ("https://R.example:5000/", Pull, true),
            ("r.example", Pull, false),
            ("r.example:500", Pull, false),
            ("other.example:5000", Push, false),
        ] {
            assert_eq!(
                may_send(named, "r.example:5000", direction),
                expected,
                "{named}"
            );
        }
    }
}
