//! A line of the ledger, and what it adds to a total.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;

/// The part of a record that totals are made of. A line may hold more.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record<'a> {
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
    #[serde(borrow)]
    pub at: Cow<'a, str>,
    #[serde(borrow)]
    pub pools: Vec<Pool<'a>>,
    calls: Option<f64>,
    bytes: Option<f64>,
    guest_ms: Option<f64>,
    seconds: Option<f64>,
    model: Option<Model>,
    cost: Option<Cost>,
    provider_cost: Option<Cost>,
}

#[derive(Deserialize)]
pub(super) struct Pool<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Model {
    input: f64,
    output: f64,
    cache: Cache,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cache {
    read: f64,
    write: f64,
}

#[derive(Deserialize)]
struct Cost {
    amount: f64,
    currency: String,
    input: Option<f64>,
    output: Option<f64>,
}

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

#[derive(Clone, Copy, Default)]
pub struct Total([f64; MEASURES.len()]);

impl Total {
    pub(super) fn add(&mut self, other: &Self) {
        self.0
            .iter_mut()
            .zip(other.0)
            .for_each(|(sum, amount)| *sum += amount);
    }

    pub fn measures(self) -> impl Iterator<Item = (&'static str, f64)> {
        MEASURES
            .into_iter()
            .zip(self.0)
            .filter(|(_, amount)| *amount != 0.0)
    }
}

impl Record<'_> {
    pub fn at(&self) -> Option<Timestamp> {
        self.at.parse().ok()
    }

    pub fn total(&self) -> Total {
        let usd = |cost: &Option<Cost>, part: fn(&Cost) -> Option<f64>| {
            cost.as_ref()
                .filter(|cost| cost.currency.eq_ignore_ascii_case("usd"))
                .and_then(part)
                .unwrap_or(0.0)
        };
        let tokens = |model: &Model| {
            (
                model.input,
                model.output,
                model.cache.read + model.cache.write,
            )
        };
        let (input, output, cache) = self.model.as_ref().map(tokens).unwrap_or_default();
        Total([
            usd(&self.cost, |cost| Some(cost.amount)),
            usd(&self.provider_cost, |cost| Some(cost.amount)),
            usd(&self.cost, |cost| cost.input),
            usd(&self.cost, |cost| cost.output),
            input + output + cache,
            input,
            output,
            cache,
            self.calls
                .unwrap_or(if self.kind == "model" { 1.0 } else { 0.0 }),
            self.seconds.unwrap_or(0.0) / 3600.0,
            self.bytes.unwrap_or(0.0),
            self.guest_ms.unwrap_or(0.0),
        ])
    }
}
