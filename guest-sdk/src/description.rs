/// An operation, by the word that a grant uses for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// A read.
    Get,
    /// A listing.
    List,
    /// A resolve.
    Resolve,
    /// A watch.
    Watch,
    /// A write.
    Put,
    /// A delete.
    Delete,
    /// A mkdir.
    Mkdir,
    /// A move.
    Move,
    /// A copy.
    Copy,
}

impl Operation {
    /// Such as `get`.
    pub fn word(self) -> &'static str {
        [
            "get", "list", "resolve", "watch", "put", "delete", "mkdir", "move", "copy",
        ][self as usize]
    }
}

/// What clients are told of a scheme.
#[derive(Clone, Debug)]
pub struct Description {
    pub(crate) title: String,
    pub(crate) summary: Option<String>,
    pub(crate) is_records: bool,
    pub(crate) omits: Vec<Operation>,
    pub(crate) manifest: Option<String>,
}

impl Description {
    /// A scheme of files and directories.
    pub fn tree(title: &str) -> Self {
        Self {
            title: title.to_owned(),
            summary: None,
            is_records: false,
            omits: Vec::new(),
            manifest: None,
        }
    }

    /// A scheme addressed as `<scheme>://<id>`. The host reads `<scheme>:/<id>` as the same URI,
    /// and refuses a splice.
    pub fn records(title: &str) -> Self {
        Self {
            is_records: true,
            ..Self::tree(title)
        }
    }

    /// One line about it.
    pub fn summary(self, summary: &str) -> Self {
        Self {
            summary: Some(summary.to_owned()),
            ..self
        }
    }

    /// The JSON Schema that the host holds a write to the scheme's root against.
    pub fn manifest(self, schema: impl ToString) -> Self {
        Self {
            manifest: Some(schema.to_string()),
            ..self
        }
    }

    /// Leaves out of this scheme an operation that the component exports for another.
    pub fn omit(mut self, operation: Operation) -> Self {
        self.omits.push(operation);
        self
    }
}
