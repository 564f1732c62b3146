//! Which way up an image is.

use exif::{In, Tag, Value};

use crate::pixels::upright_size;

/// The orientation from 1 to 8, as Pillow finds it: in the EXIF block, or else in the XMP packet. A
/// missing or invalid one counts as 1.
pub(crate) fn orientation(exif: Option<&[u8]>, xmp: Option<&[u8]>) -> u32 {
    orientation_by_tag(exif.and_then(tag_in_exif), xmp)
}

/// As [`orientation`], given the value of the EXIF tag, which may be stored as any kind of number.
pub(crate) fn orientation_by_tag(tag: Option<f64>, xmp: Option<&[u8]>) -> u32 {
    const NAME: &[u8] = b"tiff:Orientation";
    let xmp = xmp.unwrap_or_default();
    let digit_at = |at: usize| match xmp[at + NAME.len()..] {
        [b'=', b'"', digit, ..] | [b'>', digit, ..] => char::from(digit).to_digit(10).map(f64::from),
        _ => None,
    };
    let found = tag.or_else(|| memchr::memmem::find_iter(xmp, NAME).find_map(digit_at));
    (1..=8).find(|&valid| found == Some(valid.into())).unwrap_or(1)
}

/// Of several tags the first counts, as from Pillow 13 on. One that is no number gives 0.
fn tag_in_exif(mut block: &[u8]) -> Option<f64> {
    while let Some(rest) = block.strip_prefix(b"Exif\0\0") {
        block = rest;
    }
    let read = exif::Reader::new().continue_on_error(true).read_raw(block.to_vec());
    let parsed = read.or_else(|error| error.distill_partial_result(drop)).ok()?;
    // Most files have no such tag, and this lookup spares them the parsing of every other field.
    parsed.get_field(Tag::Orientation, In::PRIMARY)?;
    let mut tags =
        parsed.fields().filter(|field| (field.tag, field.ifd_num) == (Tag::Orientation, In::PRIMARY));
    tags.find_map(|field| match &field.value {
        Value::Short(values) => values.first().copied().map(f64::from),
        Value::Long(values) => values.first().copied().map(f64::from),
        Value::SByte(values) => values.first().copied().map(f64::from),
        Value::SShort(values) => values.first().copied().map(f64::from),
        Value::SLong(values) => values.first().copied().map(f64::from),
        Value::Float(values) => values.first().copied().map(f64::from),
        Value::Double(values) => values.first().copied(),
        Value::Rational(values) => values.first().map(|value| value.to_f64()),
        Value::SRational(values) => values.first().map(|value| value.to_f64()),
        Value::Unknown(..) => None,
        Value::Byte(_) | Value::Ascii(_) | Value::Undefined(..) => Some(0.0),
    })
}

/// Chooses the orientation under which an image has the size that its annotations state. `stated` is zeros if
/// they state none. The choice is between the file's `tagged` orientation and the stored pixels, unless the
/// user asked for the tagged one. It is an error if neither fits, or if both do.
pub(crate) fn orientation_for_annotations(
    stored: [usize; 2],
    tagged: u32,
    stated: [usize; 2],
    is_asked_for: bool,
) -> Result<u32, String> {
    let fits = |size| size == stated || stated.contains(&0);
    let upright @ [height, width] = upright_size(stored, tagged);
    match (fits(upright), !is_asked_for && tagged != 1 && fits(stored)) {
        (true, false) => Ok(tagged),
        (false, true) => Ok(1),
        (true, true) => Err(format!(
            "the file has the EXIF orientation {tagged}, and no stated size tells whether its \
             annotations follow it; decode with exif_transpose=True if they are for the upright image, or with \
             exif_transpose=False if they are for the stored pixels, as COCO's own are"
        )),
        (false, false) => {
            let advice = if is_asked_for && stated == [width, height] {
                "; the annotations may be for another exif_transpose"
            } else {
                ""
            };
            Err(format!(
                "the image has {height} x {width} pixels (height x width), but its annotations are for \
                 {} x {}{advice}",
                stated[0], stated[1]
            ))
        }
    }
}
