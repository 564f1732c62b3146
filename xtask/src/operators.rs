//! Generates the Python function of each operator from its Rust declaration, and exports it from the package.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use anyhow::{Context, Result, bail, ensure};
use syn::{BinOp, Expr, ExprLit, Lit, UnOp};

use crate::declarations::{self, Declarations, Field, Operator};
use crate::python::{Environment, Needs};
use crate::shell::{Run, root, target};

const PACKAGE: &str = "crates/python/python/forebay";

const HEADER: &str = r#""""Image operators. Generated from crates/ops/src/operators by `cargo xtask operators`; do not edit.

Every number may also be a traced value, one for each sample. In place of an image, each function takes a nest
of an image with its boxes, masks, keypoints and labels, and applies one draw to all.
"""

# ruff: noqa: E501
from typing import Any

from ._arguments import Fill, Key, Points, choice, default, filter_name, flag, flat_points
from ._jointly import X, transformed
from ._value import Number, Numbers
"#;

pub fn generate(only_check: bool) -> Result<()> {
    let declarations = declarations::read()?;
    let operators = Vec::from_iter(declarations.operators.iter().filter(|each| !each.notes.has("by_hand")));
    let mut functions = HEADER.to_owned();
    for operator in &operators {
        functions +=
            &function(operator, &declarations).with_context(|| format!("in {}", operator.function))?;
    }
    let names = BTreeSet::from_iter(operators.iter().map(|operator| &operator.function[..]));
    let package = exporting(&fs::read_to_string(root().join(PACKAGE).join("__init__.py"))?, &names)
        .context("__init__.py needs `from ._operators import (...)` and then `__all__ = [...]`")?;

    let environment = Environment::with(Needs::Tools)?;
    for (name, text) in [("_operators.py", functions), ("__init__.py", package)] {
        let (path, unformatted) = (root().join(PACKAGE).join(name), target().join("unformatted.py"));
        fs::write(&unformatted, text)?;
        let mut ruff = environment.python(["-m", "ruff", "format", "--stdin-filename"]);
        let text = ruff.arg(&path).stdin(fs::File::open(unformatted)?).read()?;
        if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            ensure!(!only_check, "{} is stale; run `cargo xtask operators`", path.display());
            fs::write(&path, text)?;
            eprintln!("wrote {}", path.display());
        }
    }
    Ok(())
}

/// The text of `__init__.py`, with `names` in place of the generated functions that it imports and exports.
fn exporting(package: &str, names: &BTreeSet<&str>) -> Option<String> {
    fn listed(list: &str) -> BTreeSet<&str> {
        list.split([',', '"', ' ', '\n']).filter(|name| !name.is_empty()).collect()
    }
    let (before, rest) = package.split_once("from ._operators import (")?;
    let (imported, rest) = rest.split_once(')')?;
    let (between, rest) = rest.split_once("__all__ = [")?;
    let (exported, after) = rest.split_once(']')?;
    let exported = &(&listed(exported) - &listed(imported)) | names;
    let imported = String::from_iter(names.iter().flat_map(|name| [name, ","]));
    let exported = String::from_iter(exported.iter().flat_map(|name| ["\"", name, "\","]));
    Some(format!("{before}from ._operators import ({imported}){between}__all__ = [{exported}]{after}"))
}

/// A field's default as Python writes it. A variant of an enum becomes its name in lower case.
fn literal(default: &Expr) -> Result<String> {
    Ok(match default {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_digits().into(),
        Expr::Lit(ExprLit { lit: Lit::Float(number), .. }) => number.base10_digits().into(),
        Expr::Lit(ExprLit { lit: Lit::Bool(flag), .. }) => if flag.value { "True" } else { "False" }.into(),
        Expr::Unary(negated) if matches!(negated.op, UnOp::Neg(_)) => format!("-{}", literal(&negated.expr)?),
        Expr::Binary(ratio) if matches!(ratio.op, BinOp::Div(_)) => {
            let [left, right] = [literal(&ratio.left)?, literal(&ratio.right)?];
            format!("{} / {}", left.trim_end_matches(".0"), right.trim_end_matches(".0"))
        }
        Expr::Array(array) => {
            format!("({})", array.elems.iter().map(literal).collect::<Result<Vec<_>>>()?.join(", "))
        }
        Expr::Path(path) => match path.path.segments.last().map(|last| last.ident.to_string()).as_deref() {
            Some("NONE") | None => "()".into(),
            Some(variant) => format!("{:?}", variant.to_lowercase()),
        },
        _ => bail!("a default must be a number, a ratio, a bool, an array of those, a variant or Arg::NONE"),
    })
}

/// How one field appears in the Python function.
struct Parameter {
    /// Its text in the signature.
    declared: String,
    /// The expression that checks it and gives the attribute.
    passed: String,
    /// Whether it is an `Arg`, and so may hold traced values.
    is_numbers: bool,
}

fn parameter(field: &Field, operator: &Operator, declarations: &Declarations) -> Result<Parameter> {
    let (name, default) = (&field.name, field.default.as_ref().map(literal).transpose()?);
    let shows_none = field.notes.has("none");
    let or_default = match default.as_deref() {
        None | Some("()") => format!("default({name})"),
        Some(default) => format!("default({name}, {default})"),
    };
    let antialias = if operator.notes.has("antialias") { ", antialias" } else { "" };
    let (annotation, passed, is_numbers) = match &field.kind[..] {
        kind @ ("Number" | "Numbers") if shows_none => (format!("\"{kind} | None\""), or_default, true),
        kind @ ("Number" | "Numbers") => (kind.into(), name.clone(), true),
        "OptionalNumbers" => ("\"Numbers | None\"".into(), or_default, true),
        "Fill" => ("Fill".into(), or_default, true),
        "Points" => ("Points".into(), format!("flat_points({name})"), true),
        "bool" => ("bool".into(), format!("flag({name:?}, {name})"), false),
        "Interpolation" => ("Any".into(), format!("filter_name({name}{antialias})"), false),
        kind => {
            let variants = declarations
                .enums
                .get(kind)
                .with_context(|| format!("Python has no parameter of type {kind}"))?;
            let choices = Vec::from_iter(variants.iter().map(|variant| variant.to_lowercase()));
            ("Any".into(), format!("choice({name:?}, {name}, {choices:?})"), false)
        }
    };
    let shown = if shows_none { Some("None".into()) } else { default };
    let declared =
        format!("{name}: {annotation}{}", shown.map_or(String::new(), |shown| format!(" = {shown}")));
    Ok(Parameter { declared, passed, is_numbers })
}

fn function(operator: &Operator, declarations: &Declarations) -> Result<String> {
    let (mut positional, mut keywords) = (vec!["x: X".to_owned()], Vec::new());
    let (mut numbers, mut attributes, mut described) = (Vec::new(), String::new(), String::new());
    for field in operator.fields.iter().filter(|field| !field.notes.has("hidden")) {
        let (name, Parameter { declared, passed, is_numbers }) =
            (&field.name, parameter(field, operator, declarations)?);
        if field.notes.has("keyword") { &mut keywords } else { &mut positional }.push(declared);
        if is_numbers {
            numbers.push(format!("{name:?}: {passed}"));
        } else {
            write!(attributes, ", {name}={passed}")?;
        }
        if !field.notes.doc.is_empty() {
            write!(described, "\n        {name}: {}", field.notes.doc.join("\n            "))?;
        }
    }
    if operator.notes.has("antialias") {
        positional.push("antialias: bool | None = True".into());
    }
    if operator.notes.has("key") {
        keywords.push("key: Key = None".into());
        attributes.insert_str(0, ", key");
    }
    if !keywords.is_empty() {
        positional.push("*".into());
    }

    let mut doc = operator.notes.doc.join("\n    ");
    if !described.is_empty() {
        write!(doc, "\n\n    Args:{described}\n    ")?;
    }
    let (name, parameters, numbers) =
        (&operator.function, [positional, keywords].concat().join(", "), numbers.join(", "));
    Ok(format!(
        "\n\ndef {name}({parameters}) -> X:\n    \"\"\"{doc}\"\"\"\n    return transformed({name:?}, x, {{{numbers}}}{attributes})\n"
    ))
}
