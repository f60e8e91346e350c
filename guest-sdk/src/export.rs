/// Exports a provider: exactly the operations that are listed, and its declaration.
///
/// ```
/// # use alcove_guest::*;
/// # #[derive(Default)] struct Notes;
/// # impl Read for Notes { fn read(&mut self, _: &Caller, _: &Uri) -> Result<Content> { Ok("".into()) } }
/// # impl Watch for Notes {}
/// alcove_guest::export!(Notes: Read, Watch; schemes = ["notes"], stateless, asks = ["home"]);
/// ```
///
/// Each instance makes its provider with `Default`, at its first call. What follows the `;` is
/// optional, and comes in this order:
///
/// - `schemes`: what it serves. Without it, the stem of the file's name.
/// - `stateless`: it keeps nothing in memory between calls, so the host may run several instances.
/// - `asks`: the capabilities that it wants, shown to the operator, who alone can grant them.
///   Each is `home`, `caller_home`, `team:<name>`, `dir:<guest path>`, `dir-write:<guest path>`,
///   `env:<NAME>` or `http:<origin>`.
#[macro_export]
macro_rules! export {
    ($provider:ty: $($operation:ident),+ $(; $($declaration:tt)*)?) => {
        const _: () = {
            struct AlcoveExport;

            impl $crate::abi::Export for AlcoveExport {
                type Provider = $provider;

                fn with<T>(act: impl FnOnce(&mut $provider) -> T) -> T {
                    ::std::thread_local! {
                        static PROVIDER: ::std::cell::RefCell<$provider> = ::std::default::Default::default();
                    }
                    PROVIDER.with_borrow_mut(act)
                }
            }

            assert!($($crate::export!(@is_read $operation))||+, "every provider must export Read");
            $($crate::export!(@operation $operation AlcoveExport);)+
            $crate::export!(@declare ["version = 1\n"] $($($declaration)*)?);
        };
    };

    (@is_read Read) => { true };
    (@is_read $other:ident) => { false };

    (@operation Read $type:ident) => { $crate::export!(@link Read reader export_reader $type) };
    (@operation List $type:ident) => { $crate::export!(@link List lister export_lister $type) };
    (@operation Resolve $type:ident) => { $crate::export!(@link Resolve resolver export_resolver $type) };
    (@operation Write $type:ident) => { $crate::export!(@link Write writer export_writer $type) };
    (@operation Delete $type:ident) => { $crate::export!(@link Delete deleter export_deleter $type) };
    (@operation Mkdir $type:ident) => { $crate::export!(@link Mkdir directory_maker export_maker $type) };
    (@operation MoveTo $type:ident) => { $crate::export!(@link MoveTo mover export_mover $type) };
    (@operation CopyTo $type:ident) => { $crate::export!(@link CopyTo copier export_copier $type) };
    (@operation Describe $type:ident) => { $crate::export!(@link Describe describer export_describer $type) };
    (@operation Authorize $type:ident) => { $crate::export!(@link Authorize authorizer export_authorizer $type) };
    (@operation Watch $type:ident) => { $crate::export!(@link Watch watcher export_watcher $type) };
    (@operation $other:ident $type:ident) => {
        compile_error!(concat!(
            stringify!($other),
            " is none of Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo, Describe, Authorize and Watch"
        ))
    };

    (@link $trait:ident $module:ident $macro:ident $type:ident) => {{
        // So that a native build finds a missing implementation too.
        const fn implements<E: $crate::abi::Export<Provider: $crate::$trait>>() {}
        implements::<$type>();
        #[cfg(target_arch = "wasm32")]
        const _: () = { $crate::abi::exports::$module::$macro!($type with_types_in $crate::abi::exports::$module); };
    }};

    (@declare [$($text:tt)*] schemes = [$($scheme:literal),*] $(, $($rest:tt)*)?) => {
        $crate::export!(@declare [$($text)*, "schemes = [", $("'", $scheme, "',",)* "]\n"] $($($rest)*)?)
    };
    (@declare [$($text:tt)*] stateless $(, $($rest:tt)*)?) => {
        $crate::export!(@declare [$($text)*, "stateless = true\n"] $($($rest)*)?)
    };
    (@declare [$($text:tt)*] asks = [$($ask:literal),*] $(, $($rest:tt)*)?) => {
        $crate::export!(@declare [$($text)*, "asks = [", $("'", $ask, "',",)* "]\n"] $($($rest)*)?)
    };
    (@declare [$($text:tt)*]) => {{
        #[cfg(target_arch = "wasm32")]
        #[unsafe(link_section = "alcove:plugin")]
        static DECLARATION: [u8; concat!($($text)*).len()] = *concat!($($text)*).as_bytes().first_chunk().unwrap();
    }};
}
