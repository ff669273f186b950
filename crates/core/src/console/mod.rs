//! Text for people: notes and progress on stderr, and the tables that results are shown in.

pub mod scores;

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use comfy_table::{CellAlignment, Table, presets};
use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};

use crate::procedure::without_secrets;

/// How often a plain line is written when stderr is not a terminal.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static IS_SILENT: AtomicBool = AtomicBool::new(false);

/// Writes a line to stderr, above any progress bar. Unlike `eprintln!`, it survives a closed pipe.
#[macro_export]
macro_rules! note {
    ($($format:tt)*) => { $crate::console::write_note(&format!($($format)*)) };
}
pub use note;

pub fn write_note(line: &str) {
    if !IS_SILENT.load(Ordering::Relaxed) {
        BARS.suspend(|| writeln!(std::io::stderr(), "{}", printable(line))).ok();
    }
}

/// Runs `work` without notes or progress bars, because another process shows them.
pub fn silently<T>(work: impl FnOnce() -> T) -> T {
    struct Silence;
    impl Drop for Silence {
        fn drop(&mut self) {
            IS_SILENT.store(false, Ordering::Relaxed);
        }
    }
    IS_SILENT.store(true, Ordering::Relaxed);
    let _until_the_end = Silence;
    work()
}

/// Removes passwords, terminal control characters and the characters that XML forbids, which users' text may hold.
pub fn printable(text: &str) -> String {
    without_secrets(text).replace(|c| is_control_or_bidi(c) || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

/// Matches control characters, and those that reverse the direction of the text after them.
pub fn is_control_or_bidi(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Formats a count, as in "1 step" or "2 steps".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{} {noun}s", indicatif::HumanCount(number)),
    }
}

/// Formats a time, as in 1:05.50.
pub fn clock(seconds: f64) -> String {
    let hundredths = (seconds * 100.0).round() as u64;
    format!("{}:{:02}.{:02}", hundredths / 6_000, hundredths / 100 % 60, hundredths % 100)
}

/// Shows a bar with the rate and time left on a terminal, and otherwise a plain line now and then.
pub struct Progress {
    bar: ProgressBar,
    /// When the last plain line was written; `None` on a terminal.
    last_line: Option<Mutex<Instant>>,
}

impl Progress {
    pub fn new(label: &str, total: usize) -> Self {
        let template = "{prefix:.bold} {wide_bar:.cyan/dim} {human_pos}/{human_len}  {rate}  {eta} left  {msg}";
        Self::styled(label, Some(total as u64), template)
    }

    /// Makes a spinner, for a stream of unknown length.
    pub fn unbounded(label: &str) -> Self {
        Self::styled(label, None, "{spinner} {prefix:.bold} {human_pos}  {rate}")
    }

    fn styled(label: &str, total: Option<u64>, template: &str) -> Self {
        let write_rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            out.write_str(&rate(state.per_sec())).ok();
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid").with_key("rate", write_rate);
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        let bar = bar.with_style(style.progress_chars("━╸─")).with_prefix(printable(label));
        if std::io::stderr().is_terminal() && !IS_SILENT.load(Ordering::Relaxed) {
            Self { bar: BARS.add(bar), last_line: None }
        } else {
            Self { bar, last_line: Some(Mutex::new(Instant::now())) }
        }
    }

    /// Starts from work done earlier, which does not count towards the rate.
    pub fn resume_at(&self, done: usize) {
        self.bar.set_position(done as u64);
        self.bar.reset_eta();
    }

    pub fn set_total(&self, total: usize) {
        self.bar.set_length(total as u64);
    }

    pub fn set_detail(&self, detail: String) {
        self.bar.set_message(detail);
    }

    pub fn advance(&self, by: usize) {
        self.bar.inc(by as u64);
        let Some(Ok(mut last_line)) = self.last_line.as_ref().map(Mutex::try_lock) else { return };
        if last_line.elapsed() >= LINE_INTERVAL {
            *last_line = Instant::now();
            let bar = &self.bar;
            let label = bar.prefix();
            let done = bar.position();
            let rate = rate(bar.per_sec());
            let line = match bar.length() {
                Some(total) => {
                    format!("{label}: {done}/{total}, {rate}, {} left  {}", HumanDuration(bar.eta()), bar.message())
                }
                None => format!("{label}: {done}, {rate}"),
            };
            write_note(line.trim_end());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        BARS.remove(&self.bar);
    }
}

fn rate(per_second: f64) -> String {
    if per_second >= 1.0 { format!("{per_second:.1}/s") } else { format!("{:.1}/min", per_second * 60.0) }
}

/// Rounds coarsely, because an estimate should not look exact.
pub fn gigabytes(bytes: u64) -> String {
    format!("{:.1} GB", (bytes as f64 / 1e9).max(0.1))
}

/// Formats a table whose first `text_columns` are aligned to the left, and the others to the right.
pub fn table<Row: IntoIterator<Item = impl ToString>>(
    text_columns: usize,
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| cell.to_string()).collect::<Vec<_>>()));
    for (number, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        column.set_cell_alignment(if number < text_columns { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.trim_fmt() + "\n"
}
