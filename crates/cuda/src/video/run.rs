//! Takes one run of packets through NVIDIA's parser, which calls back to have each picture decoded and shown.
//!
//! The parser's own time stamps are not used: it deals them out in order, so one lost picture would shift all
//! later ones. A packet holds a whole picture, so the call to decode that it causes tells which surface its
//! picture is in.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::Arc;

use forebay_core::video::{DeviceBytes, PacketRun, VideoJob};

use super::decoder::{Decoder, Setup, succeeded};
use super::{Kind, sys};
use crate::context::Context;
use crate::queue::CudaQueue;

/// Surfaces beyond those that the stream needs, so that the engine can run ahead of the copies.
const SPARE_SURFACES: c_uint = 4;
/// The most that the driver allows.
const MAX_SURFACES: c_uint = 32;

pub(super) struct Tools<'a, 'b> {
    pub(super) context: &'a Arc<Context>,
    pub(super) kind: Kind,
    pub(super) decoder: &'a mut Option<Decoder>,
    pub(super) queue: &'a mut CudaQueue,
    pub(super) job: &'a VideoJob<'a>,
    pub(super) output: &'a mut DeviceBytes<'b>,
}

/// A picture that has been started, and not yet checked.
struct Pending {
    surface: c_int,
    /// The packet that it was decoded from.
    packet: usize,
    /// See [`sys::HevcReferences::own_order`].
    order: c_int,
}

struct State<'a, 'b> {
    tools: Tools<'a, 'b>,
    run: &'a PacketRun<'a>,
    /// The packet that is being parsed.
    packet: usize,
    /// The top and left of the picture within the coded one, once the stream's header has been seen.
    corner: Option<[usize; 2]>,
    /// The latest picture of each surface, the oldest first.
    pending: Vec<Pending>,
    /// For each packet, whether its picture has been shown.
    shown: Vec<bool>,
    latest_time: i64,
    has_failed: bool,
}

/// Gives `None` unless every wanted picture was decoded without an error, and copied to the output.
pub(super) fn decode<'a>(tools: Tools<'a, '_>, run: &'a PacketRun<'a>) -> Option<()> {
    let (codec, shown) = (tools.kind.codec, vec![false; run.packets.len()]);
    let (packet, corner, pending, has_failed) = Default::default();
    let mut state = State { tools, run, packet, corner, pending, shown, latest_time: i64::MIN, has_failed };
    let pointer = &raw mut state;
    let mut params = sys::ParserParams {
        codec,
        max_surfaces: 1,
        clock_rate: 0,
        error_threshold: 0,
        max_display_delay: 0,
        reserved: [0; 5],
        user_data: pointer.cast(),
        on_sequence,
        on_decode,
        on_display,
        unused: [0; 8],
    };
    let mut parser = std::ptr::null_mut();
    // SAFETY: the struct has the documented layout. The callbacks are called only within the calls below,
    // while `state` is alive and not otherwise borrowed.
    let parsed = unsafe {
        succeeded(sys::cuvidCreateVideoParser(&mut parser, &mut params))?;
        let parse = move |bytes: &[u8], flags| {
            let mut packet = sys::Packet { flags, len: bytes.len() as _, bytes: bytes.as_ptr(), time: 0 };
            succeeded(sys::cuvidParseVideoData(parser, &mut packet)).filter(|()| !(*pointer).has_failed)
        };
        let parsed = run.packets.iter().enumerate().try_for_each(|(at, packet)| {
            (*pointer).packet = at;
            match at {
                0 => parse(&[run.header, packet.bytes].concat(), sys::PACKET_END_OF_PICTURE),
                _ => parse(packet.bytes, sys::PACKET_END_OF_PICTURE),
            }
        });
        (*pointer).packet = run.packets.len();
        let parsed = parsed.and_then(|()| parse(&[], sys::PACKET_END_OF_STREAM));
        sys::cuvidDestroyVideoParser(parser);
        parsed
    };
    // Every picture is waited for, even after a failure, so that the next run finds the decoder idle.
    let finished = std::mem::take(&mut state.pending)
        .into_iter()
        .map(|each| state.finish(each))
        .fold(parsed, Option::and);
    let is_whole =
        run.packets.iter().zip(&state.shown).all(|(packet, &shown)| shown || packet.picture.is_none());
    finished.filter(|()| is_whole)
}

impl State<'_, '_> {
    /// Gives the number of surfaces, if the stream is what the job says.
    fn start_sequence(&mut self, format: &sys::Format) -> Option<c_int> {
        let Tools { context, kind, job, .. } = self.tools;
        let [left, top, right, bottom] = format.display_area.map(|edge| edge as usize);
        let coded = [format.coded_height, format.coded_width];
        let is_as_expected = [bottom.checked_sub(top)?, right.checked_sub(left)?] == job.format.size
            && (bottom <= coded[0] as usize && right <= coded[1] as usize)
            && [left, top, coded[0] as usize, coded[1] as usize].iter().all(|number| number % 2 == 0)
            && [format.extra_luma_bits, format.extra_chroma_bits].map(c_uint::from) == [kind.extra_bits; 2]
            && (format.codec, format.chroma) == (kind.codec, sys::CHROMA_420);
        // A second header that differs from the first is for the CPU to judge.
        (is_as_expected && self.corner.replace([top, left]).is_none()).then_some(())?;
        let surfaces = (c_uint::from(format.min_surfaces) + SPARE_SURFACES).min(MAX_SURFACES);
        Decoder::prepare(self.tools.decoder, context, kind, Setup { size: coded, surfaces })?;
        Some(surfaces as c_int)
    }

