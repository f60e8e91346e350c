//! What a client is told of the schemes before it has asked for anything.

use serde_json::{Map, Value, json};

use super::Host;
use alcove_core::resource::{Group, Operation, Operations};
use alcove_storage::access::Who;
use alcove_storage::usage::principal;

fn grants(operations: Operations) -> Value {
    let group = |group: Group| {
        operations
            .iter()
            .filter(|operation| operation.group() == group)
            .collect::<Operations>()
            .names()
    };
    json!({ "operations": operations.names(), "groups": { "read": group(Group::Read), "write": group(Group::Write) } })
}

impl Host {
    /// The `_meta` of the handshake and of the root state. Both keys come from this one loop, so
    /// they cannot drift.
    pub(crate) fn advertisement(&self, who: &Who) -> Value {
        let (mut providers, mut subjects) = (Map::new(), Map::new());
        // A grant may name `file` even on a host that does not serve it.
        subjects.insert(
            "file".to_owned(),
            grants(Operation::ALL.into_iter().collect()),
        );
        for scheme in &self.0.schemes {
            let description = scheme.store.description();
            let mut provider = json!({ "root": format!("{}://", scheme.name), "operations": description.operations.names() });
            let mut subject = grants(description.operations);
            for (key, text) in [
                ("title", &description.title),
                ("description", &description.summary),
            ] {
                if let Some(text) = text {
                    (provider[key], subject[key]) = (text.as_str().into(), text.as_str().into());
                }
            }
            if let Some(manifest) = &description.manifest {
                provider["manifest"] = manifest.clone();
            }
            subjects.insert(scheme.name.clone(), subject);
            if scheme.name != "file" {
                providers.insert(scheme.name.clone(), provider);
            }
        }
        let mut meta =
            json!({ "ahpd.grants": subjects, "alcove.maxResource": self.limits().resource.0 });
        if !providers.is_empty() {
            meta["ahpd.resourceProviders"] = providers.into();
        }
        if let Some(view) =
            alcove_core::fs::filesystem_view().filter(|_| self.0.by_name.contains_key("file"))
        {
            meta["alcove.filesystem"] = view.into();
        }
        match who {
            Who::Operator if self.has_users() => meta["ahpd.principal"] = principal(None).into(),
            Who::Person { id, .. } => meta["ahpd.principal"] = principal(Some(id)).into(),
            _ => {}
        }
        meta
    }
}
