//! The metrics, in Prometheus's text format. `docs/operating.md` lists them.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Error, ErrorKind, Operation, Result};
use alcove_sandbox::Cause;
use alcove_storage::access::Who;
use prometheus_client::encoding::{EncodeLabelSet, prometheus_text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::Host;
use super::router::Account;

/// The upper bounds of the histogram's buckets, in seconds.
const BUCKETS: [f64; 9] = [0.00005, 0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0];

/// What is counted as calls end. Everything else is read when the metrics are asked for.
pub(super) struct Metrics {
    calls: Family<OutcomeLabels, Counter>,
    durations: Family<CallLabels, Histogram, fn() -> Histogram>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct CallLabels {
    scheme: Arc<String>,
    operation: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct OutcomeLabels {
    scheme: Arc<String>,
    operation: &'static str,
    code: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct TrapLabels {
    scheme: String,
    cause: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ProviderLabels {
    scheme: String,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            calls: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(BUCKETS)),
        }
    }

    pub fn count_call(
        &self,
        account: &Account,
        operation: Operation,
        error: Option<ErrorKind>,
        duration: Duration,
    ) {
        let outcome = OutcomeLabels {
            scheme: account.name.clone(),
            operation: operation.as_str(),
            code: error.map_or(0, ErrorKind::code),
        };
        self.calls.get_or_create(&outcome).inc();

        let call = CallLabels {
            scheme: outcome.scheme,
            operation: outcome.operation,
        };
        self.durations
            .get_or_create(&call)
            .observe(duration.as_secs_f64());
    }
}

impl Host {
    /// Returns the text of `/metrics`, if `who` may see it.
    pub(crate) async fn metrics_for(&self, who: &Who) -> Result<String> {
        self.admit_to_metrics(who).await?;
        let Some(metrics) = &self.inner.metrics else {
            return Err(Error::not_found("metrics are turned off"));
        };

        let mut registry = Registry::with_prefix("alcove");
        registry.register(
            "calls",
            "Calls by their code, which is 0 for success",
            metrics.calls.clone(),
        );
        registry.register(
            "call_seconds",
            "Time in the gate and the store",
            metrics.durations.clone(),
        );
        self.register_guest_metrics(&mut registry);
        self.register_open_counts(&mut registry);

        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).map_err(Error::failed)?;
        // Queries match a label as text, so the smallest bound keeps its released spelling.
        Ok(text.replace(r#"le="5e-05""#, r#"le="0.00005""#))
    }

    fn register_guest_metrics(&self, registry: &mut Registry) {
        let traps = Family::<TrapLabels, Counter>::default();
        let memory = Family::<ProviderLabels, Gauge>::default();
        for provider in self.inner.router.providers() {
            let scheme = provider.name().to_owned();
            for cause in Cause::ALL {
                let labels = TrapLabels {
                    scheme: scheme.clone(),
                    cause: cause.as_str(),
                };
                traps
                    .get_or_create(&labels)
                    .inc_by(provider.fault_count(cause));
            }
            memory
                .get_or_create(&ProviderLabels { scheme })
                .set(provider.memory_used() as i64);
        }

        registry.register("traps", "Guest instances that were stopped", traps);
        registry.register(
            "guest_memory_bytes",
            "Memory of all of a provider's instances",
            memory,
        );
    }

    fn register_open_counts(&self, registry: &mut Registry) {
        let watches = self.watches().count();
        let connections = self.inner.connections.count();

        registry.register(
            "watches",
            "Open watch channels",
            ConstGauge::new(watches as i64),
        );
        registry.register(
            "connections",
            "Open WebSocket connections",
            ConstGauge::new(connections as i64),
        );
    }
}
