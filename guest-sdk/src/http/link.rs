//! Reading the `Link` header of RFC 8288, such as `<?page=2>; rel="next", <?page=9>; rel="last"`.

/// Returns the target of the first link in `header` that has this relation.
pub fn find<'a>(header: &'a str, relation: &str) -> Option<&'a str> {
    let mut rest = header;
    loop {
        let (target, following) = rest.split_once('<')?.1.split_once('>')?;
        let (mut parameters, next_link) = split_unquoted(following, ',');

        while !parameters.is_empty() {
            let (parameter, others) = split_unquoted(parameters, ';');
            if names_relation(parameter, relation) {
                return Some(target);
            }
            parameters = others;
        }
        rest = next_link;
    }
}

/// Returns whether `parameter` is a `rel` whose list of relations has `relation`.
fn names_relation(parameter: &str, relation: &str) -> bool {
    let Some((name, value)) = parameter.split_once('=') else {
        return false;
    };
    let mut relations = value.trim().trim_matches('"').split_ascii_whitespace();
    name.trim().eq_ignore_ascii_case("rel")
        && relations.any(|other| other.eq_ignore_ascii_case(relation))
}

/// Splits `text` at the first `separator` outside quotes. With none, the second half is empty.
fn split_unquoted(text: &str, separator: char) -> (&str, &str) {
    let mut is_quoted = false;
    let mut characters = text.char_indices();
    while let Some((index, character)) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => {
                characters.next();
            }
            _ if character == separator && !is_quoted => {
                return (&text[..index], &text[index + 1..]);
            }
            _ => {}
        }
    }
    (text, "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_link_is_found_in_every_spelling() {
        for header in [
            r#"<b>; rel="next""#,
            r#"<a>; rel="prev",<b>;REL=Next"#,
            r#"<a?x=1,2;3>; rel=last, <b>; type="x"; rel="last next""#,
            r#"<a>; title="x\", <c>; rel=next", <b>; rel = "next""#,
        ] {
            assert_eq!(find(header, "next"), Some("b"), "{header}");
        }
    }

    #[test]
    fn no_other_link_is_taken_for_it() {
        for header in ["", "<a", "<a>", "<a>; rel=nextish", "<a>; rev=next"] {
            assert_eq!(find(header, "next"), None, "{header}");
        }
    }
}
