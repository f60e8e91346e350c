//! Reloading plugins while they serve.

use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use alcove_core::text::printable;
use alcove_sandbox::Provider;

use super::Host;

impl Host {
    /// Loads again each plugin whose file has changed. One that does not load goes on serving as it
    /// was; the first such error is returned.
    pub async fn reload(&self) -> Result<()> {
        let mut outcome = Ok(());
        for provider in self.inner.router.providers() {
            let reloaded = reload(&provider).await;
            outcome = outcome.and(reloaded);
        }
        outcome
    }
}

/// Fails if one of `others` serves a scheme of `provider`.
pub(super) fn check_schemes_are_free(provider: &Provider, others: &[Arc<Provider>]) -> Result<()> {
    for other in others {
        if let Some(scheme) = common_scheme(provider.schemes(), other.schemes()) {
            return Err(Error::invalid(format!(
                "the plugins {} and {} both serve {scheme}: remove one, or give it another \
                 `scheme`",
                other.source(),
                provider.source()
            )));
        }
    }
    Ok(())
}

pub(super) fn common_scheme<'a>(these: &'a [String], those: &[String]) -> Option<&'a String> {
    let is_common = |scheme: &&String| those.iter().any(|it| it.eq_ignore_ascii_case(scheme));
    these.iter().find(is_common)
}

/// Reloads one provider, and logs what came of it.
pub(super) async fn reload(provider: &Provider) -> Result<()> {
    let scheme = provider.name();
    match provider.reload().await {
        Ok(has_changed) => {
            if has_changed {
                tracing::info!(scheme, "reloaded");
            }
            Ok(())
        }
        Err(error) => {
            let cause = error.to_string();
            let cause = printable(&cause);
            tracing::error!(scheme, "not reloaded, so the old one serves: {cause}");
            Err(error)
        }
    }
}

/// What only `alcove serve` does with a host's plugins.
#[cfg(feature = "cli")]
mod following {
    use std::collections::HashMap;
    use std::os::unix::fs::MetadataExt;
    use std::time::Duration;

    use alcove_sandbox::Provider;

    use super::{Host, reload};

    /// A file is reloaded once it has been the same at two looks this far apart.
    const LOOK_EVERY: Duration = Duration::from_millis(100);

    impl Host {
        pub(crate) fn plugin_count(&self) -> usize {
            self.inner.router.providers().len()
        }

        /// Reloads a plugin whenever its file has changed and then stood still. It never returns.
        pub(crate) async fn follow_plugin_files(&self) {
            let mut files = HashMap::<String, FollowedFile>::new();
            loop {
                for provider in self.inner.router.providers() {
                    let file = files.entry(provider.name().to_owned()).or_default();
                    let version = FileVersion::of(&provider).await;
                    if version.is_some() && version == file.last_seen && version != file.loaded {
                        file.loaded = version;
                        // A failure is logged, and the next change of the file is tried again.
                        let _ = reload(&provider).await;
                    }
                    file.last_seen = version;
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
    }

    #[derive(Default)]
    struct FollowedFile {
        last_seen: Option<FileVersion>,
        loaded: Option<FileVersion>,
    }

    #[derive(Clone, Copy, PartialEq)]
    struct FileVersion {
        inode: u64,
        size: u64,
        changed_seconds: i64,
        changed_nanos: i64,
    }

    impl FileVersion {
        async fn of(provider: &Provider) -> Option<Self> {
            let file = tokio::fs::metadata(provider.source().file()?).await.ok()?;
            Some(Self {
                inode: file.ino(),
                size: file.len(),
                changed_seconds: file.ctime(),
                changed_nanos: file.ctime_nsec(),
            })
        }
    }
}
