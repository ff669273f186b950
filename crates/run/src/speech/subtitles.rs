//! Writes cues as WebVTT or SRT.

use hvo_core::console::printable;
use hvo_core::procedure::{Cue, tidy};
use hvo_source::CHAPTERS_HEADER;

#[derive(Clone, Copy)]
pub enum SubtitleFormat {
    WebVtt,
    Chapters,
    Srt,
}

impl SubtitleFormat {
    pub fn of(self, cues: &[Cue]) -> String {
        let block = |(number, cue): (usize, &Cue)| {
            format!("{number}\n{} --> {}\n{}\n\n", self.time(cue.start), self.time(cue.end), self.line(&cue.text))
        };
        let header = match self {
            Self::WebVtt => "WEBVTT\n\n".to_owned(),
            Self::Chapters => format!("{CHAPTERS_HEADER}\n\n"),
            Self::Srt => String::new(),
        };
        header + &(1..).zip(cues).map(block).collect::<String>()
    }

    fn time(self, seconds: f64) -> String {
        let total = (seconds * 1e3).round() as u64;
        let mark = if matches!(self, Self::Srt) { ',' } else { '.' };
        format!(
            "{:02}:{:02}:{:02}{mark}{:03}",
            total / 3_600_000,
            total / 60_000 % 60,
            total / 1_000 % 60,
            total % 1_000
        )
    }

    /// SRT has no escapes, so only what would start a cue is changed.
    fn line(self, text: &str) -> String {
        let text = printable(&tidy(text));
        match self {
            Self::Srt => text.replace("-->", "→"),
            _ => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_reads_back_and_text_stays_text() {
        let cue = |start, end, text: &str| Cue { start, end, text: text.into() };
        let plain = [cue(0.02, 59.999, "Boil it."), cue(3_661.5, 40_000.0, "42")];
        let marked = [cue(1.0, 2.0, "<b>R&D</b> 00:01.000 --> 00:02.000")];
        let folder = tempfile::tempdir().unwrap();
        for (form, cues) in
            [(SubtitleFormat::Srt, &plain[..]), (SubtitleFormat::WebVtt, &plain), (SubtitleFormat::WebVtt, &marked)]
        {
            let file = folder.path().join("speech");
            std::fs::write(&file, form.of(cues)).unwrap();
            assert_eq!(hvo_source::speech_in(&file).unwrap(), cues);
        }
    }
}
