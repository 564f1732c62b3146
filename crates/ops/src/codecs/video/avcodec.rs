//! FFmpeg's libavcodec, loaded at run time. Only a few functions are called, and only a few fields are
//! touched.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsString, c_char, c_int, c_uint, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use forebay_core::sync::Mutex;
use forebay_core::video::{Chroma, Codec, PictureFormat};
use forebay_core::{Error, Result};
use libloading::Library;

/// The major versions that have been tested, the newest first, with the offsets of a frame's `flags` and
/// `decode_error_flags`. Unlike the fields that are declared below, those move.
const VERSIONS: &[(c_uint, [usize; 2])] =
    &[(63, [276, 320]), (62, [276, 320]), (61, [292, 344]), (60, [316, 376]), (59, [316, 376])];

/// The leading fields of an `AVPacket`.
#[repr(C)]
struct RawPacket {
    buffer: *mut c_void,
    pts: i64,
    dts: i64,
    data: *mut u8,
}

/// The leading fields of an `AVFrame`.
#[repr(C)]
struct RawFrame {
    data: [*const u8; 8],
    linesize: [c_int; 8],
    extended_data: *mut c_void,
    width: c_int,
    height: c_int,
    nb_samples: c_int,
    format: c_int,
    varying: [c_int; 4],
    pts: i64,
}

macro_rules! functions {
    ($($name:ident($($type:ty),*) $(-> $result:ty)?;)*) => {
        pub(super) struct Avcodec {
            $($name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
            /// See [`VERSIONS`].
            flag_offsets: [usize; 2],
            _library: Library,
        }

        impl Avcodec {
            /// Those functions that libavutil has are found through libavcodec, which depends on it.
            fn look_up(library: Library, flag_offsets: [usize; 2]) -> Result<Self, libloading::Error> {
                // SAFETY: the types are the documented ones, and the library stays loaded with them.
                Ok(unsafe { Self { $($name: *library.get(stringify!($name))?,)* flag_offsets, _library: library } })
            }
        }
    };
}

functions! {
    av_frame_alloc() -> *mut RawFrame;
    av_frame_free(*mut *mut RawFrame);
    av_get_pix_fmt_name(c_int) -> *const c_char;
    av_new_packet(*mut RawPacket, c_int) -> c_int;
    av_opt_set(*mut c_void, *const c_char, *const c_char, c_int) -> c_int;
    av_packet_alloc() -> *mut RawPacket;
    av_packet_free(*mut *mut RawPacket);
    av_packet_unref(*mut RawPacket);
    av_strerror(c_int, *mut c_char, usize) -> c_int;
    avcodec_alloc_context3(*const c_void) -> *mut c_void;
    avcodec_find_decoder_by_name(*const c_char) -> *const c_void;
    avcodec_flush_buffers(*mut c_void);
    avcodec_free_context(*mut *mut c_void);
    avcodec_open2(*mut c_void, *const c_void, *mut c_void) -> c_int;
    avcodec_receive_frame(*mut c_void, *mut RawFrame) -> c_int;
    avcodec_send_packet(*mut c_void, *const RawPacket) -> c_int;
}

static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Has libavcodec looked for in these folders, such as PyAV's, before the system's.
#[doc(hidden)]
pub fn look_for_libavcodec_in(folders: Vec<PathBuf>) {
    *FOLDERS.lock() = folders;
}

/// The files to try, in order.
fn candidates() -> Vec<OsString> {
    if let Some(given) = std::env::var_os("FOREBAY_LIBAVCODEC") {
        return vec![given];
    }
    let folders = FOLDERS.lock().clone();
    let entries = folders.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
    let bundled = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"libavcodec"));
    let name = |(major, _): &(c_uint, _)| match cfg!(target_os = "macos") {
        true => format!("libavcodec.{major}.dylib").into(),
        false => format!("libavcodec.so.{major}").into(),
    };
    bundled.map(|entry| entry.path().into()).chain(VERSIONS.iter().map(name)).collect()
}

fn load(path: &Path) -> Option<Library> {
    // SAFETY: loading a library runs only its own initialisers.
    let open = |path: &Path| unsafe { Library::new(path) }.ok();
    // Before PyAV 18, the libraries in its wheel find each other only once they are loaded. Each round loads
    // some more.
    let folder = path.parent().filter(|folder| folder.ends_with("av.libs"));
    let mut waiting = Vec::from_iter(folder.iter().flat_map(|folder| folder.read_dir()).flatten().flatten());
    let mut loaded = Vec::new();
    loop {
        let before = loaded.len();
        if let Some(library) = open(path) {
            return Some(library);
        }
        waiting.retain(|entry| open(&entry.path()).map(|library| loaded.push(library)).is_none());
        (loaded.len() > before).then_some(())?;
    }
}

