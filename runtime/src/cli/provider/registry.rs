//! Components to and from an OCI registry, in the Wasm artifact layout: one layer, which is the
//! component, and a config that lists its imports and exports.
//!
//! The crate `oci-wasm` writes this layout too, but brings a second copy of the Wasm tools.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use alcove_core::resource::{Error, Result};
use alcove_core::secure_url::secure_url;
use alcove_core::units::Size;
use alcove_sandbox::{Inspection, Source, sha256};
use bytes::Bytes;
use oci_client::annotations::ORG_OPENCONTAINERS_IMAGE_TITLE;
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{
    ImageIndexEntry, OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest,
};
use oci_client::{Client, Reference};
use serde_json::json;
use url::Url;

use super::certificates::ensure_certificates;
use super::download::{NETWORK_TIMEOUT, receive};
use super::login::{Direction, Login};

const CONFIG_MEDIA_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_MEDIA_TYPE: &str = "application/wasm";

/// The platform of a component, in its config and in an image index.
const ARCHITECTURE: &str = "wasm";
const OS: &str = "wasip2";

/// The status with which a registry that takes only one-piece uploads answers a chunk.
const METHOD_NOT_ALLOWED: u16 = 405;

/// How a blob is sent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Upload {
    /// The chunks are of 4 MiB, which is the most that ghcr.io takes in one request.
    InChunks,
    /// Google Artifact Registry takes no other kind.
    InOnePiece,
}

/// One artifact's place in a registry.
pub(super) struct Artifact {
    reference: Reference,
    protocol: ClientProtocol,
    login: Login,
}

impl Artifact {
    /// `text` is `REGISTRY/NAME:TAG`, with or without `oci://` in front.
    pub fn at(text: &str, direction: Direction) -> Result<Self> {
        let text = text.strip_prefix("oci://").unwrap_or(text);
        let malformed = |cause: &dyn Display| {
            Error::invalid(format!("{text:?} is not REGISTRY/NAME:TAG: {cause}"))
        };
        let reference: Reference = text.parse().map_err(|error| malformed(&error))?;

        // Only a registry on loopback is spoken to in plain HTTP.
        let registry = reference.registry();
        let (url, protocol) = match secure_url("the registry", &format!("http://{registry}")) {
            Ok(url) => (url, ClientProtocol::HttpsExcept(vec![registry.to_owned()])),
            Err(_) => {
                let url = Url::parse(&format!("https://{registry}"));
                (
                    url.map_err(|error| malformed(&error))?,
                    ClientProtocol::Https,
                )
            }
        };
        ensure_certificates(&url)?;

        Ok(Self {
            login: Login::find(registry, direction),
            protocol,
            reference,
        })
    }

    fn client(&self, upload: Upload) -> Result<Client> {
        let config = ClientConfig {
            protocol: self.protocol.clone(),
            use_monolithic_push: upload == Upload::InOnePiece,
            platform_resolver: Some(Box::new(component_in_index)),
            read_timeout: Some(NETWORK_TIMEOUT),
            connect_timeout: Some(NETWORK_TIMEOUT),
            ..ClientConfig::default()
        };
        Client::try_from(config).map_err(Error::from_source)
    }

    /// Uploads a component, and returns a line with the command that installs it.
    pub async fn push(
        &self,
        wasm: Bytes,
        source: &Source,
        inspection: &Inspection,
    ) -> Result<String> {
        let config = config_of(inspection);
        let title = (
            ORG_OPENCONTAINERS_IMAGE_TITLE.to_owned(),
            self.title(source),
        );
        let annotations = Some(BTreeMap::from([title]));
        let layers = [ImageLayer::new(
            wasm,
            LAYER_MEDIA_TYPE.to_owned(),
            annotations,
        )];
        let mut manifest = OciImageManifest::build(&layers, &config, None);
        manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.to_owned());

        let reference = &self.reference;
        let push_with = async |client: Client| {
            let manifest = Some(manifest.clone());
            let auth = &self.login.auth;
            let pushing = client.push(reference, &layers, config.clone(), auth, manifest);
            pushing.await
        };
        let mut pushed = push_with(self.client(Upload::InChunks)?).await;
        if let Err(OciDistributionError::ServerError { code, .. }) = pushed
            && code == METHOD_NOT_ALLOWED
        {
            pushed = push_with(self.client(Upload::InOnePiece)?).await;
        }
        pushed.map_err(|error| self.library_failure(&error))?;

