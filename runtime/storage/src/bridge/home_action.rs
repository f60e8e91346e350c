//! Which of a person's `home:` grants each call of the bridge needs.

use alcove_core::resource::{Caller, Error, Operation, Result};

/// A call of the bridge, in as much detail as a `home:` grant can tell apart.
#[derive(Clone, Copy)]
pub enum HomeAction {
    Read,
    Stat,
    List,
    Write,
    Delete,
    Mkdir,
    Move,
    Copy,
}

impl HomeAction {
    /// Returns whether the action can change a Home.
    pub fn changes(self) -> bool {
        !matches!(self, Self::Read | Self::Stat | Self::List)
    }

    /// Returns the operation on `home:` that the action amounts to.
    pub fn operation(self) -> Operation {
        self.granted_by()[0]
    }

    /// Refuses the action unless the caller's `home:` grants cover it.
    pub(super) fn check_grant(self, caller: &Caller) -> Result<()> {
        let is_granted = |operation: &Operation| caller.can("home", operation.as_str());
        if self.granted_by().iter().any(is_granted) {
            return Ok(());
        }

        let person = caller.id().unwrap_or_default();
        Err(Error::not_granted(person, "home", self.operation()))
    }

    /// Returns the operations whose grant allows the action, with its own operation first.
    ///
    /// Any one of them is enough. Most operations must look at a file before they act on it, and a
    /// watch must list its tree, so their grants cover those steps too.
    fn granted_by(self) -> &'static [Operation] {
        use Operation::{Copy, Delete, Get, List, Mkdir, Move, Put, Resolve, Watch};

        match self {
            Self::Read => &[Get],
            Self::Stat => &[Resolve, Get, List, Watch, Put, Delete, Move, Copy],
            Self::List => &[List, Watch],
            Self::Write => &[Put],
            Self::Delete => &[Delete],
            Self::Mkdir => &[Mkdir],
            Self::Move => &[Move],
            Self::Copy => &[Copy],
        }
    }
}
