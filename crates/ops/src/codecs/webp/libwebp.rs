//! Safe calls to libwebp: one splits a file into its chunks, and one decodes a frame.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::{mem, ptr, slice};

use libwebp_sys::{
    VP8StatusCode, WEBP_CSP_MODE, WebPBitstreamFeatures, WebPChunkIterator, WebPData, WebPDecode,
    WebPDecoderConfig, WebPDemuxDelete, WebPDemuxGetChunk, WebPDemuxGetFrame, WebPDemuxInternal,
    WebPGetDemuxABIVersion, WebPGetFeatures, WebPIterator, WebPRGBABuffer,
};

use crate::codecs::shared::{Failure, FormatResult};
use crate::pixels::Rect;

/// What a file's chunks hold.
pub(super) struct Container<'a> {
    /// The height and width of the image. An animation's frames may be smaller.
    pub(super) canvas: [usize; 2],
    pub(super) has_alpha: bool,
    /// The coded pixels of the first frame.
    pub(super) frame: &'a [u8],
    /// Where the first frame lies on the canvas.
    pub(super) frame_place: Rect,
    pub(super) exif: Option<&'a [u8]>,
    pub(super) xmp: Option<&'a [u8]>,
}

/// The crate compiles all of libwebp for SSE4.1, so an older processor must never enter it.
fn check_processor() -> FormatResult<()> {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    if !is_x86_feature_detected!("sse4.1") {
        return Err(Failure::Refused("decoding WebP needs a processor with SSE4.1".into()));
    }
    Ok(())
}

impl<'a> Container<'a> {
    /// Allocates nothing for the pixels.
    pub(super) fn read(file: &'a [u8]) -> FormatResult<Self> {
        check_processor()?;
        // SAFETY: these C structs hold only numbers, pointers, and enums that have a variant 0.
        let (mut features, mut frame): (WebPBitstreamFeatures, WebPIterator) = unsafe { mem::zeroed() };
        // SAFETY: libwebp reads only the bytes of `file`.
        let status = unsafe { WebPGetFeatures(file.as_ptr(), file.len(), &mut features) };
        if status != VP8StatusCode::VP8_STATUS_OK {
            return Err(Failure::Damaged("its header is invalid".into()));
        }

        let data = WebPData { bytes: file.as_ptr(), size: file.len() };
        // SAFETY: the demuxer borrows `file`, and is deleted below. 0 makes it refuse a partial file.
        let demuxer = unsafe { WebPDemuxInternal(&data, 0, ptr::null_mut(), WebPGetDemuxABIVersion()) };
        if demuxer.is_null() {
            return Err(Failure::Damaged("its chunks do not fit together".into()));
        }
        // SAFETY: what the demuxer finds is a part of `file`, which it does not copy.
        let part_of_file = |part: WebPData| unsafe { slice::from_raw_parts(part.bytes, part.size) };
        let chunk = |name: &CStr| {
            // SAFETY: zeros are valid as above, the demuxer is alive, and each name has four letters.
            unsafe {
                let mut found: WebPChunkIterator = mem::zeroed();
                (WebPDemuxGetChunk(demuxer, name.as_ptr(), 1, &mut found) != 0)
                    .then(|| part_of_file(found.chunk))
            }
        };
        let (exif, xmp) = (chunk(c"EXIF"), chunk(c"XMP "));
        // SAFETY: the demuxer is alive until the second call, and nothing that we keep points into it.
        let has_frame = unsafe {
            let found = WebPDemuxGetFrame(demuxer, 1, &mut frame);
            WebPDemuxDelete(demuxer);
            found != 0
        };
        if !has_frame {
            return Err(Failure::Damaged("it has no frame".into()));
        }
        let [top, left, height, width] =
            [frame.y_offset, frame.x_offset, frame.height, frame.width].map(|value| value as usize);
        Ok(Self {
            canvas: [features.height as usize, features.width as usize],
            has_alpha: features.has_alpha != 0,
            frame: part_of_file(frame.fragment),
            frame_place: Rect { top, left, height, width },
            exif,
            xmp,
        })
    }

    /// Decodes `crop` of the first frame to RGB or RGBA, in rows that are `pitch` bytes apart. The crop must
    /// start at an even row and column.
    pub(super) fn decode_frame(
        &self,
        crop: Rect,
        channels: usize,
        pitch: usize,
        output: &mut [u8],
    ) -> FormatResult<()> {
        let mut config = WebPDecoderConfig::new().expect("libwebp is the version that its bindings describe");
        let options = &mut config.options;
        options.use_cropping = 1;
        [options.crop_top, options.crop_left, options.crop_height, options.crop_width] =
            [crop.top, crop.left, crop.height, crop.width].map(|value| value as i32);
        config.output.colorspace =
            if channels == 4 { WEBP_CSP_MODE::MODE_RGBA } else { WEBP_CSP_MODE::MODE_RGB };
        config.output.is_external_memory = 1;
        config.output.u.RGBA =
            WebPRGBABuffer { rgba: output.as_mut_ptr(), stride: pitch as i32, size: output.len() };
        // SAFETY: libwebp reads only the frame's bytes, and refuses a crop that does not fit `output`.
        match unsafe { WebPDecode(self.frame.as_ptr(), self.frame.len(), &mut config) } {
            VP8StatusCode::VP8_STATUS_OK => Ok(()),
            VP8StatusCode::VP8_STATUS_OUT_OF_MEMORY => {
                Err(Failure::NoRoom(self.frame_place.height * self.frame_place.width * 4))
            }
            VP8StatusCode::VP8_STATUS_NOT_ENOUGH_DATA | VP8StatusCode::VP8_STATUS_SUSPENDED => {
                Err(Failure::Damaged("its data ends before the image does".into()))
            }
            _ => Err(Failure::Damaged("its image data is invalid".into())),
        }
    }
}
