//! What a provider tells clients about a scheme, and the names of the operations.

/// An operation on a resource, named as it is in a grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Reading a resource's content.
    Get,
    /// Listing a directory.
    List,
    /// Looking up a resource's metadata.
    Resolve,
    /// Watching for changes.
    Watch,
    /// Writing a resource's content.
    Put,
    /// Deleting a resource.
    Delete,
    /// Creating a directory.
    Mkdir,
    /// Moving a resource.
    Move,
    /// Copying a resource.
    Copy,
}

impl Operation {
    /// Returns the operation's name in a grant, such as the `get` of `notes:get`.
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
        }
    }
}

/// What clients are told about a scheme.
#[derive(Clone, Debug)]
pub struct Description {
    pub(crate) title: String,
    pub(crate) summary: Option<String>,
    pub(crate) is_records: bool,
    pub(crate) omits: Vec<Operation>,
    pub(crate) manifest: Option<String>,
}

impl Description {
    /// Describes a scheme of files and directories.
    pub fn tree(title: &str) -> Self {
        Self {
            title: title.to_owned(),
            summary: None,
            is_records: false,
            omits: Vec::new(),
            manifest: None,
        }
    }

    /// Describes a scheme of records, which are addressed as `<scheme>://<id>`.
    ///
    /// The host reads `<scheme>:/<id>` as the same URI, and refuses a splice.
    pub fn records(title: &str) -> Self {
        Self {
            is_records: true,
            ..Self::tree(title)
        }
    }

    /// Sets a one-line summary of the scheme. By default there is none.
    pub fn summary(mut self, summary: &str) -> Self {
        self.summary = Some(summary.to_owned());
        self
    }

    /// Sets the JSON Schema that the host checks a write to the scheme's root against. By default
    /// there is none.
    pub fn manifest(mut self, schema: impl ToString) -> Self {
        self.manifest = Some(schema.to_string());
        self
    }

    /// Leaves an operation out of this scheme, although the component exports it for another. By
    /// default a scheme has every exported operation.
    pub fn omit(mut self, operation: Operation) -> Self {
        self.omits.push(operation);
        self
    }
}
