//! Sums a provider's calls in memory, between appends to the ledger.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde_json::{Value, json};

use alcove_core::resource::Caller;

/// `user:<id>`, or `root:<host>` for the operator. It names their own pool too.
pub fn principal(person: Option<&str>) -> String {
    static HOST: LazyLock<String> =
        LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default());
    person.map_or_else(
        || format!("root:{}", HOST.trim()),
        |id| format!("user:{id}"),
    )
}

/// A person and their primary membership; neither for the operator.
type Payer = (Option<String>, Option<String>);

#[derive(Default)]
struct Sum {
    calls: u64,
    bytes: u64,
    guest_time: Duration,
}

/// One scheme's.
#[derive(Default)]
pub struct UsageCounter(Mutex<HashMap<Payer, Sum>>);

impl UsageCounter {
    pub fn charge_call(&self, caller: &Caller, bytes: u64) {
        let sum = &mut *self.sum_of(caller);
        (sum.calls, sum.bytes) = (sum.calls + 1, sum.bytes + bytes);
    }

    pub fn charge_time(&self, caller: &Caller, guest_time: Duration) {
        self.sum_of(caller).guest_time += guest_time;
    }

    fn sum_of(&self, caller: &Caller) -> MappedMutexGuard<'_, Sum> {
        let primary = caller.person().and_then(|person| person.primary());
        let payer = (caller.id().map(str::to_owned), primary.map(str::to_owned));
        MutexGuard::map(self.0.lock(), |sums| sums.entry(payer).or_default())
    }

    /// Starts afresh, and gives a record for each payer.
    pub fn drain(&self, scheme: &str) -> Vec<Value> {
        let at = format!("{:.3}", jiff::Timestamp::now());
        let record = |((person, primary), sum): (Payer, Sum)| {
            let owner = principal(person.as_deref());
            let mut record = json!({
                "kind": "provider", "at": at, "source": "provider", "owner": owner, "scheme": scheme,
                "calls": sum.calls, "bytes": sum.bytes, "guestMs": sum.guest_time.as_micros() as f64 / 1000.0,
            });
            let mut pools = vec![owner];
            if let Some(primary) = primary {
                let (team, project) = primary
                    .split_once(':')
                    .map_or((primary.as_str(), None), |(team, project)| {
                        (team, Some(project))
                    });
                record["team"] = team.into();
                pools.push(format!("team:{team}"));
                if let Some(project) = project {
                    record["project"] = project.into();
                    pools.push(format!("project:{primary}"));
                }
            }
            record["pools"] = pools.into();
            record
        };
        std::mem::take(&mut *self.0.lock())
            .into_iter()
            .map(record)
            .collect()
    }
}