impl Avcodec {
    /// A failure is not remembered, so installing the library helps a process that is already running.
    pub(super) fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Avcodec> = OnceLock::new();
        if let Some(loaded) = LOADED.get() {
            return Ok(loaded);
        }
        let mut found = String::new();
        for path in candidates() {
            let Some(library) = load(path.as_ref()) else { continue };
            // SAFETY: the function has this type in every version.
            let major = unsafe { library.get::<extern "C" fn() -> c_uint>("avcodec_version") }
                .map_or(0, |get| get() >> 16);
            let version = VERSIONS.iter().find(|(known, _)| *known == major && size_of::<usize>() == 8);
            match version.and_then(|&(_, offsets)| Self::look_up(library, offsets).ok()) {
                Some(loaded) => return Ok(LOADED.get_or_init(|| loaded)),
                None => found = format!(" ({} is version {major})", path.display()),
            }
        }
        let given = std::env::var_os("FOREBAY_LIBAVCODEC")
            .map(|path| format!(" at FOREBAY_LIBAVCODEC={}", path.display()));
        Err(Error::Argument(format!(
            "decoding video needs libavcodec 59 to 63, which could not be loaded{}{found}; install it with \
             `pip install \"forebay[video]\"`, or as the system's FFmpeg 5.1 to 9",
            given.unwrap_or_default()
        )))
    }

    fn check(&self, code: c_int) -> Result<(), Failure> {
        let mut text = [0u8; 128];
        match code {
            0.. => return Ok(()),
            _ if std::io::Error::from_raw_os_error(-code).kind() == std::io::ErrorKind::OutOfMemory => {
                return Err(Failure::OutOfMemory);
            }
            // SAFETY: it writes no more than the given length.
            _ => unsafe { (self.av_strerror)(code, text.as_mut_ptr().cast(), text.len() - 1) },
        };
        Err(Failure::Refused(CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into()))
    }
}

pub(super) enum Failure {
    OutOfMemory,
    /// With the library's message.
    Refused(String),
}

/// A decoder that works on the calling thread alone.
pub(super) struct Decoder {
    library: &'static Avcodec,
    context: *mut c_void,
    packet: *mut RawPacket,
    frame: *mut RawFrame,
}

// SAFETY: libavcodec lets any thread use a context, one at a time.
unsafe impl Send for Decoder {}

/// A picture in the decoder's own memory.
pub(super) struct Picture<'a> {
    decoder: &'a Decoder,
    frame: &'a RawFrame,
}

impl Decoder {
    /// Gives `None` if this build of the library lacks the codec.
    pub(super) fn open(
        library: &'static Avcodec,
        codec: Codec,
        max_pixels: &CStr,
    ) -> Result<Option<Self>, Failure> {
        let names: &[&CStr] = match codec {
            Codec::H264 => &[c"h264"],
            Codec::Hevc => &[c"hevc"],
            Codec::Vp8 => &[c"vp8"],
            Codec::Vp9 => &[c"vp9"],
            Codec::Av1 => &[c"libdav1d", c"libaom-av1"],
        };
        let options = [
            (c"threads", c"1"),
            (c"max_pixels", max_pixels),
            // Silences this decoder alone. The library's log level is PyAV's too.
            (c"log_level_offset", c"128"),
            // Crops the left edge exactly.
            (c"flags", c"unaligned"),
            // Version 59 would drop the last pictures of a run that starts at an open group.
            (c"flags2", c"showall"),
            // Otherwise H.264 guesses how far pictures are reordered, and drops those that prove it wrong.
            (c"strict", c"1"),
            // H.264 marks the pictures that it patched up. It would also stop at the harmless complaints
            // about missing references that follow the start of an open group.
            (c"err_detect", if codec == Codec::H264 { c"0" } else { c"explode" }),
        ];
        // SAFETY: the strings end in NULs. What is allocated is checked before use, and `drop` accepts null
        // pointers.
        unsafe {
            let mut found = names.iter().map(|name| (library.avcodec_find_decoder_by_name)(name.as_ptr()));
            let Some(found) = found.find(|found| !found.is_null()) else { return Ok(None) };
            let (packet, frame) = ((library.av_packet_alloc)(), (library.av_frame_alloc)());
            let decoder = Self { library, context: (library.avcodec_alloc_context3)(found), packet, frame };
            if decoder.context.is_null() || packet.is_null() || frame.is_null() {
                return Err(Failure::OutOfMemory);
            }
            for (name, value) in options {
                library.check((library.av_opt_set)(decoder.context, name.as_ptr(), value.as_ptr(), 0))?;
            }
            library.check((library.avcodec_open2)(decoder.context, found, null_mut()))?;
            Ok(Some(decoder))
        }
    }

