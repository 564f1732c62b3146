//! NVRTC, loaded from the path of its wheel.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, ensure};
use libloading::Library;

type Program = *mut c_void;
type Strings = *const *const c_char;

pub struct Nvrtc {
    library: Library,
    /// NVRTC opens this by name, and finds it only because it is already loaded.
    _builtins: Library,
}

impl Nvrtc {
    pub fn load(path: &Path) -> Result<Self> {
        let builtins = path.with_file_name(if cfg!(windows) {
            "nvrtc-builtins64_120.dll"
        } else {
            "libnvrtc-builtins.so.12.0"
        });
        // SAFETY: these are NVIDIA's libraries, whose initialisers are sound.
        unsafe { Ok(Self { _builtins: Library::new(&builtins)?, library: Library::new(path)? }) }
    }

    /// Gives the PTX of `source`. Any warning is an error.
    pub fn compile(&self, source: &Path, options: &[&str]) -> Result<String> {
        let text = CString::new(std::fs::read(source)?)?;
        // Only the file's name, and no folder, may end up in the output.
        let name = CString::new(source.file_name().context("no file name")?.as_encoded_bytes())?;
        let include = format!("--include-path={}", source.parent().context("no folder")?.display());
        let options =
            options.iter().copied().chain([&include[..]]).map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();

        type Create = unsafe extern "C" fn(
            *mut Program,
            *const c_char,
            *const c_char,
            c_int,
            Strings,
            Strings,
        ) -> c_int;
        type Compile = unsafe extern "C" fn(Program, c_int, Strings) -> c_int;
        type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;
        let mut program = null_mut();
        // SAFETY: the types are those of nvrtc.h, and every string outlives its call.
        unsafe {
            let created = self.library.get::<Create>("nvrtcCreateProgram")?(
                &mut program,
                text.as_ptr(),
                name.as_ptr(),
                0,
                null(),
                null(),
            );
            ensure!(created == 0, "NVRTC failed with code {created}");
            let compiled = self.library.get::<Compile>("nvrtcCompileProgram")?(
                program,
                options.len() as c_int,
                options.as_ptr(),
            );
            let log = self.text(program, "nvrtcGetProgramLog")?;
            ensure!(compiled == 0 && log.trim().is_empty(), "cannot compile {}:\n{log}", source.display());
            let ptx = self.text(program, "nvrtcGetPTX")?;
            self.library.get::<Destroy>("nvrtcDestroyProgram")?(&mut program);
            Ok(ptx)
        }
    }

    /// Calls the pair of functions that give a text's size and then the text.
    ///
    /// # Safety
    ///
    /// `program` is alive, and `getter` names such a pair.
    unsafe fn text(&self, program: Program, getter: &str) -> Result<String> {
        let mut len = 0;
        // SAFETY: the types are those of nvrtc.h, and the buffer has the size that NVRTC asked for.
        unsafe {
            self.library
                .get::<unsafe extern "C" fn(Program, *mut usize) -> c_int>(format!("{getter}Size"))?(
                program, &mut len,
            );
            let mut bytes = vec![0u8; len + 1];
            self.library.get::<unsafe extern "C" fn(Program, *mut u8) -> c_int>(getter)?(
                program,
                bytes.as_mut_ptr(),
            );
            Ok(CStr::from_bytes_until_nul(&bytes)?.to_str()?.to_owned())
        }
    }
}
