//! Device memory that is taken only when it is first written.

use forebay_core::{Buffer, Result, Stream};

/// Most of a batch's time passes before its pixels are written. So with these, the batches in flight share a few
/// large buffers, and do not each hold their own.
pub(crate) struct LateBuffer {
    len: usize,
    buffer: Option<Buffer>,
}

impl LateBuffer {
    pub(crate) fn new(len: usize) -> Self {
        Self { len, buffer: None }
    }

    pub(crate) fn get(&mut self, stream: &Stream) -> Result<&mut Buffer> {
        match &mut self.buffer {
            Some(buffer) => Ok(buffer),
            none => Ok(none.insert(stream.allocate(self.len)?)),
        }
    }

    pub(crate) fn finish(self, stream: &Stream) -> Result<Buffer> {
        self.buffer.map_or_else(|| stream.allocate(self.len), Ok)
    }
}
