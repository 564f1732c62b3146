//! Finds which source files of a crate import which, without building the crate.
//!
//! A Rust file imports the file of the innermost module that a path names, in a `use` or in code. A
//! re-export is not followed: the path imports the file that holds the re-export, and that file imports the
//! next. Declaring a module is no import, nor is `pub(in path)`. `include_str!` and CUDA's `#include` are.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Ident, ItemUse, LitStr, Token, UseTree, Visibility, braced, bracketed, parenthesized, token};
use walkdir::WalkDir;

/// The text of each file, by its path from the crate's `src`, such as `codecs/png.rs`.
pub type Sources = BTreeMap<String, String>;

/// The files that each file imports.
pub type Imports = BTreeMap<String, BTreeSet<String>>;

pub fn read_sources(folder: &Path) -> Result<Sources> {
    let mut sources = Sources::new();
    for entry in WalkDir::new(folder) {
        let path = entry?.into_path();
        if path
            .extension()
            .is_some_and(|extension| ["rs", "cu", "cuh"].iter().any(|known| extension == *known))
        {
            let name = path.strip_prefix(folder)?.to_string_lossy().replace('\\', "/");
            sources.insert(name, fs::read_to_string(&path)?);
        }
    }
    Ok(sources)
}

pub fn find_imports(sources: &Sources) -> Result<Imports> {
    let modules = sources.keys().filter_map(|file| Some((module_of(file)?, file.as_str()))).collect();
    let mut imports = Imports::new();
    for (file, text) in sources {
        let mut scanner =
            Scanner { file, modules: &modules, aliases: BTreeMap::new(), found: BTreeSet::new() };
        if let Some(module) = module_of(file) {
            (|input: ParseStream<'_>| scanner.scan(input, &module))
                .parse_str(text)
                .with_context(|| format!("cannot read the imports of {file}"))?;
        } else {
            let included = text.lines().filter_map(|line| line.strip_prefix("#include")?.split('"').nth(1));
            scanner.found.extend(included.map(|path| relative_to(file, path)));
        }
        scanner.found.remove(file);
        imports.insert(file.clone(), scanner.found);
    }
    Ok(imports)
}

/// The path from the crate's root of the module that a Rust file holds.
fn module_of(file: &str) -> Option<Vec<String>> {
    let stem = file.strip_suffix(".rs")?;
    let names = stem.split('/').filter(|&name| name != "mod" && stem != "lib");
    Some(names.map(String::from).collect())
}

/// The file that `path` names when `file` includes it.
fn relative_to(file: &str, path: &str) -> String {
    let mut parts = Vec::from_iter(file.split('/'));
    parts.pop();
    for part in path.split('/') {
        match part {
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    parts.join("/")
}

/// Collects the imports of one file. It reads tokens and not a syntax tree, so it sees into macros.
struct Scanner<'a> {
    file: &'a str,
    modules: &'a BTreeMap<Vec<String>, &'a str>,
    /// The path from the crate's root of each name that a `use` has brought in.
    aliases: BTreeMap<String, Vec<String>>,
    found: BTreeSet<String>,
}

impl Scanner<'_> {
    fn scan(&mut self, input: ParseStream<'_>, module: &[String]) -> syn::Result<()> {
        while !input.is_empty() {
            let inner;
            if input.peek(Token![use]) && input.fork().parse::<ItemUse>().is_ok() {
                self.add_use(&input.parse::<ItemUse>()?.tree, &[], module);
            } else if input.peek(Token![mod]) && input.peek3(token::Brace) {
                let (_, name): (Token![mod], Ident) = (input.parse()?, input.parse()?);
                braced!(inner in input);
                self.scan(&inner, &[module, &[name.to_string()]].concat())?;
            } else if input.peek(Token![pub]) {
                input.parse::<Visibility>()?;
            } else if input.peek(Ident::peek_any) {
                let mut path = vec![Ident::parse_any(input)?.to_string()];
                while input.peek(Token![::]) && input.peek3(Ident::peek_any) {
                    input.parse::<Token![::]>()?;
                    path.push(Ident::parse_any(input)?.to_string());
                }
                if path == ["include_str"] {
                    input.parse::<Token![!]>()?;
                    parenthesized!(inner in input);
                    self.found.insert(relative_to(self.file, &inner.parse::<LitStr>()?.value()));
                } else if path.len() > 1 {
                    self.add_path(&path, module);
                }
            } else if input.peek(token::Paren) {
                parenthesized!(inner in input);
                self.scan(&inner, module)?;
            } else if input.peek(token::Brace) {
                braced!(inner in input);
                self.scan(&inner, module)?;
            } else if input.peek(token::Bracket) {
                bracketed!(inner in input);
                self.scan(&inner, module)?;
            } else {
                input.step(|cursor| Ok(((), cursor.token_tree().map_or(*cursor, |(_, rest)| rest))))?;
            }
        }
        Ok(())
    }

    fn add_use(&mut self, tree: &UseTree, prefix: &[String], module: &[String]) {
        let extended = |name: &Ident| [prefix, &[name.to_string()]].concat();
        let (path, alias) = match tree {
            UseTree::Path(path) => return self.add_use(&path.tree, &extended(&path.ident), module),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(tree, prefix, module));
            }
            UseTree::Glob(_) => return drop(self.add_path(prefix, module)),
            UseTree::Name(name) if name.ident == "self" => (prefix.to_vec(), prefix.last().cloned()),
            UseTree::Name(name) => (extended(&name.ident), Some(name.ident.to_string())),
            UseTree::Rename(name) => (extended(&name.ident), Some(name.rename.to_string())),
        };
        let absolute = self.add_path(&path, module);
        self.aliases.extend(alias.zip(absolute));
    }

    /// Records the file that `path` imports, and gives the path from the crate's root. A path into another
    /// crate gives `None`.
    fn add_path(&mut self, path: &[String], module: &[String]) -> Option<Vec<String>> {
        let (first, rest) = path.split_first()?;
        let child = [module, &path[..1]].concat();
        let mut absolute = match first.as_str() {
            "crate" => Vec::new(),
            "self" => module.to_vec(),
            "super" => module.split_last()?.1.to_vec(),
            _ if self.modules.contains_key(&child) => child,
            name => self.aliases.get(name)?.clone(),
        };
        for name in rest {
            match name.as_str() {
                "super" => drop(absolute.pop()),
                _ => absolute.push(name.clone()),
            }
        }
        let file = (0..=absolute.len()).rev().find_map(|len| self.modules.get(&absolute[..len]))?;
        self.found.insert((*file).to_owned());
        Some(absolute)
    }
}
