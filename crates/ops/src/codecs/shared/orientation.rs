//! Which way up an image is.

use crate::pixels::upright_size;

/// The orientation from 1 to 8, as Pillow finds it: in the EXIF block, or else in the XMP packet. A
/// missing or invalid one counts as 1.
pub(crate) fn orientation(exif: Option<&[u8]>, xmp: Option<&[u8]>) -> u32 {
    let in_exif = || {
        let read = exif::Reader::new()
            .continue_on_error(true)
            .read_raw(exif?.strip_prefix(b"Exif\0\0").unwrap_or(exif?).to_vec());
        let fields = read.or_else(|error| error.distill_partial_result(drop)).ok()?;
        fields.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0)
    };
    let in_xmp = || {
        const NAME: &[u8] = b"tiff:Orientation";
        match xmp?[memchr::memmem::find(xmp?, NAME)? + NAME.len()..] {
            [b'=', b'"', digit, ..] | [b'>', digit, ..] => char::from(digit).to_digit(10),
            _ => None,
        }
    };
    in_exif().or_else(in_xmp).filter(|value| (1..=8).contains(value)).unwrap_or(1)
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
