//! Generates the C header from the C API's Rust source.

use std::fs;

use anyhow::{Result, anyhow, ensure};

use crate::shell::root;

pub fn generate(only_check: bool) -> Result<()> {
    let folder = root().join("crates/capi");
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).map_err(|why| anyhow!(why))?;
    let mut text = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(folder.join("src/lib.rs"))
        .generate()?
        .write(&mut text);
    let path = folder.join("include/forebay.h");
    if fs::read(&path).ok().as_ref() != Some(&text) {
        ensure!(!only_check, "{} is stale; run `cargo xtask header`", path.display());
        fs::write(&path, text)?;
        eprintln!("wrote {}", path.display());
    }
    Ok(())
}
