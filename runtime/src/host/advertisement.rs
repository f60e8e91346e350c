//! What a client is told of the schemes before it has asked for anything.

use alcove_core::fs::filesystem_view;
use alcove_core::resource::{Description, Group, Operations};
use alcove_storage::access::Who;
use alcove_storage::usage::principal;
use serde_json::{Map, Value, json};

use super::Host;

impl Host {
    /// Returns the `_meta` of the handshake and of the root state.
    ///
    /// The subjects of grants and the providers come from one loop, so the two cannot drift.
    pub(crate) fn advertisement(&self, who: &Who) -> Value {
        let router = &self.inner.router;
        let mut subjects = Map::new();
        let mut providers = Map::new();
        let mut keeping_attributes = Vec::new();

        // A grant may name `file` even on a host that does not serve it.
        subjects.insert("file".to_owned(), grant_subject(Operations::all()));
        for scheme in router.schemes() {
            let name = scheme.name();
            let description = scheme.store.description();

            let mut subject = grant_subject(description.operations);
            add_labels(&mut subject, &description);
            subjects.insert(name.to_owned(), subject);
            if description.keeps_attributes {
                keeping_attributes.push(name);
            }
            if name != "file" {
                providers.insert(name.to_owned(), provider(name, &description));
            }
        }

        let mut meta = json!({
            "ahpd.grants": subjects,
            "alcove.tokens": {
                "methods": ["alcove/createToken", "alcove/listTokens", "alcove/revokeToken"],
            },
            "alcove.maxResource": self.limits().resource.0,
            "alcove.transfers": { "attributes": keeping_attributes },
        });
        if !providers.is_empty() {
            meta["ahpd.resourceProviders"] = providers.into();
        }
        if router.scheme("file").is_some()
            && let Some(view) = filesystem_view()
        {
            meta["alcove.filesystem"] = view.into();
        }
        match who.principal() {
            Who::Operator if self.has_users() => meta["ahpd.principal"] = principal(None).into(),
            Who::Person { id, .. } => meta["ahpd.principal"] = principal(Some(id)).into(),
            _ => {}
        }
        meta
    }
}

fn grant_subject(operations: Operations) -> Value {
    json!({
        "operations": operations.names(),
        "groups": {
            "read": operations.in_group(Group::Read).names(),
            "write": operations.in_group(Group::Write).names(),
        },
    })
}

fn provider(name: &str, description: &Description) -> Value {
    let mut provider = json!({
        "root": format!("{name}://"),
        "operations": description.operations.names(),
    });
    add_labels(&mut provider, description);
    if let Some(manifest) = &description.manifest {
        provider["manifest"] = manifest.clone();
    }
    provider
}

fn add_labels(entry: &mut Value, description: &Description) {
    if let Some(title) = &description.title {
        entry["title"] = title.as_str().into();
    }
    if let Some(summary) = &description.summary {
        entry["description"] = summary.as_str().into();
    }
}
