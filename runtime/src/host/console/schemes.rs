//! What the console is told of each scheme, and of the provider behind it.
//!
//! Whoever may use a scheme learns what code serves it, and which kinds of thing that code can
//! reach. The rest is for the operator and the holders of `*:*`: a permission names the host's own
//! origins and folders, and a trap or a denial may quote another person's call.

use alcove_core::resource::{Call, Caller, Error, Result, Shape};
use alcove_sandbox::{PermissionStatus, Provider};
use serde_json::{Value, json};

use crate::host::Host;
use crate::host::advertisement::describe_scheme;
use crate::host::gate::may_see_metrics;

impl Host {
    /// Describes each scheme that the caller may use, in the order of advertising.
    pub(crate) async fn scheme_reports(&self, call: &Call) -> Vec<Value> {
        let mut reports = Vec::new();
        for scheme in self.usable_schemes(call).await {
            let description = scheme.store.description();
            let mut report = describe_scheme(scheme.name(), &description);
            report["name"] = scheme.name().to_ascii_lowercase().into();
            report["isRecords"] = (description.shape == Shape::Records).into();
            if let Some(provider) = &scheme.provider {
                report["provider"] = describe_provider(&call.caller, provider);
                report["secret"] = self.describe_secret(&call.caller, provider).await;
            }
            reports.push(report);
        }
        reports
    }

    /// Returns null if the provider takes no secret from each person, or if the caller is a narrowed
    /// token, which cannot set one. Whoever can must know where it goes.
    async fn describe_secret(&self, caller: &Caller, provider: &Provider) -> Value {
        let origins = provider.personal_origins();
        let can_set = !origins.is_empty() && caller.token().is_none();
        let Some(secrets) = self.inner.services.secrets.as_ref().filter(|_| can_set) else {
            return Value::Null;
        };
        let stored = secrets.get(caller.id(), provider.name()).await;
        json!({ "origins": origins, "isSet": matches!(stored, Ok(Some(_))) })
    }

    /// Fails unless `body` fits the manifest of `scheme`. Nothing is written.
    pub(crate) async fn check_record(
        &self,
        call: &Call,
        scheme: &str,
        body: Vec<u8>,
    ) -> Result<()> {
        let provider = self.usable_provider(call, scheme).await;
        let provider = provider.ok_or_else(|| Error::invalid("that is no scheme of yours"))?;
        provider.check_against_manifest(scheme, body).await
    }
}

fn describe_provider(caller: &Caller, provider: &Provider) -> Value {
    let status = provider.status();
    let sees_all = caller.can("*", "*");

    let describe = |status: &PermissionStatus| {
        let mut described = json!({
            "name": status.permission.word(),
            "isAsked": status.is_asked,
            "isGranted": status.remedy.is_none(),
        });
        if sees_all {
            described["name"] = json!(status.permission);
            described["remedy"] = json!(status.remedy);
        }
        described
    };
    let permissions: Value = status.permissions.iter().map(describe).collect();

    let mut described = json!({ "digest": status.digest, "permissions": permissions });
    if may_see_metrics(caller) {
        described["memory"] = json!({
            "used": provider.memory_used(),
            "limit": status.memory_limit,
        });
    }
    if sees_all {
        described["source"] = provider.source().to_string().into();
        described["traps"] = json!(status.traps);
        described["denials"] = json!(status.denials);
    }
    described
}
