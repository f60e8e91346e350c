//! Tests that a plugin's `config` is held to the schema that it declares.

use crate::support::*;

/// Saves a provider that declares `schema`, as `strict.wasm`.
fn save_with_schema(site: &Site, schema: &str) {
    let section = format!("version = 1\nconfig_schema = '{schema}'");
    let plugin = Wat {
        component: &format!("(@custom \"alcove:plugin\" {section:?})"),
        ..Wat::default()
    };
    plugin.save(site, "strict");
}

#[test]
fn a_config_that_does_not_fit_stops_the_start_and_is_not_quoted() {
    let site = Site::new();
    let schema = json!({
        "required": ["port"],
        "additionalProperties": false,
        "properties": { "port": { "type": "integer", "title": "The port" } },
    });
    save_with_schema(&site, &schema.to_string());

    for (config, cause) in [
        ("{}", "config.port is missing (The port): set it"),
        ("{ port = 'hunter2' }", "config.port does not fit"),
        ("{ port = 1, prot = 'hunter2' }", "config.prot is no key"),
    ] {
        site.configure(&format!(
            "plugins = [{{ source = 'strict.wasm', config = {config} }}]"
        ));
        let message = site.run_failing("alcove serve --check");

        assert_has(&message, "strict.wasm");
        assert_has(&message, cause);
        assert!(!message.contains("hunter2"), "{message}");
    }

    site.configure("plugins = [{ source = 'strict.wasm', config.port = 1 }]");
    assert_has(&site.run("alcove serve --check"), "ok");
}

#[test]
fn a_schema_has_the_bounds_of_a_manifest() {
    let site = Site::new();
    site.configure("plugins = ['strict.wasm']");

    for (schema, cause) in [
        ("{", "is not JSON"),
        (r##"{ "$ref": "#" }"##, "cycle"),
        (r#"{ "$ref": "other.json" }"#, "no pointer into itself"),
        (r#"{ "unevaluatedProperties": false }"#, "no bound"),
        (r#"{ "type": "text" }"#, "not a usable JSON Schema"),
    ] {
        save_with_schema(&site, schema);
        let message = site.run_failing("alcove serve --check");

        assert_has(&message, "config_schema");
        assert_has(&message, cause);
    }
}

#[test]
fn a_bundled_provider_still_loads_with_a_key_that_it_does_not_know() {
    let site = Site::new();
    site.configure(
        "plugins = [
            { source = 'builtin:mem', config.note = 1 },
            { source = 'builtin:zip', config.note = 1 },
            { source = 'builtin:computer', config.note = 1 },
            { source = 'builtin:home', config.note = 1, allow.caller_home = true },
            { source = 'builtin:bot', config.note = 1, allow.home = true },
        ]",
    );

    assert_has(&site.run("alcove serve --check"), "5 plugins load");
}

#[test]
fn a_root_that_is_no_uri_is_named_and_not_quoted() {
    let site = Site::new();
    site.configure("plugins = [{ source = 'builtin:zip', config.root = '/hunter2' }]");

    let message = site.run_failing("alcove serve --check");

    assert_has(&message, "config.root: it is not a URI");
    assert!(!message.contains("hunter2"), "{message}");
}
