//! Scalars as TensorBoard reads them: `Event` messages of protocol buffers, framed as TFRecords.

use crc::{CRC_32_ISCSI, Crc};

/// TensorBoard reads the files with "tfevents" in their names.
pub const FILE: &str = "events.out.tfevents.0.hvo";

/// The record that a file begins with. Times are in Unix seconds.
pub fn header(time: f64) -> Vec<u8> {
    record(time, 0, &field(3, b"brain.Event:2"))
}

pub fn scalars(time: f64, step: usize, values: &[(&str, f64)]) -> Vec<u8> {
    const SIMPLE_VALUE: u8 = 2 << 3 | 5;
    let value = |&(tag, value): &(&str, f64)| {
        field(1, &[&field(1, tag.as_bytes())[..], &[SIMPLE_VALUE], &(value as f32).to_le_bytes()].concat())
    };
    record(time, step, &field(5, &values.iter().flat_map(value).collect::<Vec<_>>()))
}

fn record(time: f64, step: usize, content: &[u8]) -> Vec<u8> {
    const WALL_TIME: u8 = 1 << 3 | 1;
    const STEP: u8 = 2 << 3;
    let event = [&[WALL_TIME][..], &time.to_le_bytes(), &[STEP], &varint(step), content].concat();
    let checksum = |bytes: &[u8]| {
        Crc::<u32>::new(&CRC_32_ISCSI).checksum(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
    };
    let length = (event.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &event, &checksum(&event)].concat()
}

/// A field of bytes, or a message within a message.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2][..], &varint(bytes.len()), bytes].concat()
}

fn varint(value: usize) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}
