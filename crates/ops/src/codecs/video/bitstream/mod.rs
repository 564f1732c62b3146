//! Reads just enough of a packet to know its pictures' format, and what depends on it.
//!
//! The format is read here and not asked of a decoder, so that sizes are checked before memory is taken, and
//! every decoder's pictures get the same colors.

mod av1;
mod bits;
mod h264;
mod hevc;
mod sequence;
mod vpx;

use forebay_core::video::Codec;

pub(super) use self::sequence::{Sequence, Traits};
pub(super) use self::vpx::has_picture;

const START_CODE: [u8; 4] = [0, 0, 0, 1];

/// Reads the packets of one stream, and remembers what its parameter sets say.
#[derive(Clone)]
pub(super) struct Parser {
    codec: Codec,
    /// In H.264 and HEVC, a packet is a row of units, each after its length in this many bytes. Otherwise 0.
    length_size: usize,
    h264: h264::Syntax,
    hevc: hevc::Syntax,
    is_still: bool,
}

/// How a stream starts.
pub(super) struct Start {
    pub(super) parser: Parser,
    pub(super) sequence: Sequence,
    /// What a decoder must get before it starts at any packet.
    pub(super) header: Vec<u8>,
}

impl Start {
    /// Reads the container's configuration record and the first key frame, either of which may have the
    /// parameters.
    pub(super) fn read(codec: Codec, config: &[u8], first: &[u8]) -> Option<Self> {
        let length_size = match codec {
            Codec::H264 => usize::from(config.get(4)? & 3) + 1,
            Codec::Hevc => usize::from(config.get(21)? & 3) + 1,
            _ => 0,
        };
        let (h264, hevc, is_still) = Default::default();
        let mut parser = Parser { codec, length_size, h264, hevc, is_still };
        let (sequence, header) = if length_size > 0 {
            let is_header = if codec == Codec::H264 { h264::is_header } else { hevc::is_header };
            let mut units = [configured_units(codec, config)?, parser.units(first)?].concat();
            units.retain(|unit| !unit.is_empty() && is_header(unit));
            (parser.inspect_units(&units)?.sequence, with_start_codes(&units))
        } else {
            let header = config.get(4..).filter(|_| codec == Codec::Av1).unwrap_or_default();
            let configured = av1::inspect(header, &mut parser.is_still)?.sequence;
            (parser.inspect(first)?.sequence.or(configured), header.to_vec())
        };
        Some(Self { parser, sequence: sequence?, header })
    }
}

impl Parser {
    /// `None` if the packet is damaged.
    pub(super) fn inspect(&mut self, packet: &[u8]) -> Option<Traits> {
        match self.codec {
            Codec::H264 | Codec::Hevc => self.inspect_units(&self.units(packet)?),
            Codec::Vp8 => vpx::inspect_vp8(packet),
            Codec::Vp9 => vpx::inspect_vp9(packet),
            Codec::Av1 => av1::inspect(packet, &mut self.is_still),
        }
    }

    /// Whether packets may come in another order than that of showing.
    pub(super) fn may_reorder(&self) -> bool {
        self.h264.order_bits + self.hevc.order_bits > 0
    }

    /// The packet as decoders take it.
    pub(super) fn for_decoders(&self, packet: &[u8]) -> Option<Vec<u8>> {
        Some(if self.length_size > 0 { with_start_codes(&self.units(packet)?) } else { packet.to_vec() })
    }

    fn units<'a>(&self, mut packet: &'a [u8]) -> Option<Vec<&'a [u8]>> {
        let mut units = Vec::new();
        while !packet.is_empty() {
            units.extend(Some(take_unit(&mut packet, self.length_size)?).filter(|unit| !unit.is_empty()));
        }
        Some(units)
    }

    fn inspect_units(&mut self, units: &[&[u8]]) -> Option<Traits> {
        let mut traits = Traits { is_disposable: true, ..Traits::default() };
        for unit in units {
            match self.codec {
                Codec::H264 => h264::inspect(unit, &mut self.h264, &mut traits)?,
                _ => hevc::inspect(unit, &mut self.hevc, &mut traits)?,
            }
        }
        Some(traits)
    }
}

/// A big-endian number of at most 8 bytes.
pub(super) fn unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn take_number(bytes: &mut &[u8], size: usize) -> Option<usize> {
    Some(unsigned(bytes.split_off(..size)?) as usize)
}

fn take_unit<'a>(bytes: &mut &'a [u8], length_size: usize) -> Option<&'a [u8]> {
    let len = take_number(bytes, length_size)?;
    bytes.split_off(..len)
}

/// The parameter sets in an `avcC` or an `hvcC` record.
fn configured_units(codec: Codec, config: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut rest, lists) =
        if codec == Codec::H264 { (config.get(5..)?, 2) } else { (config.get(23..)?, config[22]) };
    let mut units = Vec::new();
    for list in 0..lists {
        let count = match codec {
            Codec::H264 => take_number(&mut rest, 1)? & if list == 0 { 31 } else { 255 },
            _ => take_number(&mut rest, 3)? & 0xFFFF,
        };
        for _ in 0..count {
            units.push(take_unit(&mut rest, 2)?);
        }
    }
    Some(units)
}

fn with_start_codes(units: &[&[u8]]) -> Vec<u8> {
    Vec::from_iter(units.iter().flat_map(|unit| [&START_CODE, *unit])).concat()
}
