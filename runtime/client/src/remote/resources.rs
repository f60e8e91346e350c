//! The requests that read and change a host's resources.

use ahp_types::ROOT_RESOURCE_URI;
use ahp_types::commands::{
    ContentEncoding, ResourceCopyParams, ResourceDeleteParams, ResourceListParams,
    ResourceMkdirParams, ResourceMoveParams, ResourceReadParams, ResourceResolveParams,
};
use alcove_core::resource::{Content, Entry, Error, Kind, Result, TransferKind, Uri};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::details::WireAttributes;
use super::{DeleteMode, IfExists, Remote, Symlinks, WriteOptions, malformed_answer};

#[derive(Serialize)]
struct WriteParams<'a> {
    channel: &'a str,
    uri: &'a str,
    #[serde(flatten)]
    options: &'a WriteOptions,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<WriteMeta>,
    encoding: ContentEncoding,
    data: String,
}

#[derive(Serialize)]
struct WriteMeta {
    #[serde(rename = "alcove.attributes")]
    attributes: WireAttributes,
}

impl Remote {
    /// Reads a whole resource.
    pub async fn read(&self, uri: &str) -> Result<Content> {
        let params = ResourceReadParams {
            channel: ROOT_RESOURCE_URI.into(),
            meta: None,
            uri: uri.to_owned(),
            // If they may choose, some hosts answer with text whatever the bytes are.
            encoding: Some(ContentEncoding::Base64),
        };
        let response = self.request("resourceRead", params).await?;
        parse_content(&response)
    }

    /// Writes, splices or creates a resource.
    pub async fn write(&self, uri: &str, data: &[u8], options: &WriteOptions) -> Result<()> {
        let attributes = options.attributes;
        self.check_attributes(uri, attributes)?;
        let params = WriteParams {
            channel: ROOT_RESOURCE_URI,
            uri,
            options,
            meta: (!attributes.is_empty()).then(|| WriteMeta {
                attributes: attributes.into(),
            }),
            encoding: ContentEncoding::Base64,
            data: STANDARD.encode(data),
        };
        self.request("resourceWrite", params).await?;
        Ok(())
    }

    /// Lists a directory. An entry whose name could lead outside the directory is left out.
    pub async fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        let params = ResourceListParams {
            channel: ROOT_RESOURCE_URI.into(),
            meta: None,
            uri: uri.to_owned(),
        };
        let result = self.request_unparsed("resourceList", params).await?;
        let listed = match result.parse() {
            Ok(Listing { entries }) => entries,
            // One malformed entry of another host's must not cost the rest.
            Err(_) => {
                let result = result.into_value().map_err(malformed_answer)?;
                let entries = result["entries"].as_array().into_iter().flatten();
                entries.flat_map(ListedEntry::deserialize).collect()
            }
        };
        Ok(listed
            .into_iter()
            .filter_map(ListedEntry::checked)
            .collect())
    }

    /// Returns a resource's metadata as the host gives it. Links are treated as the host's default
    /// says.
    pub async fn resolve(&self, uri: &str) -> Result<Value> {
        self.request_object("resourceResolve", resolve_params(uri))
            .await
    }

    /// Returns the metadata as [`Self::resolve`] does, but tells the host how to treat a link.
    pub async fn resolve_with(&self, uri: &str, symlinks: Symlinks) -> Result<Value> {
        let params = ResourceResolveParams {
            follow_symlinks: Some(symlinks == Symlinks::Follow),
            ..resolve_params(uri)
        };
        self.request_object("resourceResolve", params).await
    }

    /// Makes a directory and the parents that it needs.
    pub async fn mkdir(&self, uri: &str) -> Result<()> {
        let params = ResourceMkdirParams {
            channel: ROOT_RESOURCE_URI.into(),
            meta: None,
            uri: uri.to_owned(),
        };
        self.request("resourceMkdir", params).await?;
        Ok(())
    }

    /// Removes a resource.
    pub async fn delete(&self, uri: &str, mode: DeleteMode) -> Result<()> {
        let params = ResourceDeleteParams {
            channel: ROOT_RESOURCE_URI.into(),
            meta: None,
            uri: uri.to_owned(),
            recursive: Some(mode == DeleteMode::Recursive),
        };
        self.request("resourceDelete", params).await?;
        Ok(())
    }

    /// Moves or copies a resource within its scheme.
    pub async fn transfer(
        &self,
        kind: TransferKind,
        source: &str,
        destination: &str,
        if_exists: IfExists,
    ) -> Result<()> {
        let fail_if_exists = Some(if_exists == IfExists::Fail);
        match kind {
            TransferKind::Move => {
                let params = ResourceMoveParams {
                    channel: ROOT_RESOURCE_URI.into(),
                    meta: None,
                    source: source.to_owned(),
                    destination: destination.to_owned(),
                    fail_if_exists,
                };
                self.request("resourceMove", params).await?;
            }
            TransferKind::Copy => {
                let params = ResourceCopyParams {
                    channel: ROOT_RESOURCE_URI.into(),
                    meta: None,
                    source: source.to_owned(),
                    destination: destination.to_owned(),
                    fail_if_exists,
                };
                self.request("resourceCopy", params).await?;
            }
        }
        Ok(())
    }
}

fn resolve_params(uri: &str) -> ResourceResolveParams {
    ResourceResolveParams {
        channel: ROOT_RESOURCE_URI.into(),
        meta: None,
        uri: uri.to_owned(),
        follow_symlinks: None,
    }
}

/// Parses the response to a read. Data that is not marked as base64 is taken to be text.
fn parse_content(response: &Value) -> Result<Content> {
    let Some(text) = response["data"].as_str() else {
        return Err(Error::failed("the host's answer has no data"));
    };
    let data = if response["encoding"] == "base64" {
        STANDARD
            .decode(text)
            .map_err(|error| Error::failed(&error).with_source(error))?
    } else {
        text.into()
    };

    let content_type = response["contentType"].as_str().map(str::to_owned);
    Ok(Content::new(data, content_type))
}

#[derive(Deserialize)]
struct Listing {
    entries: Vec<ListedEntry>,
}

#[derive(Deserialize)]
struct ListedEntry {
    name: String,
    r#type: Option<ListedKind>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ListedKind {
    Directory,
    #[serde(other)]
    Other,
}

impl ListedEntry {
    /// Returns `None` if its name is not safe to use.
    fn checked(self) -> Option<Entry> {
        let kind = match self.r#type {
            Some(ListedKind::Directory) => Kind::Directory,
            _ => Kind::File,
        };
        Uri::is_name(self.name.as_bytes()).then(|| Entry::new(self.name, kind))
    }
}
