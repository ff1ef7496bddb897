//! `bindgen MODULE FOLDER` does what `wasm-bindgen --target nodejs` does.

use std::env;
use std::error::Error;

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [module, folder] = &arguments[..] else {
        return Err("usage: bindgen MODULE FOLDER".into());
    };
    Ok(Bindgen::new()
        .input_path(module)
        .nodejs(true)?
        .generate(folder)?)
}
