//! The usage ledger, which only the bundled usage provider may read.

use std::ops::RangeInclusive;
use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use alcove_storage::usage;
use jiff::civil::Date;
use wasmtime::component::{HasSelf, Linker};

use super::{Allow, Capability, Imports, PRIVATE_IMPORTS, Sharing};
use crate::abi::private::ledger;
use crate::bundled::Privilege;
use crate::guest::data::Guest;

pub(super) struct Ledger;

impl Capability for Ledger {
    fn imports(&self) -> Imports {
        PRIVATE_IMPORTS
    }

    fn link(&self, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
        ledger::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
    }

    /// No config can grant it, and the one provider that has it uses no caller's Home.
    fn sharing(&self, _: &Allow) -> Sharing {
        Sharing::NoData
    }
}

impl Guest {
    fn ledger(&self) -> Result<Arc<usage::Ledger>> {
        let grants = &self.grants;
        grants.privileged(Privilege::Ledger, &grants.services.ledger)
    }
}

impl ledger::Host for Guest {
    async fn today(&mut self) -> Result<String> {
        Ok(self.ledger()?.today().to_string())
    }

    async fn pools(&mut self) -> Result<Vec<String>> {
        let ledger = self.ledger()?;
        blocking(move || ledger.pools()).await
    }

    async fn total(
        &mut self,
        pool: String,
        first: String,
        last: String,
    ) -> Result<Vec<(String, f64)>> {
        let ledger = self.ledger()?;
        let days = parse_days(&first, &last)?;

        let total = blocking(move || ledger.total(&pool, days)).await?;
        let measures = total
            .measures()
            .map(|(name, amount)| (name.to_owned(), amount));
        Ok(measures.collect())
    }

    async fn traffic(
        &mut self,
        pool: String,
        first: String,
        last: String,
    ) -> Result<Vec<ledger::DailyTraffic>> {
        let ledger = self.ledger()?;
        let days = parse_days(&first, &last)?;

        let sums = blocking(move || ledger.traffic(&pool, days)).await?;
        let rows = sums
            .into_iter()
            .map(|((day, scheme), sum)| ledger::DailyTraffic {
                day: day.to_string(),
                scheme,
                calls: sum.calls,
                bytes: sum.bytes,
            });
        Ok(rows.collect())
    }

    async fn records(
        &mut self,
        pool: String,
        first: String,
        last: String,
        max_count: u32,
    ) -> Result<Vec<String>> {
        let ledger = self.ledger()?;
        let days = parse_days(&first, &last)?;
        blocking(move || ledger.records(&pool, days, max_count as usize)).await
    }
}

fn parse_days(first: &str, last: &str) -> Result<RangeInclusive<Date>> {
    Ok(parse_day(first)?..=parse_day(last)?)
}

fn parse_day(text: &str) -> Result<Date> {
    text.parse()
        .map_err(|error: jiff::Error| Error::invalid(&error).with_source(error))
}
