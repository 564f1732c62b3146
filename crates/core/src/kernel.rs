//! GPU kernels as values.
#![allow(unsafe_code)]

use bytemuck::Pod;

/// How a buffer is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It is only read.
    Read,
    /// It is written, and perhaps read.
    Write,
}

/// A GPU kernel: its code for each backend, and the buffers that it may touch.
///
/// A kernel is launched as a one-dimensional grid of thread blocks, called tiles. Parameters and descriptors
/// hold offsets into bindings, never addresses. A kernel must end, and stay within its bindings, whatever the
/// data.
///
/// The CUDA entry point takes one pointer for each binding, then the parameter block by value if that
/// is not empty.
///
/// The WGSL has a plain function with the kernel's name, which takes the index of the tile and of the thread
/// within the tile, both `u32`. The bindings are storage buffers, numbered from `@group(0) @binding(0)` and
/// each widened to whole words. The parameter block is the uniform at `@binding(8)`. Workgroup memory starts
/// undefined.
#[derive(Debug)]
#[non_exhaustive]
pub struct Kernel {
    /// The name of the entry point.
    pub name: &'static str,
    /// The threads in a tile.
    pub threads: u32,
    /// How each binding is used.
    pub bindings: &'static [Access],
    /// The kernel's twin: plain Rust that has the same effect as a whole launch. Tests run it in place of a
    /// GPU.
    pub twin: fn(Twin<'_>),
    /// Private, so that safe code cannot set it.
    ptx: Option<&'static str>,
    /// The source of the WGSL module, in parts that are concatenated.
    pub wgsl: &'static [&'static str],
}

impl Kernel {
    /// The most bindings that a kernel may have, which is WebGPU's default limit.
    pub const MAX_BINDINGS: usize = 8;

    /// A kernel with only its Rust twin. [`with_ptx`](Self::with_ptx) and [`with_wgsl`](Self::with_wgsl) add
    /// the GPU code.
    pub const fn new(
        name: &'static str,
        threads: u32,
        bindings: &'static [Access],
        twin: fn(Twin<'_>),
    ) -> Self {
        assert!(bindings.len() <= Self::MAX_BINDINGS, "a kernel may have 8 bindings at most");
        Self { name, threads, bindings, twin, ptx: None, wgsl: &[] }
    }

    /// Adds the code for CUDA. Unlike WGSL and twins, PTX runs without bounds checks, and can reach pinned
    /// host memory.
    ///
    /// # Safety
    ///
    /// The entry point called [`name`](Self::name) takes the arguments that [`Kernel`] describes. In every
    /// launch it touches no global memory but its bindings, and writes only those declared
    /// [`Access::Write`].
    ///
    /// [`Stream::launch`](crate::Stream::launch) checks the bindings, but not the number of tiles, the
    /// parameter block or any descriptors. If the PTX relies on those being right, keep the kernel private to
    /// the code that computes them.
    #[must_use]
    pub const unsafe fn with_ptx(self, ptx: &'static str) -> Self {
        Self { ptx: Some(ptx), ..self }
    }

    /// The PTX module that holds the entry point.
    pub const fn ptx(&self) -> Option<&'static str> {
        self.ptx
    }

    /// Adds the code for wgpu.
    #[must_use]
    pub const fn with_wgsl(self, wgsl: &'static [&'static str]) -> Self {
        Self { wgsl, ..self }
    }
}

/// The bytes of one binding, as a twin sees them.
pub enum TwinBinding<'a> {
    /// A binding declared [`Access::Read`].
    Read(&'a [u8]),
    /// A binding declared [`Access::Write`].
    Write(&'a mut [u8]),
}

/// The arguments of a kernel's twin. Bindings are taken in the order that the kernel declares.
pub struct Twin<'a> {
    tiles: u32,
    params: &'a [u8],
    bindings: std::vec::IntoIter<TwinBinding<'a>>,
}

impl<'a> Twin<'a> {
    /// Gathers the arguments of one launch.
    pub fn new(tiles: u32, params: &'a [u8], bindings: Vec<TwinBinding<'a>>) -> Self {
        Self { tiles, params, bindings: bindings.into_iter() }
    }

    /// The number of tiles launched.
    pub fn tiles(&self) -> u32 {
        self.tiles
    }

    /// The parameter block.
    pub fn params<P: Pod>(&self) -> P {
        bytemuck::pod_read_unaligned(self.params)
    }

    /// Takes the next binding. Panics unless it is declared [`Access::Read`].
    pub fn read<T: Pod>(&mut self) -> &'a [T] {
        match self.bindings.next() {
            Some(TwinBinding::Read(bytes)) => {
                bytemuck::cast_slice(&bytes[..whole_elements::<T>(bytes.len())])
            }
            _ => panic!("the twin reads a binding that its kernel does not declare as read"),
        }
    }

    /// Takes the next binding. Panics unless it is declared [`Access::Write`].
    pub fn write<T: Pod>(&mut self) -> &'a mut [T] {
        match self.bindings.next() {
            Some(TwinBinding::Write(bytes)) => {
                let len = whole_elements::<T>(bytes.len());
                bytemuck::cast_slice_mut(&mut bytes[..len])
            }
            _ => panic!("the twin writes a binding that its kernel does not declare as written"),
        }
    }
}

/// Rounds `bytes` down to a whole number of elements.
fn whole_elements<T>(bytes: usize) -> usize {
    bytes - bytes % size_of::<T>()
}
