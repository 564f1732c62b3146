//! Checks which crate depends on which, and which file imports which, as ARCHITECTURE.md lays it down.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::imports::{Imports, Sources, find_imports, read_sources};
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

/// The modules of crates/ops from the top down. A module may import only those after it. `lib` is the
/// highest, so no module may reach an item through a re-export of lib.rs.
const OPS_LAYERS: &[&str] = &["lib", "registry", "operators", "program", "codecs", "kernels", "op", "pixels"];

pub fn check() -> Result<()> {
    check_crates()?;
    for (folder, layers) in [("crates/ops/src", Some(OPS_LAYERS)), ("crates/cli/src", None)] {
        check_files(&read_sources(&root().join(folder))?, layers).with_context(|| format!("in {folder}"))?;
    }
    Ok(())
}

fn check_crates() -> Result<()> {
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

/// Fails if files import each other in a circle, or if a file imports one of a higher layer.
fn check_files(sources: &Sources, layers: Option<&[&str]>) -> Result<()> {
    let imports = find_imports(sources)?;
    if let Some(layers) = layers {
        check_layers(&imports, layers)?;
    }
    let mut cleared = BTreeSet::new();
    imports.keys().try_for_each(|file| check_circles(&imports, file, &mut Vec::new(), &mut cleared))
}

fn check_layers(imports: &Imports, layers: &[&str]) -> Result<()> {
    let layer_of = |file: &str| {
        let layer = layers.iter().position(|&layer| file.split(['/', '.']).next() == Some(layer));
        layer.with_context(|| format!("{file} is in no layer; add its module to xtask/src/layers.rs"))
    };
    for (file, imported) in imports {
        let from = layer_of(file)?;
        for other in imported {
            let to = layer_of(other)?;
            ensure!(
                from <= to,
                "{file} imports {other}, but the arrow {} -> {} points up; move what both need down, or \
                 import it from the module that defines it",
                layers[from],
                layers[to]
            );
        }
    }
    Ok(())
}

/// Searches depth first from `file`, which was reached by `trail`. No circle is reachable from the files in
/// `cleared`.
fn check_circles<'a>(
    imports: &'a Imports,
    file: &'a str,
    trail: &mut Vec<&'a str>,
    cleared: &mut BTreeSet<&'a str>,
) -> Result<()> {
    if let Some(start) = trail.iter().position(|&earlier| earlier == file) {
        bail!(
            "files import each other in a circle: {} -> {file}; move what they share into a file below them",
            trail[start..].join(" -> ")
        );
    }
    if !cleared.contains(file) {
        trail.push(file);
        for other in imports.get(file).into_iter().flatten() {
            check_circles(imports, other, trail, cleared)?;
        }
        cleared.extend(trail.pop());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks a sound crate after adding `text` to `file`, and gives the error without its advice.
    fn fault_with(file: &str, text: &str) -> Option<String> {
        let sound = [
            ("lib.rs", "mod high; mod low; pub use self::high::High;"),
            ("high.rs", "use crate::low::{self, First}; pub struct High;"),
            ("high/high.cuh", "#include \"../low/low.cuh\"\n"),
            ("low/mod.rs", "mod first; mod second; pub use first::First;"),
            ("low/first.rs", "use super::second::Second; pub struct First(pub(in crate::low) u8);"),
            (
                "low/second.rs",
                "/// See [`crate::High`].\npub(crate) struct Second; mod tests { use super::*; }",
            ),
            ("low/low.cuh", ""),
        ];
        let mut sources = Sources::from(sound.map(|(file, text)| (file.into(), text.into())));
        sources.entry(file.into()).or_default().push_str(text);
        let error = check_files(&sources, Some(&["lib", "high", "low"])).err()?.to_string();
        error.split(';').next().map(String::from)
    }

    #[test]
    fn accepts_arrows_that_point_down() {
        assert_eq!(fault_with("high.rs", "fn f() { low::second::g(other::high::h()) }"), None);
    }

    #[test]
    fn names_an_arrow_that_points_up() {
        for (file, text, other, layer) in [
            ("low/first.rs", "use crate::{high::High as Other};", "high.rs", "high"),
            ("low/first.rs", "fn f() { vec![super::super::high::High]; }", "high.rs", "high"),
            ("low/first.rs", "macro_rules! m { () => { $crate::high::High } }", "high.rs", "high"),
            ("low/first.rs", "fn f(_: crate::High) {}", "lib.rs", "lib"),
            ("low/first.rs", "static S: &str = include_str!(\"../high/a.wgsl\");", "high/a.wgsl", "high"),
            ("low/low.cuh", "#include \"../high/high.cuh\"", "high/high.cuh", "high"),
        ] {
            let expected = format!("{file} imports {other}, but the arrow low -> {layer} points up");
            assert_eq!(fault_with(file, text), Some(expected));
        }
        assert_eq!(fault_with("new.rs", "").as_deref(), Some("new.rs is in no layer"));
    }

    #[test]
    fn names_a_circle() {
        for (text, circle) in [
            ("fn f() { super::first::g::<u8>() }", "low/first.rs -> low/second.rs -> low/first.rs"),
            ("use super::First;", "low/mod.rs -> low/first.rs -> low/second.rs -> low/mod.rs"),
        ] {
            let expected = format!("files import each other in a circle: {circle}");
            assert_eq!(fault_with("low/second.rs", text), Some(expected));
        }
    }
}