    /// # Safety
    ///
    /// `picture` comes from the parser.
    unsafe fn start_picture(&mut self, picture: *mut sys::Picture) -> Option<c_int> {
        // SAFETY: the caller vouches for it.
        let &sys::Picture {
            surface,
            hevc: ref references @ sys::HevcReferences { own_order: order, .. },
            ..
        } = unsafe { &*picture };
        let packet = self.corner.and(self.run.packets.get(self.packet))?;
        let is_first_of_packet = self.pending.last().is_none_or(|last| last.packet < self.packet);
        let is_grounded =
            self.tools.kind.codec != sys::CODEC_HEVC || packet.is_leading || self.has_all(references);
        (is_first_of_packet && is_grounded).then_some(())?;
        // A picture is taken as late as can be, when its surface is needed again.
        if let Some(at) = self.pending.iter().position(|each| each.surface == surface) {
            let earlier = self.pending.remove(at);
            self.finish(earlier)?;
        }
        // SAFETY: as above, and `corner` shows that the decoder was prepared for this stream.
        unsafe { self.tools.decoder.as_mut()?.start(picture) }?;
        self.pending.push(Pending { surface, packet: self.packet, order });
        Some(1)
    }

    /// Whether this run has decoded every reference. For one that damage has removed, the engine would take
    /// whatever an earlier clip left in the surface, and report nothing.
    fn has_all(&self, references: &sys::HevcReferences) -> bool {
        let is_there = |&at: &u8| {
            let wanted = references.surfaces.iter().zip(&references.orders).nth(at.into());
            self.pending.iter().any(|each| Some((&each.surface, &each.order)) == wanted)
        };
        let has_list = |(list, &len): (&[u8; 8], &c_uint)| {
            list.get(..len as usize).is_some_and(|list| list.iter().all(is_there))
        };
        references.lists.iter().zip(&references.lens).all(has_list)
    }

    fn show_picture(&mut self, surface: c_int) -> Option<c_int> {
        let number = self.pending.iter().find(|each| each.surface == surface)?.packet;
        let packet = &self.run.packets[number];
        let is_in_order =
            packet.is_leading || std::mem::replace(&mut self.latest_time, packet.time) <= packet.time;
        (is_in_order && !std::mem::replace(&mut self.shown[number], true)).then_some(1)
    }

    /// Waits for a picture, checks it, and copies it out if it is wanted.
    fn finish(&mut self, Pending { surface, packet, .. }: Pending) -> Option<()> {
        let Tools { decoder, queue, job, output, .. } = &mut self.tools;
        let (decoder, [top, left], [rows, columns]) = (decoder.as_mut()?, self.corner?, &job.window);
        let packet = &self.run.packets[packet];
        let is_sound = decoder.is_flawless(surface)? || packet.is_leading;
        let is_inside = rows.end <= job.format.size[0] && columns.end <= job.format.size[1];
        (is_sound && is_inside && rows.start % 2 == 0 && rows.end % 2 == 0).then_some(())?;
        let size = job.format.sample_size();
        let source =
            [top + rows.start..top + rows.end, (left + columns.start) * size..(left + columns.end) * size];
        let len = source[0].len() * source[1].len() * 3 / 2;
        packet.picture.into_iter().try_for_each(|number| {
            let to = output.address(number.checked_mul(len)?..number.checked_add(1)?.checked_mul(len)?)?;
            // SAFETY: the window lies within the picture, which lies within the coded one, and `to` has room
            // for it.
            unsafe { decoder.copy_out(queue, surface, source.clone(), to) }
        })
    }

    /// What a callback gives the parser.
    fn answer(&mut self, work: impl FnOnce(&mut Self) -> Option<c_int>) -> c_int {
        let outcome = if self.has_failed { None } else { work(self) };
        self.has_failed = outcome.is_none();
        outcome.unwrap_or(0)
    }
}

unsafe extern "C" fn on_sequence(state: *mut c_void, format: *mut sys::Format) -> c_int {
    // SAFETY: the parser passes on the pointer that `decode` gave it, and a valid format.
    unsafe { (*state.cast::<State<'_, '_>>()).answer(|state| state.start_sequence(&*format)) }
}

unsafe extern "C" fn on_decode(state: *mut c_void, picture: *mut sys::Picture) -> c_int {
    // SAFETY: as above.
    unsafe { (*state.cast::<State<'_, '_>>()).answer(|state| state.start_picture(picture)) }
}

unsafe extern "C" fn on_display(state: *mut c_void, display: *mut sys::Display) -> c_int {
    // SAFETY: as above. The pointer is null only at the end of the stream.
    unsafe {
        (*state.cast::<State<'_, '_>>())
            .answer(|state| display.as_ref().map_or(Some(1), |shown| state.show_picture(shown.surface)))
    }
}
