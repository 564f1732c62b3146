//! A file's components, and how their blocks tile the image. Pairs are down, then across.

use std::ops::Range;

use super::header::Jpeg;
use crate::pixels::View;

pub(super) struct Frame {
    pub(super) size: [usize; 2],
    pub(super) mcus: [usize; 2],
    pub(super) is_ycbcr: bool,
    pub(super) components: Vec<Component>,
}

pub(super) struct Component {
    pub(super) id: u8,
    pub(super) quantization_number: u8,
    /// The blocks in one MCU.
    pub(super) sampling: [usize; 2],
    /// The pixels that one sample covers.
    pub(super) factors: [usize; 2],
    /// The blocks that hold some of the image. A scan of this component alone has just these.
    pub(super) used: [usize; 2],
    /// The blocks of all MCUs, which a scan of several components has.
    pub(super) grid: [usize; 2],
}

impl Frame {
    pub(super) fn read(jpeg: &Jpeg<'_>) -> Result<Self, String> {
        let unsupported = |what: &str| {
            format!("the file is a JPEG with {what}, which cannot be decoded; convert it to baseline JPEG")
        };
        let (listed, rest) = jpeg.frame[6..].as_chunks::<3>();
        let sampling = |&[_, both, _]: &[u8; 3]| [usize::from(both & 15), usize::from(both >> 4)];
        if !rest.is_empty()
            || listed.len() != jpeg.components
            || listed.iter().flat_map(sampling).any(|blocks| !(1..=4).contains(&blocks))
        {
            return Err("the JPEG is damaged: its frame header is invalid".into());
        }
        if !matches!(listed.len(), 1 | 3 | 4) {
            return Err(unsupported(&format!("{} components", listed.len())));
        }
        let densest = [0, 1].map(|axis| listed.iter().map(|each| sampling(each)[axis]).fold(1, usize::max));
        let mcus = [0, 1].map(|axis| jpeg.size[axis].div_ceil(8 * densest[axis]));
        let component = |entry @ &[id, _, quantization_number]: &[u8; 3]| {
            let sampling = sampling(entry);
            if densest[0] % sampling[0] != 0 || densest[1] % sampling[1] != 0 {
                return Err(unsupported("fractional subsampling"));
            }
            let factors = [0, 1].map(|axis| densest[axis] / sampling[axis]);
            let used = [0, 1].map(|axis| jpeg.size[axis].div_ceil(8 * factors[axis]));
            let grid = [0, 1].map(|axis| mcus[axis] * sampling[axis]);
            Ok(Component { id, quantization_number, sampling, factors, used, grid })
        };
        let components = listed.iter().map(component).collect::<Result<_, _>>()?;
        Ok(Self { size: jpeg.size, mcus, is_ycbcr: jpeg.is_ycbcr, components })
    }
}

impl Component {
    /// The blocks that hold a view's samples, and the samples next to them, which upsampling reads.
    pub(super) fn blocks_for(&self, view: View) -> [Range<usize>; 2] {
        [(0, view.top, view.height), (1, view.left, view.width)].map(|(axis, start, len)| {
            let (side, margin) = (8 * self.factors[axis], usize::from(self.factors[axis] == 2));
            let end = ((start + len) as usize + margin).div_ceil(side);
            (start as usize).saturating_sub(margin) / side..end.min(self.used[axis])
        })
    }
}
