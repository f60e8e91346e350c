//! How each tool is described to a model. A client sends all this with every prompt, so it is short.

use serde_json::{Map, Value, json};

use super::Tool;

/// One argument of a tool.
struct Argument {
    name: &'static str,
    kind: Kind,
    is_required: bool,
    description: &'static str,
}

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Texts,
    Flag,
    /// An integer with this minimum.
    Number(u8),
    Edits,
}

const fn required(name: &'static str, kind: Kind, description: &'static str) -> Argument {
    Argument {
        name,
        kind,
        is_required: true,
        description,
    }
}

const fn optional(name: &'static str, kind: Kind, description: &'static str) -> Argument {
    Argument {
        is_required: false,
        ..required(name, kind, description)
    }
}

const URI: Argument = required("uri", Kind::Text, "Such as file:///srv/work/a.txt");
const TREE: Argument = required("uri", Kind::Text, "A folder, or one file");
const OFFSET: Argument = optional(
    "offset",
    Kind::Number(0),
    "Where to go on from, as a cut answer says",
);
const VERSION: Argument = optional(
    "version",
    Kind::Text,
    "Fail unless the file still has this version, which a read gave",
);
const EXCLUDE: Argument = optional("exclude", Kind::Texts, "Globs of files and folders to skip");
const INCLUDE_IGNORED: Argument = optional(
    "include_ignored",
    Kind::Flag,
    "Also search .git, and what git ignores",
);

const READ: &[Argument] = &[
    URI,
    optional("line", Kind::Number(1), "The first line to read, from 1"),
    optional("lines", Kind::Number(1), "How many lines to read"),
    OFFSET,
];
const LIST: &[Argument] = &[optional("uri", Kind::Text, "A folder"), OFFSET];
const STAT: &[Argument] = &[URI, OFFSET];
const FIND: &[Argument] = &[
    TREE,
    optional(
        "name",
        Kind::Text,
        "A glob for the name, such as *.rs, or with a / for the path below uri, such as src/**/*.rs",
    ),
    optional("ignore_case", Kind::Flag, ""),
    EXCLUDE,
    INCLUDE_IGNORED,
    OFFSET,
];
const SEARCH: &[Argument] = &[
    TREE,
    required("pattern", Kind::Text, "A regex, as ripgrep takes it"),
    optional("ignore_case", Kind::Flag, ""),
    optional("fixed_string", Kind::Flag, "The pattern is plain text"),
    optional("whole_word", Kind::Flag, ""),
    optional("context", Kind::Number(0), "Lines to show around a match"),
    optional("files_only", Kind::Flag, "Give only the URIs of the files"),
    optional(
        "include",
        Kind::Texts,
        "Globs of the only files, such as *.rs",
    ),
    EXCLUDE,
    INCLUDE_IGNORED,
    optional("include_binary", Kind::Flag, ""),
    OFFSET,
];
const EDIT: &[Argument] = &[
    URI,
    required("edits", Kind::Edits, "They are made in order"),
    VERSION,
];
const WRITE: &[Argument] = &[
    URI,
    required("text", Kind::Text, ""),
    optional("append", Kind::Flag, ""),
    optional("create_only", Kind::Flag, "Fail if it exists"),
    VERSION,
];
const TRANSFER: &[Argument] = &[
    required("source", Kind::Text, "A URI"),
    required(
        "destination",
        Kind::Text,
        "The new URI, or with a / at its end the folder to put it in",
    ),
];
const DELETE: &[Argument] = &[URI, optional("recursive", Kind::Flag, "")];

impl Tool {
    /// Returns the tool's entry in the response to `tools/list`.
    pub fn definition(self) -> Value {
        let arguments = self.arguments();
        let properties = arguments.iter().map(|it| (it.name.to_owned(), it.schema()));
        let required = arguments.iter().filter(|it| it.is_required);
        json!({
            "name": self.name(),
            "description": self.description(),
            "inputSchema": {
                "type": "object",
                "properties": properties.collect::<Map<_, _>>(),
                "required": required.map(|it| it.name).collect::<Value>(),
                "additionalProperties": false,
            },
            // A scheme may be another service, so `openWorldHint` keeps its default, which is true.
            "annotations": {
                "readOnlyHint": self.is_read_only(),
                "destructiveHint":
                    matches!(self, Self::Edit | Self::Write | Self::Move | Self::Delete),
                "idempotentHint": self.is_read_only() || matches!(self, Self::Mkdir | Self::Delete),
            },
        })
    }

    pub(super) fn argument_names(self) -> Vec<&'static str> {
        self.arguments().iter().map(|it| it.name).collect()
    }

    fn arguments(self) -> &'static [Argument] {
        match self {
            Self::Read => READ,
            Self::List => LIST,
            Self::Stat => STAT,
            Self::Find => FIND,
            Self::Search => SEARCH,
            Self::Edit => EDIT,
            Self::Write => WRITE,
            Self::Mkdir => &[URI],
            Self::Move | Self::Copy => TRANSFER,
            Self::Delete => DELETE,
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Read => {
                "Read a text, some of its lines, or an image. A note in [brackets] is not part of \
                 the file."
            }
            Self::List => {
                "List a folder. A name that ends in / is a folder. Put a name after the folder's \
                 URI just as it is listed. With no uri, show where you may work."
            }
            Self::Stat => {
                "Show a resource's kind, size, time and version. On a scheme's root, also show what \
                 the scheme can do, and the manifest for creating a record."
            }
            Self::Find => {
                "Find files and folders by name, at any depth. Gives a URI on each line, and skips \
                 what git ignores."
            }
            Self::Search => {
                "Search the text of files, at any depth. Gives URI:LINE:TEXT for each matching \
                 line, and skips binary files and what git ignores."
            }
            Self::Edit => {
                "Replace pieces of a text file, and show the diff. Each `old` must be in the file \
                 exactly once. All edits are made or none is. Line endings are kept, and so are \
                 other writers' changes."
            }
            Self::Write => {
                "Create a file, replace all of its text, or append to it. To change part of one, \
                 use ahp_edit."
            }
            Self::Mkdir => "Make a folder, and the folders above it.",
            Self::Move => {
                "Move or rename a file or a folder within its scheme. It never replaces anything."
            }
            Self::Copy => {
                "Copy a file, to another scheme too, or a folder within its scheme. It never \
                 replaces anything."
            }
            Self::Delete => "Delete a resource; a folder that is not empty only when recursive.",
        }
    }
}

impl Argument {
    fn schema(&self) -> Value {
        let mut schema = match self.kind {
            Kind::Text => json!({ "type": "string" }),
            Kind::Texts => json!({ "type": "array", "items": { "type": "string" } }),
            Kind::Flag => json!({ "type": "boolean" }),
            Kind::Number(minimum) => json!({ "type": "integer", "minimum": minimum }),
            Kind::Edits => json!({
                "type": "array",
                "minItems": 1,
                "items": {
                    "type": "object",
                    "properties": { "old": { "type": "string" }, "new": { "type": "string" } },
                    "required": ["old", "new"],
                    "additionalProperties": false,
                },
            }),
        };
        if !self.description.is_empty() {
            schema["description"] = self.description.into();
        }
        schema
    }
}
