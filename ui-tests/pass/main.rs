//! Programs that must compile without a warning, under pedantic clippy too.
//! They are modules of one test, which builds much sooner than a binary for each.

#![deny(warnings, clippy::pedantic)]
#![forbid(unsafe_code)]

mod arguments_named_like_keys;
mod async_trait_with_instrument;
mod bare_keys;
mod blocking;
mod borrowed_error;
mod boxed_error;
mod breaker_keys;
mod classified_response;
mod closures_with_types;
mod const_reference_to_a_static;
mod constant_settings;
mod derive_deprecated;
mod derive_with_generics;
mod diverging_body;
mod every_setting;
mod extreme_settings;
mod hedge_with_owned_arguments;
mod hooks_on_self;
mod inherited_values_give_way;
mod instrument_below;
mod items_in_the_body;
mod keys_turned_off;
mod lazy_limiter;
mod lazy_policy_with_mut;
mod mut_argument_not_sync;
mod no_prelude;
mod not_send;
mod one_line_body;
mod other_attributes;
mod policy_from_a_function;
mod policy_in_a_field;
mod policy_in_an_array;
mod policy_in_moved_self;
mod recursion;
mod renamed_crate;
mod repeatable_values;
mod result_outlives_mut_self;
mod shadowed_prelude;
mod static_policy;
mod streams;
mod unused_arguments;

#[test]
fn each_file_is_a_module() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/pass")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let is_listed = include_str!("main.rs").contains(&format!("\nmod {name};"));
        assert!(is_listed || name == "main", "add `mod {name};` to main.rs");
    }
}
