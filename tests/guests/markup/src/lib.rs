//! A test provider whose every string is markup, for the tests of the console.
//!
//! `markup:` is a tree that can only be read and listed. `markup-forms:` is a scheme of records
//! whose manifest has each kind of field. Any of their markup, if it ran, would set `window.ran`.

mod forms;
mod tree;

use alcove_guest::{
    Caller, Condition, Content, Delete, Describe, Description, Entry, List, Operation, Read,
    Result, Uri, Write,
};

use self::forms::Forms;

/// It ends an attribute and opens an element. It has no slash, so that it can be a file's name.
const MARKUP: &str = r#""'><img id=injected src=x onerror=window.ran=1>"#;

const FORMS_SCHEME: &str = "markup-forms";

#[derive(Default)]
struct Markup {
    forms: Forms,
}

alcove_guest::export!(
    Markup: Read, List, Write, Delete, Describe;
    schemes = ["markup", "markup-forms"],
    asks = ["dir:/<img id=injected src=x onerror=window.ran=1>"]
);

impl Read for Markup {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        match uri.scheme() {
            FORMS_SCHEME => self.forms.read(uri),
            _ => tree::read(uri),
        }
    }
}

impl List for Markup {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        match uri.scheme() {
            FORMS_SCHEME => Ok(self.forms.list()),
            _ => tree::list(uri),
        }
    }
}

impl Write for Markup {
    fn write(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()> {
        self.forms.write(uri, &content.data, condition)
    }
}

impl Delete for Markup {
    fn delete(&mut self, _caller: &Caller, uri: &Uri, _recursive: bool) -> Result<()> {
        self.forms.delete(uri)
    }
}

impl Describe for Markup {
    fn describe(&mut self, scheme: &str) -> Description {
        let description = match scheme {
            FORMS_SCHEME => Description::records(MARKUP).manifest(forms::manifest()),
            _ => Description::tree(MARKUP)
                .omit(Operation::Put)
                .omit(Operation::Delete),
        };
        description.summary(MARKUP)
    }
}
