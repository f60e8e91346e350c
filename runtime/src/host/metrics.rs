//! Counters, and their text in Prometheus's format.

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::Host;
use alcove_core::resource::{ErrorKind, Operation};
use alcove_sandbox::Cause;

const BOUNDS_IN_MICROS: [u64; 9] = [
    50, 250, 1_000, 5_000, 25_000, 100_000, 500_000, 2_500_000, 10_000_000,
];

#[derive(Default)]
pub(super) struct SchemeMetrics([Calls; Operation::ALL.len()]);

#[derive(Default)]
struct Calls {
    /// By the kind of error, and then the successes.
    outcomes: [AtomicU64; ErrorKind::ALL.len() + 1],
    /// One more than there are bounds.
    buckets: [AtomicU64; BOUNDS_IN_MICROS.len() + 1],
    nanos: AtomicU64,
}

impl SchemeMetrics {
    pub fn count(&self, operation: Operation, outcome: Option<ErrorKind>, took: Duration) {
        let (calls, nanos) = (&self.0[operation as usize], took.as_nanos() as u64);
        calls.outcomes[ErrorKind::ALL
            .iter()
            .take_while(|&&kind| Some(kind) != outcome)
            .count()]
        .fetch_add(1, Relaxed);
        calls.buckets[BOUNDS_IN_MICROS
            .iter()
            .take_while(|&&bound| nanos > bound * 1000)
            .count()]
        .fetch_add(1, Relaxed);
        calls.nanos.fetch_add(nanos, Relaxed);
    }
}

impl Host {
    /// A scheme's name needs no escaping in a label.
    pub(crate) fn write_metrics(&self, text: &mut String) -> fmt::Result {
        let family = |text: &mut String, name: &str, kind: &str, help: &str| {
            write!(
                text,
                "# HELP alcove_{name} {help}\n# TYPE alcove_{name} {kind}\n"
            )
        };
        let used = self.0.schemes.iter().flat_map(|scheme| {
            Operation::ALL
                .into_iter()
                .zip(&scheme.metrics.0)
                .map(move |(operation, calls)| (scheme, operation, calls))
        });
        let used = used
            .filter(|(_, _, calls)| calls.buckets.iter().any(|bucket| bucket.load(Relaxed) > 0));
        let used: Vec<_> = used
            .map(|(scheme, operation, calls)| {
                (
                    format!(
                        "scheme=\"{}\",operation=\"{}\"",
                        scheme.name,
                        operation.as_str()
                    ),
                    calls,
                )
            })
            .collect();

        family(
            text,
            "calls_total",
            "counter",
            "Calls by their code, which is 0 for success.",
        )?;
        for (labels, calls) in &used {
            for (code, count) in ErrorKind::ALL
                .map(ErrorKind::code)
                .into_iter()
                .chain([0])
                .zip(&calls.outcomes)
                .filter(|(_, count)| count.load(Relaxed) > 0)
            {
                writeln!(
                    text,
                    "alcove_calls_total{{{labels},code=\"{code}\"}} {}",
                    count.load(Relaxed)
                )?;
            }
        }
        family(
            text,
            "call_seconds",
            "histogram",
            "Time in the gate and the store.",
        )?;
        for (labels, calls) in &used {
            let (bounds, mut count) = (
                BOUNDS_IN_MICROS
                    .iter()
                    .map(|&micros| (micros as f64 / 1e6).to_string()),
                0,
            );
            for (bound, bucket) in bounds.chain(["+Inf".to_owned()]).zip(&calls.buckets) {
                count += bucket.load(Relaxed);
                writeln!(
                    text,
                    "alcove_call_seconds_bucket{{{labels},le=\"{bound}\"}} {count}"
                )?;
            }
            writeln!(
                text,
                "alcove_call_seconds_sum{{{labels}}} {}",
                calls.nanos.load(Relaxed) as f64 / 1e9
            )?;
            writeln!(text, "alcove_call_seconds_count{{{labels}}} {count}")?;
        }
        family(
            text,
            "traps_total",
            "counter",
            "Guest instances that were stopped.",
        )?;
        for (provider, cause) in self
            .0
            .providers
            .iter()
            .flat_map(|provider| Cause::ALL.map(|cause| (provider, cause)))
        {
            writeln!(
                text,
                "alcove_traps_total{{scheme=\"{}\",cause=\"{}\"}} {}",
                provider.name(),
                cause.as_str(),
                provider.faults(cause)
            )?;
        }
        family(
            text,
            "guest_memory_bytes",
            "gauge",
            "Memory of all of a provider's instances.",
        )?;
        for provider in &self.0.providers {
            writeln!(
                text,
                "alcove_guest_memory_bytes{{scheme=\"{}\"}} {}",
                provider.name(),
                provider.memory_used()
            )?;
        }
        family(text, "watches", "gauge", "Open watch channels.")?;
        writeln!(text, "alcove_watches {}", self.0.watches.count())?;
        family(text, "connections", "gauge", "Open WebSocket connections.")?;
        let places = self
            .limits()
            .connections
            .min(tokio::sync::Semaphore::MAX_PERMITS);
        writeln!(
            text,
            "alcove_connections {}",
            places - self.0.connections.available_permits()
        )
    }
}
