//! The typed config.

#![cfg(feature = "json")]

use alcove_guest::{config_as, testing};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the tests look only at what is refused")]
struct Config {
    url: String,
    mirrors: Option<Vec<Config>>,
}

fn problem(json: &str) -> String {
    testing::set_config(json);
    config_as::<Config>().unwrap_err().to_string()
}

#[test]
fn an_error_names_the_key() {
    assert_eq!(problem("{}"), "the plugin's config: missing field `url`");
    assert_eq!(
        problem(r#"{ "url": "a", "mirrors": [{ "url": 1 }] }"#),
        "the plugin's config.mirrors[0].url: invalid type: integer `1`, expected a string"
    );
    assert!(problem(r#"{ "ulr": "a" }"#).starts_with("the plugin's config.ulr: unknown field"));
}
