//! Detects damaged packets without decoding. Sparse decoding would miss damage in the packets that it skips, so a file
//! with a suspect packet is decoded in full.

use memchr::memmem;

/// Whether an H.264 or HEVC packet consists of NAL units whose 4-byte lengths add up, and which never have three zero
/// bytes in a row. The codecs escape those everywhere except in padding.
pub fn has_valid_nal_units(mut packet: &[u8]) -> bool {
    while let Some((length, rest)) = packet.split_first_chunk() {
        let Some((unit, rest)) = rest.split_at_checked(u32::from_be_bytes(*length) as usize) else { return false };
        let unpadded = unit.strip_suffix(&[0; 4]).unwrap_or(unit);
        if unit.first().is_none_or(|header| header & 0x80 != 0) || memmem::find(unpadded, &[0; 3]).is_some() {
            return false;
        }
        packet = rest;
    }
    packet.is_empty()
}

/// Whether a packet has a long run of zeros, as a lost disk block or an incomplete download leaves.
pub fn has_a_hole(packet: &[u8]) -> bool {
    memmem::find(packet, &[0; 64]).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_must_add_up_and_zeros_must_be_escaped() {
        assert!(has_valid_nal_units(&[0, 0, 0, 1, 0x09, 0, 0, 0, 5, 0x65, 0, 0, 3, 1]));
        assert!(!has_valid_nal_units(&[0, 0, 0, 5, 0x65, 0, 0, 0, 1]));
        assert!(!has_valid_nal_units(&[0, 0, 0, 9, 0x65, 1]));
        assert!(!has_valid_nal_units(&[0; 8]));
    }
}
