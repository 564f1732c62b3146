//! The part of NVIDIA's video decoding API that Forebay calls. Functions have NVIDIA's names. A struct that
//! the driver fills is declared only as far as it is read.
#![allow(non_snake_case)]

use std::ffi::{c_int, c_uint, c_ulong, c_void};
use std::sync::LazyLock;

use libloading::Library;

use crate::sys::{CUDA_ERROR_NOT_FOUND, CUdeviceptr, CUresult, functions};

// SAFETY: loading the driver's library runs only its own initialisers.
static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| unsafe { Library::new("libnvcuvid.so.1") }.ok());

pub(super) const CODEC_H264: c_uint = 4;
pub(super) const CODEC_HEVC: c_uint = 8;
pub(super) const CHROMA_420: c_uint = 1;
pub(super) const SURFACE_NV12: c_uint = 0;
pub(super) const SURFACE_P016: c_uint = 1;
pub(super) const CREATE_PREFER_CUVID: c_ulong = 4;
pub(super) const PACKET_END_OF_STREAM: c_ulong = 1;
pub(super) const PACKET_END_OF_PICTURE: c_ulong = 8;
pub(super) const STATUS_IN_PROGRESS: c_uint = 1;
pub(super) const STATUS_SUCCESS: c_uint = 2;

/// `CUVIDDECODECAPS`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Capabilities {
    pub(super) codec: c_uint,
    pub(super) chroma: c_uint,
    pub(super) extra_bits: c_uint,
    pub(super) reserved: [c_uint; 3],
    pub(super) is_supported: u8,
    pub(super) engines: u8,
    pub(super) surface_formats: u16,
    pub(super) max_width: c_uint,
    pub(super) max_height: c_uint,
    pub(super) max_macroblocks: c_uint,
    pub(super) min_width: u16,
    pub(super) min_height: u16,
    pub(super) unused: [c_uint; 11],
}

/// `CUVIDDECODECREATEINFO`.
#[derive(Default)]
#[repr(C)]
pub(super) struct CreateInfo {
    pub(super) width: c_ulong,
    pub(super) height: c_ulong,
    pub(super) decode_surfaces: c_ulong,
    pub(super) codec: c_uint,
    pub(super) chroma: c_uint,
    pub(super) flags: c_ulong,
    pub(super) extra_bits: c_ulong,
    pub(super) is_intra_only: c_ulong,
    pub(super) max_width: c_ulong,
    pub(super) max_height: c_ulong,
    pub(super) reserved: c_ulong,
    /// Left, top, right and bottom.
    pub(super) display_area: [i16; 4],
    pub(super) surface_format: c_uint,
    pub(super) deinterlacing: c_uint,
    pub(super) target_width: c_ulong,
    pub(super) target_height: c_ulong,
    pub(super) output_surfaces: c_ulong,
    pub(super) lock: usize,
    pub(super) target_area: [i16; 4],
    pub(super) unused: [c_ulong; 5],
}

/// `CUVIDRECONFIGUREDECODERINFO`.
#[derive(Default)]
#[repr(C)]
pub(super) struct ReconfigureInfo {
    pub(super) width: c_uint,
    pub(super) height: c_uint,
    pub(super) target_width: c_uint,
    pub(super) target_height: c_uint,
    pub(super) decode_surfaces: c_uint,
    pub(super) reserved: [c_uint; 12],
    pub(super) display_area: [i16; 4],
    pub(super) target_area: [i16; 4],
    pub(super) unused: [c_uint; 11],
}

/// `CUVIDPROCPARAMS`.
#[derive(Default)]
#[repr(C)]
pub(super) struct MapParams {
    pub(super) is_progressive: c_int,
    pub(super) unused: [c_uint; 13],
    pub(super) stream: usize,
    pub(super) reserved: [u64; 25],
}

/// `CUVIDGETDECODESTATUS`.
#[derive(Default)]
#[repr(C)]
pub(super) struct Status {
    pub(super) status: c_uint,
    pub(super) reserved: [c_uint; 31],
    pub(super) pointers: [usize; 8],
}

