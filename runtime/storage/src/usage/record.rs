//! A line of the ledger, and what it adds to a total.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

/// The length, in bytes, from which a line is too long to be a record. It bounds what a reader
/// holds of a damaged file.
pub(super) const MAX_LINE: u64 = 64 * 1024;

/// The mark that an editor may put at the start of a file. It is no part of the first record.
pub(super) const BYTE_ORDER_MARK: char = '\u{feff}';

const SECONDS_PER_HOUR: f64 = 3600.0;

/// The names of the amounts in a [`Total`], in the order in which [`Record::total`] gives them.
const MEASURES: [&str; 12] = [
    "usd",
    "providerUsd",
    "inputUsd",
    "outputUsd",
    "tokens",
    "input",
    "output",
    "cache",
    "calls",
    "hours",
    "bytes",
    "guestMs",
];

/// The part of a record that totals are made of. A line may hold more.
///
/// It borrows its text from the line where it can, since the index parses every line.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record<'a> {
    /// What was used, such as `provider` or `model`. It is a part of the file's name.
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
    /// The time of the record, as it is written.
    #[serde(borrow)]
    pub at: Cow<'a, str>,
    /// The pools that are charged. Each is charged the full amounts.
    #[serde(borrow)]
    pub pools: Vec<Pool<'a>>,
    /// It is left unparsed, since an embedder's record may hold anything under this name.
    #[serde(borrow)]
    scheme: Option<&'a RawValue>,
    calls: Option<f64>,
    bytes: Option<f64>,
    guest_ms: Option<f64>,
    seconds: Option<f64>,
    model: Option<ModelTokens>,
    cost: Option<Cost>,
    provider_cost: Option<Cost>,
}

/// The name of a pool. Serde would copy a bare `Cow` inside a `Vec`, but it borrows this one.
#[derive(Deserialize)]
pub(super) struct Pool<'a>(#[serde(borrow)] Cow<'a, str>);

impl Pool<'_> {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The tokens that a call to a language model used.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct ModelTokens {
    input: f64,
    output: f64,
    cache: CacheTokens,
}

/// The tokens that were read from and written to a model's cache.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct CacheTokens {
    read: f64,
    write: f64,
}

/// An amount of money, and optionally the parts of it that were for input and for output.
#[derive(Deserialize)]
struct Cost {
    amount: f64,
    currency: String,
    input: Option<f64>,
    output: Option<f64>,
}

/// A [`Cost`] as it counts towards a total.
#[derive(Default)]
struct Dollars {
    amount: f64,
    input: f64,
    output: f64,
}

impl Dollars {
    /// A cost that is absent, or is in another currency, counts as zero.
    fn of(cost: Option<&Cost>) -> Self {
        match cost {
            Some(cost) if cost.currency.eq_ignore_ascii_case("usd") => Self {
                amount: cost.amount,
                input: cost.input.unwrap_or(0.0),
                output: cost.output.unwrap_or(0.0),
            },
            _ => Self::default(),
        }
    }
}

impl<'a> Record<'a> {
    /// Parses a line of a ledger file. Returns `None` if it is not a record.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let text = simdutf8::basic::from_utf8(line).ok()?;
        serde_json::from_str(text.trim_start_matches(BYTE_ORDER_MARK)).ok()
    }

    /// Returns the time of the record, or `None` if it is malformed.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.at.parse().ok()
    }

    /// Returns the scheme that was called. It is empty for a record that names none.
    pub fn scheme(&self) -> &'a str {
        let name = self
            .scheme
            .and_then(|json| serde_json::from_str(json.get()).ok());
        name.unwrap_or_default()
    }

    /// Returns what this record adds to each of its pools.
    pub fn total(&self) -> Total {
        let cost = Dollars::of(self.cost.as_ref());
        let provider_cost = Dollars::of(self.provider_cost.as_ref());

        let model = self.model.unwrap_or_default();
        let cache_tokens = model.cache.read + model.cache.write;
        let all_tokens = model.input + model.output + cache_tokens;

        let Traffic { calls, bytes } = self.traffic();
        let hours = self.seconds.unwrap_or(0.0) / SECONDS_PER_HOUR;

        Total {
            amounts: [
                cost.amount,
                provider_cost.amount,
                cost.input,
                cost.output,
                all_tokens,
                model.input,
                model.output,
                cache_tokens,
                calls,
                hours,
                bytes,
                self.guest_ms.unwrap_or(0.0),
            ],
        }
    }

    pub fn traffic(&self) -> Traffic {
        // A model's record stands for one call unless it says otherwise.
        let default_calls = if self.kind == "model" { 1.0 } else { 0.0 };
        Traffic {
            calls: self.calls.unwrap_or(default_calls),
            bytes: self.bytes.unwrap_or(0.0),
        }
    }
}

/// The sum of some records: an amount for each measure, such as `calls` or `usd`.
#[derive(Clone, Copy, Default)]
pub struct Total {
    amounts: [f64; MEASURES.len()],
}

/// The part of a [`Total`] that is also kept for each scheme.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub calls: f64,
    pub bytes: f64,
}

impl Traffic {
    pub(super) fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.bytes += other.bytes;
    }
}

impl Total {
    pub(super) fn add(&mut self, other: &Self) {
        for (sum, amount) in self.amounts.iter_mut().zip(other.amounts) {
            *sum += amount;
        }
    }

    /// Returns the name and the amount of each measure that is not zero.
    pub fn measures(self) -> impl Iterator<Item = (&'static str, f64)> {
        MEASURES
            .into_iter()
            .zip(self.amounts)
            .filter(|(_, amount)| *amount != 0.0)
    }
}

/// Returns the present time as a record's `at` is written: in UTC, to the millisecond.
pub(super) fn current_timestamp() -> String {
    format!("{:.3}", Timestamp::now())
}
