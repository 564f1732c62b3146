//! The nested boxes that MP4 and MOV files are made of.

use mp4_atom::Atom;

use crate::codecs::video::file::Fault;

pub(super) type Kind = [u8; 4];

/// A box's kind, the size of its header, and its whole size. `rest` is the size of all that is left of its
/// parent.
pub(super) fn header(bytes: &[u8], rest: u64) -> Option<(Kind, u64, u64)> {
    let (size, kind) = (u32::from_be_bytes(*bytes.first_chunk()?), *bytes.get(4..)?.first_chunk()?);
    let (header, size) = match size {
        0 => (8, rest),
        1 => (16, u64::from_be_bytes(*bytes.get(8..)?.first_chunk()?)),
        size => (8, size.into()),
    };
    (size >= header).then_some((kind, header, size))
}

pub(super) fn damaged(kind: &Kind) -> Fault {
    format!("its {} box is damaged or missing", kind.escape_ascii()).into()
}

/// The content of a box.
#[derive(Clone, Copy)]
pub(super) struct Body<'a>(pub(super) &'a [u8]);

impl<'a> Body<'a> {
    /// The boxes inside. One that reaches past the end is an error. QuickTime ends some lists with four
    /// zeros.
    pub(super) fn children(self) -> Result<Vec<(Kind, Self)>, Fault> {
        let (mut rest, mut children) = (self.0, Vec::new());
        while let Some((kind, header, size)) = header(rest, rest.len() as u64) {
            let whole = rest
                .split_off(..usize::try_from(size).unwrap_or(usize::MAX))
                .ok_or_else(|| damaged(&kind))?;
            children.push((kind, Self(&whole[header as usize..])));
        }
        Ok(children)
    }

    pub(super) fn all(self, kind: &Kind) -> Result<Vec<Self>, Fault> {
        Ok(self.children()?.into_iter().filter(|(found, _)| found == kind).map(|(_, body)| body).collect())
    }

    pub(super) fn optional(self, kind: &Kind) -> Result<Option<Self>, Fault> {
        Ok(self.all(kind)?.first().copied())
    }

    pub(super) fn child(self, kind: &Kind) -> Result<Self, Fault> {
        self.optional(kind)?.ok_or_else(|| damaged(kind))
    }

    pub(super) fn parse<T: Atom>(self) -> Result<T, Fault> {
        T::decode_body(&mut { self.0 }).map_err(|_| damaged(&T::KIND.into()))
    }

    pub(super) fn parse_optional<T: Atom>(self) -> Result<Option<T>, Fault> {
        self.optional(&T::KIND.into())?.map(Self::parse).transpose()
    }

    pub(super) fn parse_child<T: Atom>(self) -> Result<T, Fault> {
        self.child(&T::KIND.into())?.parse()
    }
}
