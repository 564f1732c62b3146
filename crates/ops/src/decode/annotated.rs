//! Whether annotations are for a file's stored pixels or for its upright ones. Labelling tools differ.

use super::view::upright_size;

/// The orientation that makes an image fit annotations for the `stated` size, which is zeros if unknown.
/// It is `tagged` if the user asked for that one, and otherwise `tagged` or 1.
pub(super) fn orientation(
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
