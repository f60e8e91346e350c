//! What the caller may reach on a host: its schemes, their team folders, and the room in those.

use ahp_types::ROOT_RESOURCE_URI;
use alcove_core::access::HOME_SCHEME;
use alcove_core::resource::{Error, Place, Result, Space, Uri};
use serde_json::{Map, Value, json};

use super::Remote;
use super::details::scheme_of;
use crate::uri::as_directory;

impl Remote {
    /// Returns the description of each scheme that the host offers the caller, by its name.
    pub fn schemes(&self) -> Map<String, Value> {
        let mut schemes = Map::new();
        if !self.tells_reach() || self.advertised["alcove.schemes"]["file"].is_object() {
            // No provider serves `file:`, so only the grants describe it.
            let grants = self.advertised["ahpd.grants"]["file"].as_object();
            let mut file = grants.cloned().unwrap_or_default();
            file.insert("root".to_owned(), "file:///".into());
            schemes.insert("file".to_owned(), file.into());
        }
        if let Some(providers) = self.advertised["ahpd.resourceProviders"].as_object() {
            schemes.extend(providers.clone());
        }
        schemes
    }

    /// Whether the host says what the caller may use, and has the methods for roots and for space.
    pub fn tells_reach(&self) -> bool {
        self.advertised["alcove.schemes"].is_object()
    }

    /// Whether the host says that parts of the scheme of `uri` may be out of the caller's reach.
    pub fn has_path_rules(&self, uri: &str) -> bool {
        self.advertised["alcove.schemes"][scheme_of(uri)]["pathRules"] == true
    }

    /// Returns the roots of the schemes and the team folders that the caller may list, or none if
    /// the host does not [tell](Self::tells_reach).
    pub async fn roots(&self) -> Result<Vec<Root>> {
        if !self.tells_reach() {
            return Ok(Vec::new());
        }
        let params = json!({ "channel": ROOT_RESOURCE_URI });
        let response = self.request_object("alcove/listRoots", params).await?;

        let roots = response["roots"].as_array().into_iter().flatten();
        let uris = roots.filter_map(|root| Uri::parse(root["uri"].as_str()?).ok());
        Ok(uris.map(Root).collect())
    }

    /// Returns the tops of what the caller reaches. Of a host that does not tell, they are the roots
    /// of its schemes.
    pub async fn places(&self) -> Result<Vec<Place>> {
        if self.advertised["alcove.places"].is_null() {
            let schemes = self.schemes();
            let roots = schemes.values().filter_map(|it| it["root"].as_str());
            let uris = roots.filter_map(|root| Uri::parse(root).ok());
            return Ok(uris.map(|uri| Place::new(&uri, false)).collect());
        }
        let mut response = self.root_request("alcove/listPlaces", json!({})).await?;
        serde_json::from_value(response["places"].take()).map_err(Error::from_source)
    }

    /// Returns the URIs of those [roots](Self::roots) that are team folders.
    pub async fn team_folders(&self) -> Result<Vec<String>> {
        let roots = self.roots().await?;
        let of_teams = roots.iter().filter(|root| !root.0.is_root());
        Ok(of_teams.map(Root::uri).collect())
    }

    /// Returns the room in the disk or the quota that `uri` counts against, if the host tells it.
    pub async fn space(&self, uri: &str) -> Result<Option<Space>> {
        if !self.tells_reach() {
            return Ok(None);
        }
        let params = json!({ "channel": ROOT_RESOURCE_URI, "uri": uri });
        let response = self.request_object("alcove/getSpace", params).await?;

        let sizes = response["used"]
            .as_u64()
            .zip(response["available"].as_u64());
        Ok(sizes.map(|(used, available)| Space { used, available }))
    }
}

/// The root of a scheme, or a team's folder.
pub(crate) struct Root(Uri);

impl Root {
    /// Returns its URI as people write it, to which a path can be added.
    pub fn uri(&self) -> String {
        let text = as_directory(&self.0.to_string()).replace("%40", "@");
        if self.0.is_root() { text } else { text + "/" }
    }

    /// Whether it is the caller's Home or a team's folder.
    pub fn is_home(&self) -> bool {
        self.0.scheme() == HOME_SCHEME
    }
}
