//! Wraps the few FFmpeg calls that ffmpeg-next has no safe API for. All of the crate's `unsafe` code is here.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Once;

use ffmpeg_next::error::ENOMEM;
use ffmpeg_next::format::context::{Input, StreamIo};
use ffmpeg_next::packet::Ref;
use ffmpeg_next::software::scaling::Context as Scaler;
use ffmpeg_next::{Dictionary, DictionaryRef, Error, Packet, Stream, ffi};

thread_local! {
    static LOGGED_ERRORS: Cell<usize> = const { Cell::new(0) };
    static HAS_MET_THE_PIXEL_LIMIT: Cell<bool> = const { Cell::new(false) };
}

/// Silences FFmpeg's log, and counts the errors in it.
pub fn initialize() {
    /// This is generic because the type of `va_list` differs by platform.
    extern "C" fn count_errors<Arguments>(_: *mut c_void, level: c_int, format: *const c_char, _: Arguments) {
        if level <= ffi::AV_LOG_ERROR {
            LOGGED_ERRORS.set(LOGGED_ERRORS.get() + 1);
            // SAFETY: a log message's format is a C string.
            if unsafe { CStr::from_ptr(format) }.to_string_lossy().contains("max pixel count") {
                HAS_MET_THE_PIXEL_LIMIT.set(true);
            }
        }
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        ffmpeg_next::init().ok();
        // SAFETY: the callback keeps none of its pointers, and may be called from any thread.
        unsafe { ffi::av_log_set_callback(Some(count_errors)) };
    });
}

/// Like `input_from_stream`, but limits the size of the frames that are decoded while the streams are probed.
pub fn open_input(mut io: StreamIo, options: Dictionary, max_pixels: u64) -> Result<Input, Error> {
    // SAFETY: a failed open frees the context. After that `input` owns it, and `io`, which it reads through.
    let mut input = unsafe {
        let mut context = ffi::avformat_alloc_context();
        let fresh = context.as_mut().ok_or(Error::Other { errno: ENOMEM })?;
        fresh.pb = io.as_mut_ptr();
        fresh.flags |= ffi::AVFMT_FLAG_CUSTOM_IO;
        let mut options = options.disown();
        let status = ffi::avformat_open_input(&mut context, std::ptr::null(), std::ptr::null_mut(), &mut options);
        drop(Dictionary::own(options));
        if status < 0 {
            return Err(status.into());
        }
        Input::wrap_with_custom_io(context, io)
    };
    let limit = Dictionary::from_iter([("max_pixels", max_pixels.to_string().as_str())]);
    // SAFETY: the call takes a dictionary for each stream that the input has now, and leaves each valid or null.
    let status = unsafe {
        let mut each: Vec<_> = (0..input.nb_streams()).map(|_| limit.clone().disown()).collect();
        let status = ffi::avformat_find_stream_info(input.as_mut_ptr(), each.as_mut_ptr());
        each.into_iter().for_each(|options| drop(Dictionary::own(options)));
        status
    };
    if status < 0 { Err(status.into()) } else { Ok(input) }
}

/// Whether a decoder has refused a frame for its size since the last call. Only FFmpeg's log says so.
pub fn take_pixel_limit() -> bool {
    HAS_MET_THE_PIXEL_LIMIT.take()
}

/// The errors that FFmpeg has logged on this thread since the last call.
pub fn take_logged_errors() -> usize {
    LOGGED_ERRORS.take()
}

/// Whether an edit list cuts this packet's frame.
pub fn is_discarded(packet: &Packet) -> bool {
    // SAFETY: the pointer is to the packet's own struct, which lives as long as the borrow.
    unsafe { (*packet.as_ptr()).flags & ffi::AV_PKT_FLAG_DISCARD != 0 }
}

/// How many packets the container's index lists, after any edit list.
pub fn indexed_packets(stream: &Stream) -> usize {
    // SAFETY: the stream borrows its open input, and the call only reads.
    unsafe { ffi::avformat_index_get_entries_count(stream.as_ptr()).try_into().unwrap_or(0) }
}

/// A pixel's width over its height, where the container states it.
pub fn pixel_aspect(stream: &Stream) -> Option<f64> {
    // SAFETY: the stream borrows its open input.
    let ratio = unsafe { (*stream.as_ptr()).sample_aspect_ratio };
    (ratio.num > 0 && ratio.den > 0).then(|| f64::from(ratio.num) / f64::from(ratio.den))
}

/// Reads a metadata tag. ffmpeg-next's own getter assumes UTF-8 without checking.
pub fn tag(tags: &DictionaryRef, key: &CStr) -> String {
    // SAFETY: the dictionary is null or belongs to an open input, which `tags` borrows. An entry's value is a C string.
    unsafe {
        let entry = ffi::av_dict_get(tags.as_ptr(), key.as_ptr(), std::ptr::null(), 0);
        entry.as_ref().map(|entry| CStr::from_ptr(entry.value).to_string_lossy().into_owned()).unwrap_or_default()
    }
}

/// Returns the file's start time in seconds, which a player shows as 0.
pub fn start_of(input: &Input) -> Option<f64> {
    // SAFETY: the pointer is to the open input's own struct.
    let microseconds = unsafe { (*input.as_ptr()).start_time };
    (microseconds != ffi::AV_NOPTS_VALUE).then_some(microseconds as f64 / 1e6)
}

/// Tells the scaler its source's matrix and range, without which it assumes BT.601. A pixel format that implies the
/// full range keeps it.
pub fn set_source_colours(scaler: &mut Scaler, matrix: c_int, is_full_range: bool) {
    let mut source_table = std::ptr::null_mut();
    let mut target_table = std::ptr::null_mut();
    let [mut source_range, mut target_range, mut brightness, mut contrast, mut saturation] = [0; 5];
    // SAFETY: the scaler is initialized and exclusively borrowed. The tables belong to it or are static, and
    // `sws_getCoefficients` gives the default table for any matrix that it does not know.
    unsafe {
        let found = ffi::sws_getColorspaceDetails(
            scaler.as_mut_ptr(),
            &mut source_table,
            &mut source_range,
            &mut target_table,
            &mut target_range,
            &mut brightness,
            &mut contrast,
            &mut saturation,
        );
        if found >= 0 {
            ffi::sws_setColorspaceDetails(
                scaler.as_mut_ptr(),
                ffi::sws_getCoefficients(matrix),
                source_range | c_int::from(is_full_range),
                target_table,
                target_range,
                brightness,
                contrast,
                saturation,
            );
        }
    }
}
