//! What a build says of each of its schemes, which it is asked once, at load.

use std::sync::Arc;

use alcove_core::resource::{
    Caller, Confinement, Description, Operation, Operations, Result, Shape,
};
use alcove_core::sync::blocking;
use alcove_core::text::truncated;

use super::manifest::Manifest;
use crate::abi::exported::describer;
use crate::bundled::Privilege;
use crate::component::Declaration;
use crate::guest::{CallContext, Settings};
use crate::pool::{Pool, as_work, export_call};
use crate::source::Source;

/// The longest title, in bytes. A description is sent to every client at every handshake.
const MAX_TITLE: usize = 128;

/// The longest summary, in bytes, for the same reason.
const MAX_SUMMARY: usize = 1024;

/// What the host knows of one scheme of a build.
pub(crate) struct SchemeInfo {
    pub description: Arc<Description>,
    /// What a write to the scheme's root is checked against.
    pub manifest: Option<Arc<Manifest>>,
}

impl SchemeInfo {
    /// Asks the guest to describe `scheme`. It starts an instance even if the guest has no
    /// describer, since that is what checks the signatures of its exports.
    pub(super) async fn load(
        pool: &Arc<Pool>,
        scheme: String,
        settings: &Settings,
        declared: &Declaration,
    ) -> Result<Self> {
        let context = CallContext::new(Caller::operator(), None);

        let mut info = if pool.exports.describer.is_some() {
            let work = export_call!(describer.call_describe(&scheme));
            let described = pool.clone().run(context, work).await.outcome?.value;
            Self::described(described, pool.exports.operations(), settings).await?
        } else {
            let nothing = as_work(|_, _| Box::pin(async { Ok(()) }));
            pool.clone().run(context, nothing).await.outcome?;
            Self::undescribed(pool.exports.operations())
        };

        let description = Arc::make_mut(&mut info.description);
        let is_writable = description.operations.contains(Operation::Put);
        description.keeps_attributes = is_writable && pool.exports.attribute_keeper.is_some();
        description.has_search = pool.exports.searcher.is_some();
        description.has_scan = settings.source.has_privilege(Privilege::MirrorsHomes);
        description.is_per_caller = pool.is_per_caller();
        description.may_open_anything =
            pool.exports.authorizer.is_some() && !settings.source.is_bundled();
        description.has_local_queries = declared.local_queries;
        description.confinement = confinement_of(&settings.source);
        Ok(info)
    }

    fn undescribed(operations: Operations) -> Self {
        let description = Description {
            operations,
            ..Description::default()
        };
        Self {
            description: Arc::new(description),
            manifest: None,
        }
    }

    async fn described(
        described: describer::Description,
        exported: Operations,
        settings: &Settings,
    ) -> Result<Self> {
        let operations = without_omitted(exported, &described.omits, &settings.source);

        let mut manifest = None;
        if let Some(text) = described.manifest {
            let limits = settings.limits.clone();
            manifest = Some(blocking(move || Manifest::new(&text, &limits)).await?);
        }

        let description = Description {
            title: Some(truncated(described.title, MAX_TITLE)),
            summary: described.summary.map(|text| truncated(text, MAX_SUMMARY)),
            shape: match described.shape {
                describer::Shape::Tree => Shape::Tree,
                describer::Shape::Records => Shape::Records,
            },
            operations,
            manifest: manifest
                .as_ref()
                .map(|manifest| manifest.schema.json.clone()),
            ..Description::default()
        };
        Ok(Self {
            description: Arc::new(description),
            manifest: manifest.map(Arc::new),
        })
    }
}

fn confinement_of(source: &Source) -> Confinement {
    if source.has_privilege(Privilege::MirrorsHomes) {
        Confinement::ByStore
    } else if source.has_privilege(Privilege::PlainNames) {
        Confinement::PlainNames
    } else {
        Confinement::MayHaveAliases
    }
}

/// Returns the `exported` operations, less those that the guest says a scheme lacks.
fn without_omitted(exported: Operations, omitted: &[String], source: &Source) -> Operations {
    // This is no error: a later release may have more operations, and this one serves none of them.
    let is_unknown = |name: &&String| Operation::from_name(name).is_none();
    if let Some(name) = omitted.iter().find(is_unknown) {
        let name = truncated(name.clone(), MAX_TITLE);
        tracing::warn!(
            "the plugin {source} omits {name:?}, which is no operation that this Alcove knows"
        );
    }

    exported
        .iter()
        .filter(|operation| !omitted.iter().any(|name| name == operation.as_str()))
        .collect()
}
