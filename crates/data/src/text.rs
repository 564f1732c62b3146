//! Fields that are stored as text: a manifest's cells, and a shard's small members.

use forebay_core::{
    DType, Error, Field, MemoryKind, Request, Result, Shapes, Source, Spec, TensorList, TensorListMut,
    unknown_name,
};

use crate::strings::quoted;

/// The text without surrounding whitespace, byte order marks and zero-width spaces.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| {
        character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}')
    })
}

/// As [`trim`], for bytes that may not be UTF-8.
pub(crate) fn trimmed(text: &[u8]) -> &[u8] {
    str::from_utf8(text).map_or(text.trim_ascii(), |text| trim(text).as_bytes())
}

pub(crate) fn float(text: &[u8]) -> Option<f64> {
    str::from_utf8(trimmed(text)).ok()?.parse().ok()
}

/// Parses an integer. Also accepts a whole number that is written as a float, such as `3.0`.
pub(crate) fn integer(text: &[u8]) -> Option<i64> {
    let whole = || float(text).filter(|number| number.fract() == 0.0 && number.abs() < 2f64.powi(53));
    str::from_utf8(trimmed(text)).ok()?.parse().ok().or_else(|| whole().map(|number| number as i64))
}

pub(crate) fn boolean(text: &[u8]) -> Option<bool> {
    [false, true].into_iter().find(|value| trimmed(text).eq_ignore_ascii_case(value.to_string().as_bytes()))
}

/// Whether a cell stands for a value that is not known, as R, pandas, databases and spreadsheets write it.
pub(crate) fn is_missing(text: &[u8]) -> bool {
    let text = trimmed(text);
    let in_any_case = ["", "na", "n/a", "nan", "null", "<na>", "#n/a", "#na"];
    // These must match in case too, since `none` is the name of a class in many datasets.
    let exactly = ["None", "\\N", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"];
    in_any_case.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
        || exactly.iter().any(|word| text == word.as_bytes())
}

/// The name for a stored field. It gets an underscore if the dataset or the loader already uses the name.
pub(crate) fn field_name(stored: &str, taken: &[&str]) -> String {
    let is_taken = taken.iter().chain(&["index", "valid"]).any(|name| *name == stored);
    if is_taken { format!("{stored}_") } else { stored.to_owned() }
}

/// As [`field_name`], with further underscores for as long as another column has the name.
pub(crate) fn unique_field_name(stored: &str, taken: &[&str], is_used: impl Fn(&str) -> bool) -> String {
    let mut name = field_name(stored, taken);
    while is_used(&name) {
        name.push('_');
    }
    name
}

/// Refuses a name that the user chose for a field, if every sample has such a field already.
pub(crate) fn refuse_built_in(name: &str, taken: &[&str]) -> Result<()> {
    if field_name(name, taken) == name {
        return Ok(());
    }
    Err(Error::Argument(format!("every sample already has a field {name:?}; call yours something else")))
}

/// Gives fields the types that the user chose. Refuses a type that cannot be parsed from text.
pub(crate) fn set_types<T>(fields: &mut [(Field, T)], types: &[(String, Spec)]) -> Result<()> {
    for (name, spec) in types {
        if spec.is_numeric()
            && (spec.ndim > 1 || !matches!(spec.dtype, DType::Bool | DType::I64 | DType::F32 | DType::F64))
        {
            return Err(Error::Argument(format!(
                "{name:?} can be text, bytes, or a bool, int64, float32 or float64 scalar or vector; not {spec}"
            )));
        }
        let at = fields.iter().position(|(field, _)| field.name == *name);
        let at = at.ok_or_else(|| {
            Error::Argument(unknown_name("field", name, fields.iter().map(|(field, _)| &field.name[..])))
        })?;
        fields[at].0.spec = spec.clone();
    }
    Ok(())
}

/// Parses `text`, appends its elements to `bytes`, and returns their number. A vector's elements are
/// separated by commas or spaces, and may be in brackets.
fn parse(text: &[u8], spec: &Spec, bytes: &mut Vec<u8>) -> Option<usize> {
    let mut push = |text: &[u8]| {
        let real = || float(text).or(is_missing(text).then_some(f64::NAN));
        match spec.dtype {
            DType::Bool => {
                bytes.push(boolean(text).or_else(|| integer(text).map(|number| number != 0))?.into())
            }
            DType::I64 => bytes.extend(integer(text)?.to_ne_bytes()),
            DType::F32 => bytes.extend((real()? as f32).to_ne_bytes()),
            _ => bytes.extend(real()?.to_ne_bytes()),
        }
        Some(1)
    };
    if spec.ndim == 0 {
        return push(text);
    }
    text.split(|byte| b"[], \t\r\n".contains(byte)).filter(|part| !part.is_empty()).map(push).sum()
}

/// Parses the field `name` as `spec`. `texts` holds the field's text for each sample of the request.
pub(crate) fn read<'a>(
    source: &dyn Source,
    request: &Request<'_>,
    (name, kind): (&str, MemoryKind),
    spec: &Spec,
    texts: impl Iterator<Item = &'a [u8]>,
) -> Result<TensorList> {
    if !spec.is_numeric() {
        return TensorListMut::from_strings(request.memory, kind, spec.clone(), &Vec::from_iter(texts));
    }
    let (mut bytes, mut lens) = (Vec::new(), Vec::new());
    for (text, &sample) in texts.zip(request.samples) {
        let before = bytes.len();
        let len = parse(text, spec, &mut bytes);
        if len.is_none() {
            let reason = format!(
                "its {name:?} is {}, which is no {spec}; give the field another type with types=",
                quoted(text)
            );
            request.reject(source.sample_error(sample, reason))?;
            bytes.resize(before + spec.dtype.size(), 0);
        }
        lens.push([len.unwrap_or(1)]);
    }
    let shapes = Shapes::new(spec.ndim, lens.iter().map(|len| &len[..spec.ndim]));
    let mut list = TensorListMut::new(spec.clone(), shapes, |len| request.memory.allocate(kind, len))?;
    list.buffer_mut().bytes_mut()?.copy_from_slice(&bytes);
    Ok(list.finish())
}
