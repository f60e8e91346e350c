//! The verbs whose answers tell of other resources than their own, for a caller with rules by path.

use alcove_core::access::{HOME_SCHEME, Reach};
use alcove_core::resource::{
    Call, Confinement, Error, ErrorKind, Kind, Metadata, Operation, Page, Reply, Result, Store,
    Uri, Verb, sort_entries,
};
use alcove_core::sync::{Reserved, blocking};

use super::Host;
use super::cursors::{Cursors, unknown_cursor};
use super::gate::{Ground, Pass};
use super::sieve::Sieve;

/// One such request, which has passed the gate.
pub(super) struct Confined<'a> {
    pub host: &'a Host,
    pub store: &'a dyn Store,
    pub call: &'a Call,
    pub uri: &'a Uri,
    pub sieve: Sieve,
}

impl Host {
    /// Has `store` carry out a verb, and leaves in its reply only what the caller may know.
    pub(super) async fn perform_within_reach(
        &self,
        call: &Call,
        store: &dyn Store,
        uri: &Uri,
        verb: Verb,
        pass: Pass,
    ) -> Result<Reply> {
        if !needs_sieve(call, uri, &verb) {
            return store.perform(call, uri, verb).await;
        }
        let confined = Confined {
            host: self,
            store,
            call,
            uri,
            sieve: Sieve::new(&call.caller, &store.description(), uri, pass),
        };
        // It is boxed, or each small read would allocate and copy room for it.
        Box::pin(confined.perform(verb)).await
    }
}

fn needs_sieve(call: &Call, uri: &Uri, verb: &Verb) -> bool {
    match verb {
        // The rules may have gone since the page before, whose cursor only the host can read.
        Verb::ListPage(page) if page.cursor.as_deref().is_some_and(Cursors::recognizes) => true,
        Verb::List
        | Verb::ListPage(_)
        | Verb::Search(_)
        | Verb::Scan(_)
        | Verb::Resolve { .. }
        | Verb::Space => call.caller.access().has_path_rules(uri.scheme()),
        _ => false,
    }
}

impl Confined<'_> {
    async fn perform(self, verb: Verb) -> Result<Reply> {
        let operation = verb.operation();
        let reply = match verb {
            Verb::List => self.list().await,
            // A publishing client is asked only once, so its listing comes whole.
            Verb::ListPage(request) if !self.host.serves(self.uri) => match request.cursor {
                None => self.list().await,
                Some(_) => Err(unknown_cursor()),
            },
            Verb::ListPage(request) => self.list_page(request).await.map(Reply::Page),
            Verb::Search(_) => self.search(verb).await.map(Reply::Page),
            Verb::Scan(scan) => {
                let verb = Verb::Scan(self.sieve.confine(scan));
                self.store.perform(self.call, self.uri, verb).await
            }
            Verb::Space if !self.may_measure() => Ok(Reply::Space(None)),
            Verb::Resolve { .. } => self.resolve(verb).await.map(Reply::Metadata),
            _ => self.store.perform(self.call, self.uri, verb).await,
        };

        // Of a name on the way down, the caller may learn only whether it is a folder.
        match reply {
            Err(error) if self.is_way_down() && !error.is(ErrorKind::Failed) => {
                Err(self.refusal(operation))
            }
            reply => reply,
        }
    }

    /// Asks the store on one of the pass's grounds, for an answer that goes through the sieve.
    pub async fn ask_on(&self, ground: Ground, verb: Verb) -> Result<Reply> {
        let call = Call {
            client_gone: self.call.client_gone.clone(),
            is_cut_to_grants: ground == Ground::Grants,
            ..Call::new(self.call.caller.clone(), self.call.budget.clone())
        };
        self.store.perform(&call, self.uri, verb).await
    }

    async fn list(&self) -> Result<Reply> {
        let mut listing = Reserved::<Vec<_>>::default();
        for ground in self.sieve.pass().grounds() {
            let listed = self.ask_on(ground, Verb::List).await?.into_entries()?;
            listing.reservation.merge(listed.reservation);

            let mut entries = self.sieve.keep_listed(ground, listed.value).await?;
            if !listing.value.is_empty() {
                entries.append(&mut listing.value);
                entries = blocking(move || {
                    sort_entries(&mut entries);
                    Ok(entries)
                })
                .await?;
            }
            listing.value = entries;
        }
        Ok(Reply::Entries(listing))
    }

    /// Keeps the candidates that a listing of their folder would show.
    async fn search(&self, verb: Verb) -> Result<Reserved<Page>> {
        let ground = self.sieve.pass().ground();
        let mut page = self.ask_on(ground, verb).await?.into_page()?;

        let candidates = std::mem::take(&mut page.value.entries);
        let kept = self.sieve.keep_detailed(ground, candidates).await?;
        page.value.entries = kept.into_iter().map(|(_, entry)| entry).collect();
        Ok(page)
    }

    async fn resolve(&self, verb: Verb) -> Result<Metadata> {
        let refusal = || self.refusal(Operation::Resolve);
        if self.is_way_down() {
            let follow_links = true;
            return match self
                .ask_for_metadata(Verb::Resolve { follow_links })
                .await?
                .kind
            {
                Kind::Directory => Ok(Metadata::new(self.uri.to_string(), Kind::Directory)),
                _ => Err(refusal()),
            };
        }

        let metadata = self.ask_for_metadata(verb).await?;
        let may_have_aliases = self.store.description().confinement == Confinement::MayHaveAliases;
        if metadata.kind != Kind::Directory && !may_have_aliases {
            return Ok(metadata);
        }

        let canonical = self.host.parse_uri(&metadata.uri).map_err(|_| refusal())?;
        if may_have_aliases && !canonical.has_names_of(self.uri) {
            self.host
                .admit_canonical(self.call, Operation::Resolve, &canonical)
                .await?;
        }
        Ok(self.sieve.stripped_metadata(metadata, &canonical))
    }

    async fn ask_for_metadata(&self, verb: Verb) -> Result<Metadata> {
        let ground = self.sieve.pass().ground();
        self.ask_on(ground, verb).await?.into_metadata()
    }

    /// The room that is used counts all of a disk, a Home or a scheme, so it would tell of whatever
    /// is hidden there. A policy does not count, or one glob would take it from everybody.
    fn may_measure(&self) -> bool {
        let scheme = self.uri.scheme();
        let team = match scheme {
            HOME_SCHEME => self.uri.authority(),
            _ => "",
        };
        let held = self.sieve.pass().access(self.sieve.access()).as_held();
        !self.is_way_down()
            && Uri::from_parts(scheme, team, &[])
                .is_some_and(|top| held.allows_tree(Operation::Resolve, &top))
    }

    fn is_way_down(&self) -> bool {
        self.sieve.pass().reach() == Reach::WayDown
    }

    fn refusal(&self, operation: Operation) -> Error {
        self.sieve.access().refusal(operation, self.uri.scheme())
    }
}
