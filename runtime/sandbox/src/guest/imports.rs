//! The linker, and the imports that every guest may use without a grant.

use std::error::Error as _;
use std::sync::LazyLock;
use std::time::Duration;

use alcove_core::resource::{Caller, Error, Operation, Result};
use tokio::time::Instant;
use wasmtime::Engine;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTableError};

use super::capability::CAPABILITIES;
use super::data::Guest;
use crate::abi::{host, lift_uri, lower_error, types};
use crate::engine;

static LINKER: LazyLock<Result<Linker<Guest>>> =
    LazyLock::new(|| new_linker(&engine::shared()?.engine).map_err(Error::failed));

/// Returns the one linker. Every guest is linked with every import, and an import checks the
/// guest's grants when it is called.
pub(crate) fn linker() -> Result<&'static Linker<Guest>> {
    LINKER.as_ref().map_err(Error::clone)
}

fn new_linker(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    types::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    host::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    for capability in CAPABILITIES {
        capability.link(&mut linker)?;
    }
    Ok(linker)
}

impl Guest {
    fn caller(&self) -> Option<&Caller> {
        self.context.as_ref().map(|context| &context.caller)
    }
}

impl types::Host for Guest {
    /// Turns an import's error into the WIT's, and keeps the original in case the guest passes it
    /// on. A guest that has too many handles is stopped instead, as it is by WASI's imports.
    fn convert_error(&mut self, error: Error) -> wasmtime::Result<types::Error> {
        let cause = error.source().and_then(|cause| cause.downcast_ref());
        if let Some(ResourceTableError::Full) = cause {
            return Err(ResourceTableError::Full.into());
        }

        let lowered = lower_error(&error);
        self.import_error = Some(error);
        Ok(lowered)
    }
}

impl types::HostCaller for Guest {
    fn person(&mut self, _: Resource<types::Caller>) -> wasmtime::Result<Option<String>> {
        Ok(self.caller().and_then(Caller::id).map(str::to_owned))
    }

    fn memberships(&mut self, _: Resource<types::Caller>) -> wasmtime::Result<Vec<String>> {
        match self.caller().and_then(Caller::person) {
            Some(person) => Ok(person.memberships().to_vec()),
            None => Ok(Vec::new()),
        }
    }

    fn can(&mut self, _: Resource<types::Caller>, grant: String) -> wasmtime::Result<bool> {
        let Some((subject, operation)) = grant.split_once(':') else {
            return Ok(false);
        };
        let context = self.context.as_ref();
        Ok(context.is_some_and(|context| context.holds(subject, operation)))
    }

    fn can_read(&mut self, _: Resource<types::Caller>, uri: types::Uri) -> wasmtime::Result<bool> {
        let mut schemes = self.grants.schemes.iter();
        let own_uri = schemes.find_map(|scheme| lift_uri(scheme, &uri));
        let asked = self.caller().zip(own_uri);
        Ok(asked.is_some_and(|(caller, uri)| caller.access().allows(Operation::Get, &uri)))
    }

    fn drop(&mut self, _: Resource<types::Caller>) -> wasmtime::Result<()> {
        Ok(())
    }
}

impl host::Host for Guest {
    fn config(&mut self) -> wasmtime::Result<String> {
        Ok(self.grants.config.clone())
    }

    fn log(&mut self, level: host::Level, message: String) -> wasmtime::Result<()> {
        self.grants.log.line(level, &message);
        Ok(())
    }

    fn announce(&mut self, changes: Vec<types::Change>) -> wasmtime::Result<()> {
        self.announced.add(changes, self.grants.limits.changes);
        Ok(())
    }

    fn memory_limit(&mut self) -> wasmtime::Result<u64> {
        Ok(self.grants.limits.memory.0)
    }

    fn time_left_ms(&mut self) -> wasmtime::Result<u64> {
        let left = self
            .import_deadline()
            .saturating_duration_since(Instant::now());
        Ok(left.as_millis().try_into().unwrap_or(u64::MAX))
    }

    /// A refusal that quotes the last error of an import gets that error's reason. Any refusal
    /// quotes this one, since it has no message.
    fn try_later(&mut self, after_ms: Option<u64>) -> wasmtime::Result<()> {
        let wait = after_ms.map(Duration::from_millis);
        self.import_error = Some(Error::busy("").with_retry_after(wait));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_capabilities_link_the_same_import() {
        linker().unwrap();
    }
}
