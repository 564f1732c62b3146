//! What every format's header tells.

/// What is known about an image before its pixels are decoded.
pub(crate) struct Header {
    /// The stored height and width.
    pub(crate) size: [usize; 2],
    /// The EXIF orientation. A value outside 1 to 8 counts as 1.
    pub(crate) orientation: u32,
}

impl Header {
    pub(crate) fn new(height: u32, width: u32) -> Self {
        Self { size: [height as usize, width as usize], orientation: 1 }
    }
}