        let digest = &inspection.sha256;
        Ok(format!(
            "pushed; install it with: alcove provider add oci://{reference} --sha256 {digest}"
        ))
    }

    /// Returns the name of the file that a tool such as `oras pull` writes the component to.
    fn title(&self, source: &Source) -> String {
        if let Some(name) = source.file().and_then(Path::file_name) {
            return name.to_string_lossy().into_owned();
        }
        let repository = self.reference.repository();
        let name = repository.rsplit('/').next().unwrap_or(repository);
        format!("{name}.wasm")
    }

    /// Downloads the component, which may be at most `limit` long.
    pub async fn pull(&self, limit: Size) -> Result<Vec<u8>> {
        let client = self.client(Upload::InChunks)?;
        let manifest = client.pull_image_manifest(&self.reference, &self.login.auth);
        let (manifest, _digest) = manifest.await.map_err(|error| match error {
            // The library gives this for an index alone. A missing tag is the registry's own error.
            OciDistributionError::ImageManifestNotFoundError(_) => {
                self.holds_none(format!("its index has no manifest for {ARCHITECTURE}/{OS}"))
            }
            error => self.library_failure(&error),
        })?;
        let layer = component_layer(&manifest).ok_or_else(|| {
            self.holds_none(format!(
                "it must have one layer of the type {LAYER_MEDIA_TYPE}"
            ))
        })?;

        // With the digest alone, the library does not try other URLs that the manifest may name.
        let blob = client.pull_blob_stream(&self.reference, layer.digest.as_str());
        let blob = blob.await.map_err(|error| self.library_failure(&error))?;
        let wasm = receive(blob.stream, layer.size.try_into().ok(), limit).await?;
        if layer.digest != format!("sha256:{}", sha256(&wasm)) {
            return Err(self.failure("what it sent does not have its manifest's digest"));
        }
        Ok(wasm)
    }

    fn holds_none(&self, reason: String) -> Error {
        Error::invalid(format!("{} is no component: {reason}", self.reference))
    }

    fn library_failure(&self, error: &OciDistributionError) -> Error {
        let cause = Error::caused_by(error);
        if wants_login(error) {
            return self.failure(format!("{cause}; {}", self.login.advice));
        }
        self.failure(cause)
    }

    fn failure(&self, cause: impl Display) -> Error {
        let registry = self.reference.registry();
        Error::failed(format!("the registry {registry} failed: {cause}"))
    }
}

fn config_of(inspection: &Inspection) -> Config {
    let config = json!({
        "created": jiff::Timestamp::now().to_string(),
        "author": null,
        "architecture": ARCHITECTURE,
        "os": OS,
        "layerDigests": [format!("sha256:{}", inspection.sha256)],
        "component": {
            "exports": inspection.export_names,
            "imports": inspection.import_names,
            "target": null,
        },
    });
    Config::new(config.to_string(), CONFIG_MEDIA_TYPE.to_owned(), None)
}

/// Returns the digest of the component's manifest, among those of an image index.
fn component_in_index(entries: &[ImageIndexEntry]) -> Option<String> {
    let is_component = |entry: &&ImageIndexEntry| {
        entry.platform.as_ref().is_some_and(|platform| {
            platform.architecture.to_string() == ARCHITECTURE && platform.os.to_string() == OS
        })
    };
    Some(entries.iter().find(is_component)?.digest.clone())
}

/// Returns the only layer, or else the only one that is Wasm. A general tool such as `oras` gives a
/// layer a type of its own unless it is told one, and the bytes are inspected in any case.
fn component_layer(manifest: &OciImageManifest) -> Option<&OciDescriptor> {
    let mut layers: Vec<_> = manifest.layers.iter().collect();
    if layers.len() > 1 {
        layers.retain(|layer| layer.media_type == LAYER_MEDIA_TYPE);
    }
    match layers[..] {
        [only] => Some(only),
        _ => None,
    }
}

/// Whether another login might end `error`.
fn wants_login(error: &OciDistributionError) -> bool {
    if let OciDistributionError::ServerError { code, .. } = error {
        return matches!(code, 401 | 403);
    }
    let text = error.to_string().to_lowercase();
    let signs = ["not authorized", "unauthorized", "authentication", "denied"];
    signs.iter().any(|words| text.contains(words))
}
