//! Components to and from an OCI registry, in the Wasm artifact layout: one layer, which is the
//! component, and a config that lists its imports and exports.
//!
//! The crate `oci-wasm` writes this layout too, but brings a second copy of the Wasm tools.

use std::fmt::Display;

use alcove_core::resource::{Error, Result};
use alcove_core::secure_url::secure_url;
use alcove_core::units::Size;
use alcove_sandbox::{Inspection, sha256};
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::json;

use super::download::{NETWORK_TIMEOUT, receive};

const CONFIG_MEDIA_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_MEDIA_TYPE: &str = "application/wasm";

/// One artifact's place in a registry.
pub(super) struct Artifact {
    client: Client,
    reference: Reference,
    auth: RegistryAuth,
}

impl Artifact {
    /// `text` is `REGISTRY/NAME:TAG`, with or without `oci://` in front.
    pub fn at(text: &str) -> Result<Self> {
        let text = text.strip_prefix("oci://").unwrap_or(text);
        let reference: Reference = text.parse().map_err(|error| {
            Error::invalid(format!("{text:?} is not REGISTRY/NAME:TAG: {error}"))
        })?;

        // Only a registry on loopback is spoken to in plain HTTP.
        let registry = reference.registry();
        let protocol = match secure_url("the registry", &format!("http://{registry}")) {
            Ok(_) => ClientProtocol::HttpsExcept(vec![registry.to_owned()]),
            Err(_) => ClientProtocol::Https,
        };
        let client = Client::new(ClientConfig {
            protocol,
            read_timeout: Some(NETWORK_TIMEOUT),
            connect_timeout: Some(NETWORK_TIMEOUT),
            ..ClientConfig::default()
        });

        let user = std::env::var("ALCOVE_REGISTRY_USER");
        let password = std::env::var("ALCOVE_REGISTRY_PASSWORD");
        let auth = match (user, password) {
            (Ok(user), Ok(password)) => RegistryAuth::Basic(user, password),
            _ => RegistryAuth::Anonymous,
        };
        Ok(Self {
            client,
            reference,
            auth,
        })
    }

    /// Uploads a component, and returns a line with the command that installs it.
    pub async fn push(&self, wasm: Vec<u8>, inspection: &Inspection) -> Result<String> {
        let digest = &inspection.sha256;
        let config = json!({
            "created": jiff::Timestamp::now().to_string(),
            "author": null,
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [format!("sha256:{digest}")],
            "component": {
                "exports": inspection.export_names,
                "imports": inspection.import_names,
                "target": null,
            },
        });
        let config = Config::new(config.to_string(), CONFIG_MEDIA_TYPE.to_owned(), None);
        let layers = [ImageLayer::new(wasm, LAYER_MEDIA_TYPE.to_owned(), None)];
        let mut manifest = OciImageManifest::build(&layers, &config, None);
        manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.to_owned());

        let reference = &self.reference;
        let pushed = self
            .client
            .push(reference, &layers, config, &self.auth, Some(manifest));
        pushed.await.map_err(|error| self.library_failure(&error))?;
        Ok(format!(
            "pushed; install it with: alcove provider add oci://{reference} --sha256 {digest}"
        ))
    }

    /// Downloads the component, which may be at most `limit` long.
    pub async fn pull(&self, limit: Size) -> Result<Vec<u8>> {
        let manifest = self.client.pull_image_manifest(&self.reference, &self.auth);
        let (manifest, _digest) = manifest
            .await
            .map_err(|error| self.library_failure(&error))?;
        let layer = component_layer(&manifest).map_err(|why| self.failure(why))?;

        let blob = self.client.pull_blob_stream(&self.reference, layer).await;
        let blob = blob.map_err(|error| self.failure(error))?;
        let wasm = receive(blob.stream, layer.size.try_into().ok(), limit).await?;
        if layer.digest != format!("sha256:{}", sha256(&wasm)) {
            return Err(self.failure("what it sent does not have its manifest's digest"));
        }
        Ok(wasm)
    }

    fn library_failure(&self, error: &dyn std::error::Error) -> Error {
        self.failure(Error::caused_by(error))
    }

    fn failure(&self, cause: impl Display) -> Error {
        let cause = cause.to_string();
        let lower_case = cause.to_lowercase();
        let wants_login = ["not authorized", "unauthorized", "authentication"]
            .iter()
            .any(|words| lower_case.contains(words));
        let advice = if wants_login {
            "; set ALCOVE_REGISTRY_USER and ALCOVE_REGISTRY_PASSWORD"
        } else {
            ""
        };
        let registry = self.reference.registry();
        Error::failed(format!("the registry {registry} failed: {cause}{advice}"))
    }
}

/// The error says how the manifest departs from the layout.
fn component_layer(manifest: &OciImageManifest) -> Result<&OciDescriptor, String> {
    let [layer] = manifest.layers.as_slice() else {
        return Err("Wasm components must have exactly one layer".to_owned());
    };
    if manifest.media_type.as_deref() != Some(OCI_IMAGE_MEDIA_TYPE) {
        return Err(format!(
            "Wasm components must have a manifest of type {OCI_IMAGE_MEDIA_TYPE}"
        ));
    }
    if manifest.config.media_type != CONFIG_MEDIA_TYPE {
        return Err(format!(
            "Wasm components must have a config of type {CONFIG_MEDIA_TYPE}"
        ));
    }
    Ok(layer)
}
