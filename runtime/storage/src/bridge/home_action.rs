//! Which of a person's `home:` grants each call of the bridge needs.

use alcove_core::resource::Operation;

/// A call of the bridge, in as much detail as a `home:` grant can tell apart.
#[derive(Clone, Copy)]
pub enum HomeAction {
    Read,
    Stat,
    /// A stat that prepares a change, by a provider that never shows the caller what it found.
    StatForChange,
    List,
    Watch,
    Write,
    Delete,
    Mkdir,
    Move,
    Copy,
}

impl HomeAction {
    /// Returns whether the action can change a Home.
    pub fn changes(self) -> bool {
        !matches!(
            self,
            Self::Read | Self::Stat | Self::StatForChange | Self::List | Self::Watch
        )
    }

    /// Returns the operation on `home:` that the action amounts to.
    pub fn operation(self) -> Operation {
        self.granted_by()[0]
    }

    /// Returns the operation by which a policy denies the action, whichever grant covers it.
    pub(super) fn denied_as(self) -> Option<Operation> {
        match self {
            Self::StatForChange => None,
            Self::Watch => Some(Operation::Watch),
            _ => Some(self.operation()),
        }
    }

    /// Returns the operations whose grant allows the action, with [`Self::operation`] first.
    ///
    /// Any one of them is enough. Most operations must look at a file before they act on it, and a
    /// watch must list its tree, so their grants cover those steps too.
    pub(super) fn granted_by(self) -> &'static [Operation] {
        use Operation::{Copy, Delete, Get, List, Mkdir, Move, Put, Resolve, Watch};

        match self {
            Self::Read => &[Get],
            Self::Stat | Self::StatForChange => {
                &[Resolve, Get, List, Watch, Put, Delete, Move, Copy]
            }
            Self::List | Self::Watch => &[List, Watch],
            Self::Write => &[Put],
            Self::Delete => &[Delete],
            Self::Mkdir => &[Mkdir],
            Self::Move => &[Move],
            Self::Copy => &[Copy],
        }
    }
}