/// `CUVIDEOFORMAT`.
#[repr(C)]
pub(super) struct Format {
    pub(super) codec: c_uint,
    pub(super) frame_rate: [c_uint; 2],
    pub(super) is_progressive: u8,
    pub(super) extra_luma_bits: u8,
    pub(super) extra_chroma_bits: u8,
    pub(super) min_surfaces: u8,
    pub(super) coded_width: c_uint,
    pub(super) coded_height: c_uint,
    /// Left, top, right and bottom.
    pub(super) display_area: [c_int; 4],
    pub(super) chroma: c_uint,
}

/// `CUVIDPICPARAMS`.
#[repr(C)]
pub(super) struct Picture {
    pub(super) width_in_macroblocks: c_int,
    pub(super) height_in_macroblocks: c_int,
    pub(super) surface: c_int,
    unused: [c_uint; 102],
    /// For another codec, these bytes mean something else.
    pub(super) hevc: HevcReferences,
}

/// The part of `CUVIDHEVCPICPARAMS` that names the pictures that this one refers to.
#[repr(C)]
pub(super) struct HevcReferences {
    /// The lengths of the three `lists`.
    pub(super) lens: [c_uint; 3],
    /// The picture's own place in the order of showing.
    pub(super) own_order: c_int,
    pub(super) surfaces: [c_int; 16],
    pub(super) orders: [c_int; 16],
    is_long_term: [u8; 16],
    /// Indices into `surfaces` and `orders`: of earlier, later and long-term references.
    pub(super) lists: [[u8; 8]; 3],
}

/// `CUVIDPARSERDISPINFO`.
#[repr(C)]
pub(super) struct Display {
    pub(super) surface: c_int,
}

/// `CUVIDSOURCEDATAPACKET`.
#[repr(C)]
pub(super) struct Packet {
    pub(super) flags: c_ulong,
    pub(super) len: c_ulong,
    pub(super) bytes: *const u8,
    pub(super) time: i64,
}

/// `CUVIDPARSERPARAMS`. A callback gives 0 to stop the parser.
#[repr(C)]
pub(super) struct ParserParams {
    pub(super) codec: c_uint,
    pub(super) max_surfaces: c_uint,
    pub(super) clock_rate: c_uint,
    pub(super) error_threshold: c_uint,
    pub(super) max_display_delay: c_uint,
    pub(super) reserved: [c_uint; 5],
    pub(super) user_data: *mut c_void,
    pub(super) on_sequence: unsafe extern "C" fn(*mut c_void, *mut Format) -> c_int,
    pub(super) on_decode: unsafe extern "C" fn(*mut c_void, *mut Picture) -> c_int,
    pub(super) on_display: unsafe extern "C" fn(*mut c_void, *mut Display) -> c_int,
    pub(super) unused: [usize; 8],
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
const _: () = {
    assert!(std::mem::offset_of!(Picture, hevc.lists) == 580);
    assert!(
        size_of::<Capabilities>() == 88
            && size_of::<CreateInfo>() == 176
            && size_of::<ReconfigureInfo>() == 128
    );
    assert!(size_of::<MapParams>() == 264 && size_of::<Status>() == 192 && size_of::<ParserParams>() == 136);
};

functions! {
    LIBRARY;
    cuvidCreateDecoder(decoder: *mut *mut c_void, info: *mut CreateInfo);
    cuvidCreateVideoParser(parser: *mut *mut c_void, params: *mut ParserParams);
    cuvidDecodePicture(decoder: *mut c_void, picture: *mut Picture);
    cuvidDestroyDecoder(decoder: *mut c_void);
    cuvidDestroyVideoParser(parser: *mut c_void);
    cuvidGetDecodeStatus(decoder: *mut c_void, surface: c_int, status: *mut Status);
    cuvidGetDecoderCaps(capabilities: *mut Capabilities);
    cuvidMapVideoFrame64(
        decoder: *mut c_void, surface: c_int, address: *mut CUdeviceptr, pitch: *mut c_uint, params: *mut MapParams
    );
    cuvidParseVideoData(parser: *mut c_void, packet: *mut Packet);
    cuvidReconfigureDecoder(decoder: *mut c_void, info: *mut ReconfigureInfo);
    cuvidUnmapVideoFrame64(decoder: *mut c_void, address: CUdeviceptr);
}
