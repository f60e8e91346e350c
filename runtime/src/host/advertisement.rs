//! What a client is told of the schemes before it has asked for anything.

use alcove_core::fs::filesystem_view;
use alcove_core::resource::{Call, Description, Group, Operation, Operations};
use alcove_core::sync::ConnectionBudget;
use alcove_storage::access::Who;
use alcove_storage::usage::principal;
use serde_json::{Map, Value, json};

use super::Host;

/// The scheme in which roles, and so grants, are written.
const ROLE_SCHEME: &str = "role";

impl Host {
    /// Returns the call in which to work out what `who` is offered, or `None` unless they are
    /// signed in. That is no refusal, and is not audited.
    pub(crate) async fn call_if_signed_in(
        &self,
        who: &Who,
        budget: &ConnectionBudget,
    ) -> Option<Call> {
        let caller = self.current_caller(who).await.ok()?;
        Some(Call::new(caller, budget.clone()))
    }

    /// Returns the `_meta` of the handshake and of the root state, which names only the schemes
    /// that the caller may use. There is no `call` unless `who` is signed in.
    ///
    /// The subjects of grants and the providers come from one loop, so the two cannot drift.
    pub(crate) async fn advertisement(&self, who: &Who, call: Option<&Call>) -> Value {
        let usable = match call {
            Some(call) => self.usable_schemes(call).await,
            None => Vec::new(),
        };
        let access = call.map(|call| call.caller.access());
        // Whoever edits roles meets grants on schemes that they do not use themselves.
        let edits_roles = access.is_some_and(|it| it.allows_somewhere(Operation::Put, ROLE_SCHEME));

        let mut subjects = Map::new();
        let mut providers = Map::new();
        let mut schemes = Map::new();
        let mut keeping_attributes = Vec::new();
        let mut taking_secrets = Vec::new();

        // A grant may name `file` even on a host that does not serve it.
        subjects.insert("file".to_owned(), grant_subject(Operations::all()));
        let served = self.inner.router.schemes();
        for scheme in &served {
            let name = scheme.name();
            let description = scheme.store.description();
            let is_usable = usable.iter().any(|it| it.name() == name);

            if is_usable || edits_roles {
                let mut subject = grant_subject(description.operations);
                add_labels(&mut subject, &description);
                subjects.insert(name.to_owned(), subject);
            }
            if !is_usable {
                continue;
            }

            let lower_case = name.to_ascii_lowercase();
            let has_path_rules = access.is_some_and(|it| it.has_path_rules(&lower_case));
            schemes.insert(lower_case, json!({ "pathRules": has_path_rules }));
            if description.keeps_attributes {
                keeping_attributes.push(name);
            }
            let origins = scheme.provider.as_ref().map(|it| it.personal_origins());
            if origins.is_some_and(|origins| !origins.is_empty()) {
                taking_secrets.push(name);
            }
            if name != "file" {
                providers.insert(name.to_owned(), describe_scheme(name, &description));
            }
        }

        let view = filesystem_view().filter(|_| schemes.contains_key("file"));
        let mut meta = json!({
            "ahpd.grants": subjects,
            "alcove.tokens": {
                "methods": ["alcove/createToken", "alcove/listTokens", "alcove/revokeToken"],
            },
            "alcove.secrets": {
                "methods": ["alcove/setSecret", "alcove/removeSecret"],
                "schemes": taking_secrets,
            },
            "alcove.search": {
                "methods": ["alcove/createSearch", "alcove/readSearch", "alcove/cancelSearch"],
            },
            "alcove.places": { "methods": ["alcove/listPlaces"] },
            "alcove.maxResource": self.limits().resource.0,
            "alcove.schemes": schemes,
            "alcove.transfers": { "attributes": keeping_attributes },
        });
        if !providers.is_empty() {
            meta["ahpd.resourceProviders"] = providers.into();
        }
        #[cfg(feature = "files-bridge")]
        if let Some(homes) = self.homes() {
            let kept_for = homes.retention().map(|span| span.as_millis() as u64);
            meta["alcove.history"] = json!({
                "methods": ["alcove/listHistory", "alcove/restore", "alcove/purgeHistory"],
                "keptForMs": kept_for,
            });
        }
        if let Some(view) = view {
            meta["alcove.filesystem"] = view.into();
        }
        if call.is_some_and(|call| call.caller.is_operator()) {
            meta["alcove.isOperator"] = true.into();
        }
        match who.principal() {
            Who::Operator if self.has_users() => meta["ahpd.principal"] = principal(None).into(),
            Who::Person { id, .. } => meta["ahpd.principal"] = principal(Some(id)).into(),
            _ => {}
        }
        meta
    }

    /// Returns each scheme that the caller may use, as the handshake describes a provider's.
    #[cfg(feature = "cli")]
    pub(crate) async fn described_schemes(&self, call: &Call) -> Map<String, Value> {
        let mut schemes = Map::new();
        for scheme in self.usable_schemes(call).await {
            let described = describe_scheme(scheme.name(), &scheme.store.description());
            schemes.insert(scheme.name().to_owned(), described);
        }
        if let Some(file) = schemes.get_mut("file") {
            file["root"] = "file:///".into();
        }
        schemes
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

pub(super) fn describe_scheme(name: &str, description: &Description) -> Value {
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
