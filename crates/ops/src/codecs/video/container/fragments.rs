//! Fragmented MP4, which lists its packets in many small tables between them.

use mp4_atom::{Tfdt, Tfhd, Trex, Trun};

use super::boxes::{Body, damaged};
use super::track::{MAX_FRAMES, Sample, Track, changed_encoding, too_many_frames};
use crate::codecs::video::file::Fault;

/// The bit of a sample's flags that says that decoding cannot start there.
const IS_NO_KEY: u32 = 1 << 16;

pub(super) struct Fragments {
    track_id: u32,
    /// Of all tracks: one track's packets may start where another's end.
    defaults: Vec<Trex>,
    /// The time at which the next packet is decoded.
    clock: i64,
}

impl Fragments {
    pub(super) fn new(extends: Body<'_>, track_id: u32, clock: i64) -> Result<Self, Fault> {
        let defaults = extends.all(b"trex")?.into_iter().map(Body::parse).collect::<Result<_, _>>()?;
        Ok(Self { track_id, defaults, clock })
    }

    /// Adds the packets of a `moof` box, which starts at byte `start` of the file.
    pub(super) fn add(&mut self, fragment: Body<'_>, start: u64, track: &mut Track) -> Result<(), Fault> {
        let mut next = start;
        for part in fragment.all(b"traf")? {
            let header = part.parse_child::<Tfhd>()?;
            let defaults = self.defaults.iter().find(|defaults| defaults.track_id == header.track_id);
            let defaults = defaults.ok_or_else(|| damaged(b"trex"))?;
            let is_ours = header.track_id == self.track_id;
            if is_ours
                && header.sample_description_index.unwrap_or(defaults.default_sample_description_index) > 1
            {
                return Err(changed_encoding());
            }
            if let Some(time) = part.parse_optional::<Tfdt>()?.filter(|_| is_ours) {
                self.clock = time.base_media_decode_time.min(1 << 61) as i64;
            }
            let base =
                header.base_data_offset.unwrap_or(if header.default_base_is_moof { start } else { next });
            next = base;
            for run in part.all(b"trun")? {
                let run = run.parse::<Trun>()?;
                next = run.data_offset.map_or(next, |offset| base.saturating_add_signed(offset.into()));
                if run.samples.len() > MAX_FRAMES - track.samples.len() {
                    return Err(too_many_frames());
                }
                for entry in &run.samples {
                    let size =
                        entry.size.or(header.default_sample_size).unwrap_or(defaults.default_sample_size);
                    if is_ours {
                        let flags = entry
                            .flags
                            .or(header.default_sample_flags)
                            .unwrap_or(defaults.default_sample_flags);
                        let duration = entry.duration.or(header.default_sample_duration);
                        let time = self.clock + i64::from(entry.cts.unwrap_or(0) as i32);
                        let is_key = flags & IS_NO_KEY == 0;
                        track.samples.push(Sample {
                            offset: next,
                            time,
                            tie: 0,
                            size,
                            is_key,
                            has_picture: true,
                        });
                        track.last_duration = duration.unwrap_or(defaults.default_sample_duration).into();
                        self.clock += track.last_duration;
                    }
                    next = next.saturating_add(size.into());
                }
            }
        }
        Ok(())
    }
}
