//! Checks which crate depends on which, as ARCHITECTURE.md lays it down.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{Run, cargo, root};

/// Each package of `crates`, and all those of ours that it may depend on.
const ALLOWED: &[(&str, &[&str])] = &[
    ("forebay-core", &[]),
    ("forebay-cuda", &["forebay-core"]),
    ("forebay-wgpu", &["forebay-core"]),
    ("forebay-ops", &["forebay-core"]),
    ("forebay-exec", &["forebay-core"]),
    ("forebay-data", &["forebay-core"]),
    (
        "forebay",
        &["forebay-core", "forebay-cuda", "forebay-wgpu", "forebay-ops", "forebay-exec", "forebay-data"],
    ),
    ("forebay-cli", &["forebay"]),
    ("forebay-capi", &["forebay"]),
    // A second copy of the library, as a program, would nearly double the wheel.
    ("forebay-python", &["forebay", "forebay-cli"]),
];

pub fn check() -> Result<()> {
    let metadata: Value =
        serde_json::from_str(&cargo(["metadata", "--no-deps", "--format-version=1"]).read()?)?;
    for package in metadata["packages"].as_array().context("cargo listed no packages")? {
        let manifest = std::path::Path::new(package["manifest_path"].as_str().unwrap_or_default());
        if !manifest.starts_with(root().join("crates")) {
            continue;
        }
        let name = &package["name"];
        let rule = ALLOWED.iter().find(|(known, _)| name == known);
        let (_, allowed) = rule.with_context(|| format!("{name} has no rule in xtask/src/layers.rs"))?;
        let ours =
            package["dependencies"].as_array().into_iter().flatten().filter(|each| each["path"].is_string());
        for dependency in ours.map(|each| &each["name"]) {
            ensure!(
                allowed.iter().any(|known| dependency == known),
                "{name} must not depend on {dependency}; see ARCHITECTURE.md"
            );
        }
    }
    Ok(())
}
