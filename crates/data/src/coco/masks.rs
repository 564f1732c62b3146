//! Reads the field `masks`. A sample's masks are checked before any memory is allocated for them.

use forebay_core::sync::Mutex;
use forebay_core::{DType, MemoryKind, Request, Result, SampleId, Shapes, Spec, TensorList, TensorListMut};

use super::{Coco, annotation_spec};

/// The most bytes that one image's masks may take.
const MAX_BYTES: usize = (1 << 31) - 256;
/// Masks larger than this are drawn only after the image file's header has confirmed their size.
const MAX_TRUSTED_BYTES: usize = 16 << 20;
/// How often one image's polygons may cross a column of pixels. This bounds the time to draw them.
const MAX_CROSSINGS: usize = 1 << 24;

fn bytes(count: usize, [height, width]: [usize; 2]) -> usize {
    count.saturating_mul(height).saturating_mul(width)
}

fn size_in_header(file: &[u8]) -> Option<[usize; 2]> {
    let size = imagesize::blob_size(file).ok()?;
    // A BMP that is stored from the top down has a negative height.
    Some([size.height, size.width].map(|side| (side as i32).unsigned_abs() as usize))
        .filter(|size| !size.contains(&0))
}

impl Coco {
    /// Whether the image's file must be read, to find or to confirm the size of the masks.
    fn needs_header(&self, index: u64) -> bool {
        let sample = &self.index.samples[index as usize];
        let count = sample.annotations.len();
        count > 0 && sample.image.size.is_none_or(|size| bytes(count, size) > MAX_TRUSTED_BYTES)
    }

    /// Checks a sample's masks, and returns their count, height and width. `file` is the image's file, if
    /// [`Self::needs_header`].
    fn mask_shape(&self, index: u64, file: Option<&[u8]>) -> Result<[usize; 3], String> {
        let sample = &self.index.samples[index as usize];
        let (id, count) = (&sample.image.id, sample.annotations.len());
        if file.is_some_and(|file| imagesize::image_type(file).is_err()) {
            return Err(format!(
                "the file of image {id} is not an image, so the size of its masks is in doubt"
            ));
        }
        let size @ [height, width] = match (sample.image.size, file.and_then(size_in_header)) {
            (None, None) if count > 0 => {
                return Err(format!(
                    "image {id} has no height and width, and its file's header does not tell them"
                ));
            }
            // An EXIF orientation may exchange the sides.
            (Some(stated), Some(real @ [height, width])) if ![real, [width, height]].contains(&stated) => {
                return Err(format!(
                    "image {id} is said to have {stated:?} pixels, but its file has {real:?} (height, width)"
                ));
            }
            (stated, real) => stated.or(real).unwrap_or_default(),
        };
        if bytes(count.max(1), size) > MAX_BYTES {
            return Err(format!(
                "the {count} masks of image {id}, of {size:?} pixels, would pass the limit of 2 GiB"
            ));
        }
        let crossings =
            self.index.map_annotations(index, |annotation| annotation.segmentation.check(size))?;
        if crossings.iter().sum::<usize>() > MAX_CROSSINGS {
            return Err(format!(
                "the polygons of image {id} pass the limit of {MAX_CROSSINGS} crossings of a column of pixels"
            ));
        }
        Ok([count, height, width])
    }

    fn mask_shapes(&self, request: &Request<'_>) -> Result<Vec<[usize; 3]>> {
        let needs_header = |sample: &SampleId| self.needs_header(sample.index);
        let (unconfirmed, mut header_request) =
            (Vec::from_iter(request.samples.iter().copied().filter(needs_header)), *request);
        header_request.samples = &unconfirmed;
        let files = (!unconfirmed.is_empty())
            .then(|| self.read_images(&header_request, MemoryKind::Pageable))
            .transpose()?;
        let files = files.as_ref().map(TensorList::host).transpose()?;
        let mut files = files.iter().flat_map(|files| (0..unconfirmed.len()).map(|row| files.get(row)));
        self.map_samples(request, |index| {
            self.mask_shape(index, self.needs_header(index).then(|| files.next()).flatten())
        })
    }

    pub(super) fn read_masks(&self, request: &Request<'_>, kind: MemoryKind) -> Result<TensorList> {
        let shapes = self.mask_shapes(request)?;
        let mut list =
            TensorListMut::new(annotation_spec(DType::U8, Spec::MASKS), Shapes::new(3, &shapes), |len| {
                request.memory.allocate(kind, len)
            })?;
        let stacks = Vec::from_iter(list.samples_mut()?.into_iter().map(Mutex::new));
        request.read_each(|row, sample| {
            let ([_, height, width], mut stack) = (shapes[row], stacks[row].lock());
            stack.fill(0);
            let masks = stack.chunks_exact_mut((height * width).max(1));
            for (annotation, mask) in self.index.annotations(sample.index).zip(masks) {
                annotation.segmentation.draw([height, width], mask);
            }
            Ok(())
        })?;
        drop(stacks);
        Ok(list.finish())
    }
}
