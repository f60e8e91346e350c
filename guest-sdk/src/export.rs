//! The macro that turns a provider type into a component's exports.

/// Exports a provider, with exactly the operations that are listed, and writes its declaration.
///
/// ```
/// # use alcove_guest::*;
/// # #[derive(Default)]
/// # struct Notes;
/// # impl Read for Notes {
/// #     fn read(&mut self, _: &Caller, _: &Uri) -> Result<Content> { Ok("".into()) }
/// # }
/// # impl Watch for Notes {}
/// alcove_guest::export!(Notes: Read, Watch; schemes = ["notes"], stateless, asks = ["home"]);
/// ```
///
/// The build fails if the list lacks `Read`, or names a trait that the type does not implement.
/// A trait of [`crate::streaming`] or [`crate::search`] is listed by its bare name, beside the trait
/// that it extends. Each instance creates its provider with `Default`, at its first call.
///
/// The declaration follows the `;`. Its parts are optional, and come in this order:
///
/// - `schemes` lists the schemes that the provider serves. The default is the stem of the
///   component's file name.
/// - `stateless` promises that the provider keeps nothing in memory between calls, so the host may
///   run several instances of it.
/// - `local_queries` promises that a URI's query reads only that resource and what is below it.
///   Without it, the host refuses any query of a caller who may reach only some paths.
/// - `asks` lists the capabilities that the provider wants. They are shown to the operator, who
///   alone can grant them. Each is `home`, `caller_home`, `team:<name>`, `dir:<guest path>`,
///   `dir-write:<guest path>`, `env:<NAME>`, `http:<origin>`, `resource:<URI>` or
///   `resource-write:<URI>`. In the last three, `config.<key>` stands for the value of that key,
///   and asks for nothing while the key is not set.
/// - `config_schema` is the JSON Schema that the host checks the plugin's `config` against. Give a
///   string literal, or `include_str!("config.schema.json")`.
///
/// ```
/// # use alcove_guest::*;
/// # #[derive(Default)]
/// # struct T;
/// # impl Read for T {
/// #     fn read(&mut self, _: &Caller, _: &Uri) -> Result<Content> { Ok("".into()) }
/// # }
/// alcove_guest::export!(
///     T: Read;
///     asks = ["http:config.url"],
///     config_schema = r#"{ "required": ["url"] }"#
/// );
/// ```
#[macro_export]
macro_rules! export {
    ($provider:ty: $($operation:ident),+ $(; $($declaration:tt)*)?) => {
        const _: () = {
            // A macro's items can hide the author's, so none of them has a likely name.
            struct AlcoveExport;

            impl $crate::abi::Export for AlcoveExport {
                type Provider = $provider;

                fn borrow<AlcoveOutput>(
                    f: impl FnOnce(&mut Self::Provider) -> AlcoveOutput,
                ) -> AlcoveOutput {
                    type AlcoveProvider = <AlcoveExport as $crate::abi::Export>::Provider;
                    ::std::thread_local! {
                        static PROVIDER: ::std::cell::RefCell<AlcoveProvider> =
                            ::std::default::Default::default();
                    }
                    PROVIDER.with_borrow_mut(f)
                }
            }

            $crate::abi::check_exports(&[$(stringify!($operation)),+]);
            $($crate::export!(@operation $operation AlcoveExport);)+
            $crate::export!(@declare ["version = 1\n"] $($($declaration)*)?);
        };
    };

    // `@operation` maps a trait to its module in `abi::generated` and to that module's export
    // macro.
    (@operation Read $type:ident) => {
        $crate::export!(@link Read, reader export_reader $type)
    };
    (@operation List $type:ident) => {
        $crate::export!(@link List, lister export_lister $type)
    };
    (@operation Resolve $type:ident) => {
        $crate::export!(@link Resolve, resolver export_resolver $type)
    };
    (@operation Write $type:ident) => {
        $crate::export!(@link Write, writer export_writer $type)
    };
    (@operation Delete $type:ident) => {
        $crate::export!(@link Delete, deleter export_deleter $type)
    };
    (@operation Mkdir $type:ident) => {
        $crate::export!(@link Mkdir, directory_maker export_directory_maker $type)
    };
    (@operation MoveTo $type:ident) => {
        $crate::export!(@link MoveTo, mover export_mover $type)
    };
    (@operation CopyTo $type:ident) => {
        $crate::export!(@link CopyTo, copier export_copier $type)
    };
    (@operation Describe $type:ident) => {
        $crate::export!(@link Describe, describer export_describer $type)
    };
    (@operation Authorize $type:ident) => {
        $crate::export!(@link Authorize, authorizer export_authorizer $type)
    };
    (@operation Watch $type:ident) => {
        $crate::export!(@link Watch, watcher export_watcher $type)
    };
    (@operation ReadRange $type:ident) => {
        $crate::export!(@link streaming::ReadRange, range_reader export_range_reader $type)
    };
    (@operation WriteStream $type:ident) => {
        $crate::export!(@link streaming::WriteStream, stream_writer export_stream_writer $type)
    };
    (@operation ListPage $type:ident) => {
        $crate::export!(@link streaming::ListPage, page_lister export_page_lister $type)
    };
    (@operation SetAttributes $type:ident) => {
        $crate::export!(
            @link streaming::SetAttributes, attribute_keeper export_attribute_keeper $type
        )
    };
    (@operation ReportSpace $type:ident) => {
        $crate::export!(@link streaming::ReportSpace, space_reporter export_space_reporter $type)
    };
    (@operation Search $type:ident) => {
        $crate::export!(@link search::Search, searcher export_searcher $type)
    };
    (@operation $other:ident $type:ident) => {
        compile_error!(concat!(
            stringify!($other),
            " is none of Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo, Describe, \
             Authorize, Watch, ReadRange, WriteStream, ListPage, SetAttributes, \
             ReportSpace and Search"
        ))
    };

    // `@link` exports one interface.
    (@link $($trait:ident)::+, $module:ident $macro:ident $type:ident) => {{
        // A native build exports nothing, so it needs this bound to find a missing implementation.
        const fn implements<E: $crate::abi::Export<Provider: $crate::$($trait)::+>>() {}
        implements::<$type>();

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            $crate::abi::generated::$module::$macro!(
                $type with_types_in $crate::abi::generated::$module
            );
        };
    }};

    // `@declare` takes one part of the declaration at a time, and appends its TOML to the literals
    // in brackets. When no part is left, it puts that text in the `alcove:plugin` custom section.
    (@declare [$($toml:tt)*] schemes = [$($scheme:literal),*] $(, $($rest:tt)*)?) => {
        $crate::export!(
            @declare [$($toml)*, "schemes = [", $("'", $scheme, "',",)* "]\n"] $($($rest)*)?
        )
    };
    (@declare [$($toml:tt)*] stateless $(, $($rest:tt)*)?) => {
        $crate::export!(@declare [$($toml)*, "stateless = true\n"] $($($rest)*)?)
    };
    (@declare [$($toml:tt)*] local_queries $(, $($rest:tt)*)?) => {
        $crate::export!(@declare [$($toml)*, "local_queries = true\n"] $($($rest)*)?)
    };
    (@declare [$($toml:tt)*] asks = [$($capability:literal),*] $(, $($rest:tt)*)?) => {
        $crate::export!(
            @declare [$($toml)*, "asks = [", $("'", $capability, "',",)* "]\n"] $($($rest)*)?
        )
    };
    (@declare [$($toml:tt)*] config_schema = $schema:expr $(, $($rest:tt)*)?) => {{
        $crate::abi::check_schema($schema);
        $crate::export!(
            @declare [$($toml)*, "config_schema = '''", $schema, "'''\n"] $($($rest)*)?
        )
    }};
    (@declare [$($toml:tt)*]) => {{
        #[cfg(target_arch = "wasm32")]
        #[unsafe(link_section = "alcove:plugin")]
        static DECLARATION: [u8; concat!($($toml)*).len()] =
            *concat!($($toml)*).as_bytes().first_chunk().unwrap();
    }};
}
