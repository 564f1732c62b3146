// The descriptor that pixels/view.rs documents.

struct View { top: u32, left: u32, height: u32, width: u32, origin: u32, down: u32, across: u32, channels: u32 }
