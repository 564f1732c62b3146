//! Reads the `operator!` declarations of crates/ops from its source, without building that crate.

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result};
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, ExprLit, Ident, Item, Lit, Meta, Token, Type, braced, parenthesized};
use walkdir::WalkDir;

use crate::shell::root;

/// The doc comment and the words of `#[python(..)]` on an operator or a field.
pub struct Notes {
    pub doc: Vec<String>,
    words: Vec<String>,
}

pub struct Field {
    pub notes: Notes,
    pub name: String,
    /// The last word of the Rust type.
    pub kind: String,
    pub default: Option<Expr>,
}

pub struct Operator {
    pub notes: Notes,
    pub function: String,
    pub fields: Vec<Field>,
}

#[derive(Default)]
pub struct Declarations {
    pub operators: Vec<Operator>,
    /// The variants of each enum that is declared beside the operators.
    pub enums: HashMap<String, Vec<String>>,
}

impl Notes {
    pub fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }

    fn parse(input: ParseStream<'_>, known: &[&str]) -> syn::Result<Self> {
        let mut notes = Self { doc: Vec::new(), words: Vec::new() };
        for attribute in Attribute::parse_outer(input)? {
            if let Meta::NameValue(doc) = &attribute.meta
                && let Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) = &doc.value
            {
                notes.doc.push(line.value().trim().into());
                continue;
            }
            for word in attribute.parse_args_with(Punctuated::<Ident, Token![,]>::parse_terminated)? {
                if !known.iter().any(|known| word == known) {
                    return Err(input.error(format!("#[python({word})] is none of {known:?}")));
                }
                notes.words.push(word.to_string());
            }
        }
        Ok(notes)
    }
}

impl Parse for Field {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let notes = Notes::parse(input, &["keyword", "none", "hidden"])?;
        let (name, _, Type::Path(kind)): (Ident, Token![:], _) =
            (input.parse()?, input.parse()?, input.parse()?)
        else {
            return Err(input.error("a field's type must be a name"));
        };
        let kind = kind.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
        let default = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
        Ok(Self { notes, name: name.to_string(), kind, default })
    }
}

impl Parse for Operator {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let notes = Notes::parse(input, &["key", "antialias", "by_hand"])?;
        let (_, _, function): (Ident, Token![=], Ident) = (input.parse()?, input.parse()?, input.parse()?);
        let (required, optional);
        parenthesized!(required in input);
        braced!(optional in input);
        let mut fields = Vec::from_iter(required.parse_terminated(Field::parse, Token![,])?);
        fields.extend(optional.parse_terminated(Field::parse, Token![,])?);
        Ok(Self { notes, function: function.to_string(), fields })
    }
}

/// All declarations, with the operators in the order of their names.
pub fn read() -> Result<Declarations> {
    let mut found = Declarations::default();
    for entry in WalkDir::new(root().join("crates/ops/src/operators")) {
        let path = entry?.into_path();
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let place = || format!("cannot read the declarations in {}", path.display());
        for item in syn::parse_file(&fs::read_to_string(&path)?).with_context(place)?.items {
            match item {
                Item::Macro(call) if call.mac.path.is_ident("operator") => {
                    found.operators.push(call.mac.parse_body().with_context(place)?);
                }
                Item::Enum(item) => {
                    let variants = item.variants.iter().map(|variant| variant.ident.to_string());
                    found.enums.insert(item.ident.to_string(), variants.collect());
                }
                _ => {}
            }
        }
    }
    found.operators.sort_by(|a, b| a.function.cmp(&b.function));
    Ok(found)
}
