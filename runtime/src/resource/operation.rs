/// The two groups that a grant can name instead of one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Group {
    Read,
    Write,
}

impl Group {
    pub fn word(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Get,
    List,
    Resolve,
    Watch,
    Put,
    Delete,
    Mkdir,
    Move,
    Copy,
    Request,
}

impl Operation {
    /// In the order in which they are advertised.
    pub const ALL: [Self; 10] = [
        Self::Get,
        Self::List,
        Self::Resolve,
        Self::Watch,
        Self::Put,
        Self::Delete,
        Self::Mkdir,
        Self::Move,
        Self::Copy,
        Self::Request,
    ];

    /// What a grant calls it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Resolve => "resolve",
            Self::Watch => "watch",
            Self::Put => "put",
            Self::Delete => "delete",
            Self::Mkdir => "mkdir",
            Self::Move => "move",
            Self::Copy => "copy",
            Self::Request => "request",
        }
    }

    pub fn from_word(word: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|operation| operation.word() == word)
    }

    pub fn group(self) -> Group {
        match self {
            Self::Get | Self::List | Self::Resolve | Self::Watch => Group::Read,
            _ => Group::Write,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Operations(u16);

impl Operations {
    pub fn contains(self, operation: Operation) -> bool {
        self.0 & (1 << operation as u16) != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Operation> {
        Operation::ALL
            .into_iter()
            .filter(move |&operation| self.contains(operation))
    }

    pub fn words(self) -> Vec<&'static str> {
        self.iter().map(Operation::word).collect()
    }
}

impl FromIterator<Operation> for Operations {
    fn from_iter<I: IntoIterator<Item = Operation>>(operations: I) -> Self {
        Self(
            operations
                .into_iter()
                .fold(0, |bits, operation| bits | 1 << operation as u16),
        )
    }
}
