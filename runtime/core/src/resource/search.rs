//! What a search asks of a store that can search for itself.

use super::PageRequest;

/// The text that a file must hold.
#[derive(Clone, Debug)]
pub struct TextQuery {
    pub text: String,
    pub match_case: bool,
    pub whole_word: bool,
    pub is_regex: bool,
}

/// Asks for one page of the files that may hold a text.
#[derive(Clone, Debug)]
pub struct SearchRequest {
    pub query: TextQuery,
    pub page: PageRequest,
}
