//! Decodes HEIC, the format of phone photographs.

use std::borrow::Cow;
use std::ops::Range;

use hvo_core::workspace::without_panics;
use image::RgbaImage;
use image::metadata::Orientation;
use memchr::memmem;

use super::images::{Decoded, scaled_size};
use super::{MediaError, unreadable};

/// A box starts with its size and its name.
const HEADER: usize = 8;
/// The code of the only primaries that the decoder converts to sRGB by itself.
const DISPLAY_P3: u16 = 12;
/// A `colr` box with the defaults of ISO 23000-22: sRGB, the BT.601 matrix and full range.
const USUAL_COLOURS: &[u8] = b"\0\0\0\x13colrnclx\0\x01\0\x0d\0\x06\x80";

pub fn is_heif(bytes: &[u8]) -> bool {
    matches!(bytes.get(4..12), Some(b"ftypheic" | b"ftypheix" | b"ftypmif1" | b"ftypheim" | b"ftypheis"))
}

/// Finds the byte ranges of the boxes whose name and content start with `name`.
fn boxes<'a>(within: &'a [u8], name: &'static [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
    memmem::find_iter(within, name).filter_map(move |at| {
        let start = at.checked_sub(4)?;
        let size = u32::from_be_bytes(*within[start..].first_chunk()?) as usize;
        (4 + name.len()..=within.len() - start).contains(&size).then_some(start..start + size)
    })
}

/// The decoder treats an image that states no matrix as limited-range video, which washes out iPhone photographs. So
/// this copies the `meta` box and replaces the unused `pixi` property with the default colours. The copy goes at the
/// end of the file, so that no data offset changes.
fn with_usual_colours(bytes: &[u8], meta: Range<usize>) -> Option<Vec<u8>> {
    let mut copy = bytes[meta.clone()].to_vec();
    let spare = boxes(&copy, b"pixi").next()?;
    let parents = [b"meta", b"iprp", b"ipco"].map(|name| boxes(&copy, name).next());
    for parent in parents {
        let parent = parent.filter(|parent| parent.start < spare.start && spare.end <= parent.end)?;
        let size = (parent.len() - spare.len() + USUAL_COLOURS.len()) as u32;
        copy[parent.start..][..4].copy_from_slice(&size.to_be_bytes());
    }
    copy.splice(spare, USUAL_COLOURS.iter().copied());
    Some([&bytes[..meta.start + 4], b"free", &bytes[meta.start + HEADER..], &copy].concat())
}

pub fn decode(bytes: &[u8]) -> Result<Decoded, MediaError> {
    const DAMAGED: &str = "the HEIC image is damaged";
    let Some(meta) = boxes(bytes, b"meta").next() else { return unreadable(DAMAGED) };
    let properties = |name: &'static [u8]| {
        let all = &bytes[meta.clone()];
        boxes(all, name).map(move |found| &all[found.start + 4 + name.len()..found.end])
    };
    // The size is checked here, because the decoder has no limit of its own.
    for extent in properties(b"ispe") {
        if let [_version, width, height] = extent.as_chunks().0 {
            scaled_size(u32::from_be_bytes(*width).into(), u32::from_be_bytes(*height).into(), None)?;
        }
    }
    let stated = properties(b"colrnclx").next().is_none().then(|| with_usual_colours(bytes, meta.clone())).flatten();
    let stated = stated.map_or(Cow::from(bytes), Cow::from);
    let image = match without_panics(|| heif_oxide::decode_bytes(&stated)) {
        Some(Ok(image)) => image,
        Some(Err(cause)) => return unreadable(format!("the HEIC image cannot be read: {cause}")),
        None => return unreadable(DAMAGED),
    };
    let Some(pixels) = RgbaImage::from_raw(image.width, image.height, image.to_rgba8()) else {
        return unreadable(DAMAGED);
    };
    let is_converted = image.color.nclx.is_some_and(|colours| colours.primaries == DISPLAY_P3);
    let profile = properties(b"colrprof").next().filter(|_| image.color.icc_present && !is_converted);
    // The decoder has already applied the rotation.
    Ok(Decoded { pixels: pixels.into(), orientation: Orientation::NoTransforms, profile: profile.map(Vec::from) })
}
