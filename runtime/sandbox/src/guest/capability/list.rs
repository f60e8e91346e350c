//! The macro that makes, from the one list of capabilities, the types that hold a part of each.
//!
//! It takes a macro to put every capability's keys in one struct. With serde's `flatten`, an
//! unknown key would no longer be refused.

/// Defines `CAPABILITIES`, `Allow`, `PluginStates` and `InstanceStates`. An entry has this form,
/// and either state may be left out:
///
/// ```text
/// module::Capability { key: Type, ... } per_plugin State per_instance State;
/// ```
///
/// The states are types of that module, and implement `PerPlugin` and `PerInstance`. Each is kept
/// in a field that has the module's name.
macro_rules! capabilities {
    ($(
        $module:ident::$capability:ident { $($key:ident: $type:ty),* }
        $(per_plugin $plugin_state:ident)?
        $(per_instance $instance_state:ident)?;
    )*) => {
        /// Every capability.
        pub(super) static CAPABILITIES: &[&dyn Capability] = &[$(&$module::$capability),*];

        /// The `[plugins.allow]` table, which has the keys of every capability.
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Allow {
            $($($key: $type,)*)*
        }

        impl Allow {
            /// Returns the capabilities that have a key set, and those that have no key to set.
            pub(super) fn capabilities_in_effect(&self) -> Vec<&'static dyn Capability> {
                let unset = Self::default();
                let mut in_effect: Vec<&dyn Capability> = Vec::new();
                $(
                    let is_set: &[bool] = &[$(self.$key != unset.$key),*];
                    if is_set.is_empty() || is_set.contains(&true) {
                        in_effect.push(&$module::$capability);
                    }
                )*
                in_effect
            }
        }

        /// What the capabilities keep for one plugin.
        pub(super) struct PluginStates {
            $($(pub $module: $module::$plugin_state,)?)*
        }

        impl PluginStates {
            pub fn load(
                allow: &Allow,
                limits: &ProviderLimits,
                services: &Services,
            ) -> Result<Self> {
                Ok(Self {
                    $($($module: $module::$plugin_state::load(allow, limits, services)?,)?)*
                })
            }
        }

        /// What the capabilities keep for one instance.
        pub(super) struct InstanceStates {
            $($($module: $module::$instance_state,)?)*
        }

        impl InstanceStates {
            pub fn new(grants: &Arc<PluginGrants>) -> Self {
                Self {
                    $($($module: <$module::$instance_state as PerInstance>::new(grants),)?)*
                }
            }
        }
    };
}

pub(super) use capabilities;
