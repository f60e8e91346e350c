//! The usage ledger, for the bundled usage provider alone.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::civil::Date;

use crate::abi::{ledger, types};
use crate::guest::Guest;
use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use alcove_storage::usage::Ledger;

impl Guest {
    fn ledger(&self) -> Result<Arc<Ledger>> {
        self.grants
            .private(crate::Privilege::Ledger, &self.grants.services.ledger)
            .cloned()
    }
}

fn days(first: &str, last: &str) -> Result<RangeInclusive<Date>> {
    Ok(first.parse().map_err(Error::invalid)?..=last.parse().map_err(Error::invalid)?)
}

impl ledger::Host for Guest {
    async fn today(&mut self) -> Result<String, types::Error> {
        Ok(self.ledger()?.today().to_string())
    }

    async fn pools(&mut self) -> Result<Vec<String>, types::Error> {
        let ledger = self.ledger()?;
        Ok(blocking(move || ledger.pools()).await?)
    }

    async fn total(
        &mut self,
        pool: String,
        first: String,
        last: String,
    ) -> Result<Vec<(String, f64)>, types::Error> {
        let (ledger, days) = (self.ledger()?, days(&first, &last)?);
        let total = blocking(move || ledger.total(&pool, days)).await?;
        Ok(total
            .measures()
            .map(|(name, amount)| (name.to_owned(), amount))
            .collect())
    }

    async fn records(
        &mut self,
        pool: String,
        first: String,
        last: String,
        most: u32,
    ) -> Result<Vec<String>, types::Error> {
        let (ledger, days) = (self.ledger()?, days(&first, &last)?);
        Ok(blocking(move || ledger.records(&pool, days, most as usize)).await?)
    }
}