    /// Sends the two parts as one packet. Its picture will have this `tag`.
    pub(super) fn send(&mut self, parts: [&[u8]; 2], tag: usize) -> Result<(), Failure> {
        let len = c_int::try_from(parts[0].len() + parts[1].len()).map_err(|_| Failure::OutOfMemory)?;
        let library = self.library;
        // SAFETY: the packet is empty before and after, and has room for both parts once it is allocated.
        unsafe {
            library.check((library.av_new_packet)(self.packet, len))?;
            let data = (*self.packet).data;
            data.copy_from_nonoverlapping(parts[0].as_ptr(), parts[0].len());
            data.add(parts[0].len()).copy_from_nonoverlapping(parts[1].as_ptr(), parts[1].len());
            (*self.packet).pts = tag as i64;
            let outcome = (library.avcodec_send_packet)(self.context, self.packet);
            (library.av_packet_unref)(self.packet);
            library.check(outcome)
        }
    }

    /// Says that no packet follows, so that all pictures can be received.
    pub(super) fn finish(&mut self) -> Result<(), Failure> {
        // SAFETY: the context is open.
        self.library.check(unsafe { (self.library.avcodec_send_packet)(self.context, null()) })
    }

    /// Forgets all pictures, to start elsewhere.
    pub(super) fn reset(&mut self) {
        // SAFETY: the context is open.
        unsafe { (self.library.avcodec_flush_buffers)(self.context) }
    }

    /// The next picture, if one is ready.
    pub(super) fn receive(&mut self) -> Result<Option<Picture<'_>>, Failure> {
        const END: c_int = -i32::from_le_bytes(*b"EOF ");
        // SAFETY: the context is open. The call lets go of the last picture, which `&mut self` shows is no
        // longer used.
        let code = unsafe { (self.library.avcodec_receive_frame)(self.context, self.frame) };
        if code == END
            || (code < 0 && std::io::Error::from_raw_os_error(-code).kind() == std::io::ErrorKind::WouldBlock)
        {
            return Ok(None);
        }
        self.library.check(code)?;
        // SAFETY: the frame is filled, and stays so until the next call.
        Ok(Some(Picture { decoder: self, frame: unsafe { &*self.frame } }))
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: each pointer is null or the library's own, and is not used again.
        unsafe {
            (self.library.av_frame_free)(&mut self.frame);
            (self.library.av_packet_free)(&mut self.packet);
            (self.library.avcodec_free_context)(&mut self.context);
        }
    }
}

impl<'a> Picture<'a> {
    /// That of its packet.
    pub(super) fn tag(&self) -> usize {
        self.frame.pts.try_into().unwrap_or(usize::MAX)
    }

    pub(super) fn size(&self) -> [usize; 2] {
        [self.frame.height, self.frame.width].map(|side| side as usize)
    }

    /// Whether the decoder made up parts of it.
    pub(super) fn is_damaged(&self) -> bool {
        const CORRUPT: c_int = 1;
        // SAFETY: the offsets are those of two `int` fields in this version's frames.
        let [flags, errors] = (self.decoder.library.flag_offsets)
            .map(|offset| unsafe { self.decoder.frame.byte_add(offset).cast::<c_int>().read() });
        flags & CORRUPT != 0 || errors != 0
    }

    /// Each plane and the bytes between its rows, if the picture has this format. For gray, all three are the
    /// luma.
    pub(super) fn planes(&self, format: &PictureFormat) -> Option<[(&'a [u8], usize); 3]> {
        // SAFETY: it gives a null pointer, or one to a static string.
        let name = unsafe {
            (self.decoder.library.av_get_pix_fmt_name)(self.frame.format)
                .as_ref()
                .map(|name| CStr::from_ptr(name))
        };
        let families: &[&str] = match format.chroma {
            Chroma::Gray => &["gray", "yuv420p"],
            Chroma::Yuv420 => &["yuv420p"],
            Chroma::Yuv422 => &["yuv422p"],
            Chroma::Yuv440 => &["yuv440p"],
            Chroma::Yuv444 => &["yuv444p", "gbrp"],
        };
        let name = name?.to_str().ok()?.replace("yuvj", "yuv");
        let family =
            if format.depth > 8 { name.strip_suffix(&format!("{}le", format.depth))? } else { &name };
        (families.contains(&family) && self.size() == format.size).then_some(())?;
        let plane = |at: usize| {
            let at = if format.chroma == Chroma::Gray { 0 } else { at };
            let shifts = if at == 0 { [0, 0] } else { format.chroma.shifts() };
            let [rows, columns] = [0, 1].map(|axis| format.size[axis].div_ceil(1 << shifts[axis]));
            let pitch = usize::try_from(self.frame.linesize[at]).ok()?;
            let len = (rows - 1) * pitch + columns * format.sample_size();
            // SAFETY: a picture of this size and format has that many bytes in the plane.
            Some((unsafe { std::slice::from_raw_parts(self.frame.data[at], len) }, pitch))
        };
        Some([plane(0)?, plane(1)?, plane(2)?])
    }
}
