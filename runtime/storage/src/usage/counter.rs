//! Sums a provider's calls in memory, between appends to the ledger.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, mem};

use alcove_core::resource::Caller;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde_json::{Value, json};

use super::record::current_timestamp;

/// Returns `user:<id>` for a person, or `root:<host>` for the operator. This is also the name of
/// their own pool.
pub fn principal(person: Option<&str>) -> String {
    static HOSTNAME: LazyLock<String> =
        LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default());

    match person {
        Some(id) => format!("user:{id}"),
        None => format!("root:{}", HOSTNAME.trim()),
    }
}

/// Who a call is charged to. The operator has neither field.
#[derive(PartialEq, Eq, Hash)]
struct Payer {
    person: Option<String>,
    /// The person's primary membership, which is `team` or `team:project`.
    primary: Option<String>,
}

/// What one payer has used since the last drain.
#[derive(Default)]
struct Usage {
    calls: u64,
    bytes: u64,
    guest_time: Duration,
}

/// The usage of one scheme that has not yet been handed to the ledger.
#[derive(Default)]
pub struct UsageCounter {
    by_payer: Mutex<HashMap<Payer, Usage>>,
}

impl UsageCounter {
    /// Charges the caller for one call that carried `bytes`.
    pub fn charge_call(&self, caller: &Caller, bytes: u64) {
        let mut usage = self.usage_of(caller);
        usage.calls += 1;
        usage.bytes += bytes;
    }

    /// Charges the caller for bytes of a stream, whose call is charged apart.
    pub fn charge_bytes(&self, caller: &Caller, bytes: u64) {
        self.usage_of(caller).bytes += bytes;
    }

    /// Charges the caller for time that the provider's code ran.
    pub fn charge_time(&self, caller: &Caller, guest_time: Duration) {
        self.usage_of(caller).guest_time += guest_time;
    }

    fn usage_of(&self, caller: &Caller) -> MappedMutexGuard<'_, Usage> {
        let primary = caller.person().and_then(|person| person.primary());
        let payer = Payer {
            person: caller.id().map(str::to_owned),
            primary: primary.map(str::to_owned),
        };

        let by_payer = self.by_payer.lock();
        MutexGuard::map(by_payer, |by_payer| by_payer.entry(payer).or_default())
    }

    /// Resets the counter, and returns a ledger record for each payer that it had counted.
    pub fn drain(&self, scheme: &str) -> Vec<Value> {
        let at = current_timestamp();
        let mut by_payer = self.by_payer.lock();
        mem::take(&mut *by_payer)
            .into_iter()
            .map(|(payer, usage)| ledger_record(scheme, &at, &payer, &usage))
            .collect()
    }
}

/// Returns a record that charges the payer's own pool, and those of their primary team and project.
fn ledger_record(scheme: &str, at: &str, payer: &Payer, usage: &Usage) -> Value {
    let owner = principal(payer.person.as_deref());
    let guest_ms = usage.guest_time.as_micros() as f64 / 1000.0;
    let mut record = json!({
        "kind": "provider",
        "at": at,
        "source": "provider",
        "owner": owner,
        "scheme": scheme,
        "calls": usage.calls,
        "bytes": usage.bytes,
        "guestMs": guest_ms,
    });

    let mut pools = vec![owner];
    if let Some(primary) = &payer.primary {
        let (team, project) = match primary.split_once(':') {
            Some((team, project)) => (team, Some(project)),
            None => (primary.as_str(), None),
        };

        record["team"] = team.into();
        pools.push(format!("team:{team}"));
        if let Some(project) = project {
            record["project"] = project.into();
            pools.push(format!("project:{team}:{project}"));
        }
    }
    record["pools"] = pools.into();
    record
}
