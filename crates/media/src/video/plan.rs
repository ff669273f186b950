//! Plans which packets must be decoded to get the wanted frames.

use super::container::PacketInfo;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// No wanted frame depends on it.
    Skip,
    /// It is needed only if it is a reference frame, which the decoder can tell from its header.
    DecodeIfReference,
    Decode,
}

/// An action for each packet, in decoding order. A wanted frame needs the packets from its keyframe up to its own.
pub fn sparse(packets: &[PacketInfo], wanted: impl Iterator<Item = usize>) -> Vec<Action> {
    let mut actions = vec![Action::Skip; packets.len()];
    for target in wanted {
        // In an open GOP, a frame shown before its keyframe also refers to the previous GOP.
        let is_start = |packet: &PacketInfo| packet.is_key && packet.pts <= packets[target].pts;
        let start = packets[..=target].iter().rposition(is_start).unwrap_or(0);
        for action in actions[start..target].iter_mut().filter(|action| **action == Action::Skip) {
            *action = Action::DecodeIfReference;
        }
        actions[target] = Action::Decode;
    }
    actions
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(wanted: &[usize]) -> String {
        // These are two open GOPs in decoding order: I0 P3 B1 B2 | I6 B4 B5 P8 B7
        let packets = [0, 3, 1, 2, 6, 4, 5, 8, 7].map(|pts| PacketInfo {
            pts: Some(pts),
            duration: 1,
            is_key: pts % 6 == 0,
            is_shown: true,
        });
        sparse(&packets, wanted.iter().copied()).iter().map(|&action| ['.', 'r', 'D'][action as usize]).collect()
    }

    #[test]
    fn a_group_is_left_after_its_last_wanted_frame() {
        assert_eq!(plan(&[2]), "rrD......");
        assert_eq!(plan(&[0, 7]), "D...rrrD.");
    }

    #[test]
    fn a_frame_shown_before_its_keyframe_needs_the_group_before() {
        assert_eq!(plan(&[5]), "rrrrrD...");
    }
}
