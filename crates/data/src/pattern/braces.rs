//! Brace patterns, as a shell and the `webdataset` package expand them.

/// The most names that one pattern may give.
pub(super) const MAX_NAMES: usize = 1 << 20;

type Choices<'a> = Box<dyn Iterator<Item = String> + 'a>;

/// Expands the inside of a range: `007..012`, `a..f`, or either with a step, as in `0..90..10`.
fn sequence(inside: &str) -> Option<Choices<'static>> {
    let (first, rest) = inside.split_once("..")?;
    let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
    let step = step.parse::<i32>().ok()?.unsigned_abs().max(1) as usize;
    let numbers = |first: u64, last: u64| {
        (0..=first.abs_diff(last))
            .step_by(step)
            .map(move |by| if first <= last { first + by } else { first - by })
    };
    if let ([from], [to]) = (first.as_bytes(), last.as_bytes())
        && from.is_ascii_alphabetic()
        && to.is_ascii_alphabetic()
    {
        let letters = numbers((*from).into(), (*to).into()).map(|code| char::from(code as u8));
        return Some(Box::new(letters.filter(char::is_ascii_alphabetic).map(String::from)));
    }
    let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded { first.len().max(last.len()).min(64) } else { 0 };
    Some(Box::new(
        numbers(first.parse().ok()?, last.parse().ok()?).map(move |number| format!("{number:0width$}")),
    ))
}

/// The alternatives of the braces that open at the start of `text`, and the text after the closing brace.
fn choices(text: &str) -> Option<(Choices<'_>, &str)> {
    let (mut depth, mut parts, mut start) = (0, Vec::new(), 1);
    for (at, byte) in text.bytes().enumerate() {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        if depth == 0 || (depth == 1 && byte == b',') {
            parts.push(&text[start..at]);
            start = at + 1;
        }
        if depth == 0 {
            let choices = match parts[..] {
                [inside] => sequence(inside)?,
                _ => Box::new(parts.into_iter().map(str::to_owned)),
            };
            return Some((choices, &text[start..]));
        }
    }
    None
}

/// The names that `pattern` expands to, in order and with duplicates. `None` if there are more than `most`.
pub(super) fn expand(pattern: &str, most: usize) -> Option<Vec<String>> {
    let (mut names, mut open) = (Vec::new(), vec![pattern.to_owned()]);
    while let Some(name) = open.pop() {
        let braces =
            name.match_indices('{').find_map(|(start, _)| Some((&name[..start], choices(&name[start..])?)));
        match braces {
            Some((before, (choices, after))) => {
                let made =
                    Vec::from_iter(choices.take(most + 1).map(|choice| [before, &choice, after].concat()));
                open.extend(made.into_iter().rev());
            }
            None => names.push(name.clone()),
        }
        if names.len() + open.len() > most {
            return None;
        }
    }
    Some(names)
}
