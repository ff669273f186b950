//! Small charts as SVG and HTML. Their colours come from the style sheet, so they follow the light or dark theme.

use indicatif::HumanCount;
use itertools::Itertools;
use maud::{Markup, html};

use super::{Route, table};

/// The drawing's size, and the edges of the plot within it.
const VIEW: &str = "0 0 360 196";
const LEFT: f64 = 52.0;
const RIGHT: f64 = 340.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 152.0;
/// A line of more points than this has no dots.
const FEW_POINTS: usize = 30;

/// An axis that starts and ends on round numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Axis {
    low: f64,
    high: f64,
    step: f64,
}

/// The smallest of 1, 2 and 5 times a power of ten that is at least `size`.
fn round_step(size: f64) -> f64 {
    let power = 10f64.powf(size.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|&step| step >= size).unwrap_or(10.0 * power)
}

/// Formats a number without floating-point noise.
fn number(value: f64) -> String {
    ((value * 1e6).round() / 1e6 + 0.0).to_string()
}

impl Axis {
    /// The axis always includes 0.
    fn over(values: impl Iterator<Item = f64>, smallest_step: f64) -> Self {
        let (low, high) = values.fold((0.0, 0.0), |(low, high), value| (value.min(low), value.max(high)));
        let step = round_step(((high - low) / 5.0).max(smallest_step));
        Self { low: (low / step).floor() * step, high: (high / step).ceil().max(1.0) * step, step }
    }

    fn ticks(self) -> impl Iterator<Item = f64> {
        (0..=((self.high - self.low) / self.step).round() as usize).map(move |at| self.low + at as f64 * self.step)
    }

    fn place(self, value: f64, from: f64, to: f64) -> f64 {
        (10.0 * (from + (value - self.low) / (self.high - self.low) * (to - from))).round() / 10.0
    }

    fn x(self, value: f64) -> f64 {
        self.place(value, LEFT, RIGHT)
    }

    fn y(self, value: f64) -> f64 {
        self.place(value, BOTTOM, TOP)
    }
}

fn plot(x_label: &str, x_ticks: impl Iterator<Item = (f64, String)>, y: Axis, marks: Markup) -> Markup {
    html! {
        svg viewBox=(VIEW) role="img" aria-label={ "A chart over " (x_label) } {
            @for tick in y.ticks() {
                line.grid x1=(LEFT) x2=(RIGHT) y1=(y.y(tick)) y2=(y.y(tick)) {}
                text x=(LEFT - 6.0) y=(y.y(tick) + 5.0) text-anchor="end" { (number(tick)) }
            }
            @for (at, label) in x_ticks { text x=(at) y=(BOTTOM + 18.0) text-anchor="middle" { (label) } }
            text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 38.0) text-anchor="middle" { (x_label) }
            (marks)
        }
    }
}

/// The chart's values as a table, which a finger, a keyboard and a screen reader can reach.
fn values<'a>(header: impl IntoIterator<Item = &'a str>, rows: impl Iterator<Item = Vec<String>>) -> Markup {
    let rows = [header.into_iter().map(String::from).collect()].into_iter().chain(rows).collect_vec();
    html! { details { summary { "Values" } (table(&rows)) } }
}

pub struct Column {
    pub label: String,
    pub value: f64,
    pub interval: Option<[f64; 2]>,
    /// The value as it is listed below the chart.
    pub detail: String,
}

pub fn columns(x_label: &str, columns: &[Column]) -> Markup {
    let y = Axis::over(columns.iter().map(|column| column.interval.map_or(column.value, |[_, high]| high)), 1.0);
    let width = (RIGHT - LEFT) / columns.len().max(1) as f64;
    let middle = |at: usize| (10.0 * (LEFT + width * (at as f64 + 0.5))).round() / 10.0;
    let half = (0.42 * width).min(22.0).round();
    let ticks = columns.iter().enumerate().step_by(columns.len().div_ceil(7).max(1));
    let marks = html! {
        @for (at, Column { value, interval, .. }) in columns.iter().enumerate() {
            rect.series-0 x=(middle(at) - half) y=(y.y(*value)) width=(2.0 * half) height=(number(BOTTOM - y.y(*value))) rx="1.5" {}
            @if let Some([low, high]) = interval { line.whisker x1=(middle(at)) x2=(middle(at)) y1=(y.y(*low)) y2=(y.y(*high)) {} }
        }
    };
    let rows = columns.iter().map(|column| vec![column.label.clone(), column.detail.clone()]);
    html! {
        (plot(x_label, ticks.map(|(at, column)| (middle(at), column.label.clone())), y, marks))
        (values([x_label, ""], rows))
    }
}

/// Uses about 16 bins of a round width. The last bin also takes the top 1% of values, which would flatten the rest.
pub fn histogram(x_label: &str, mut values: Vec<f64>, smallest_bin: f64) -> Markup {
    values.sort_by(f64::total_cmp);
    let quantile = |share: f64| values.get((share * values.len() as f64) as usize).copied().unwrap_or(0.0);
    let width = round_step(((quantile(0.99) - quantile(0.0)) / 20.0).max(smallest_bin));
    let bin = |value: f64| (value / width + 1e-9) as usize;
    let first = bin(quantile(0.0));
    let last = bin(quantile(0.99));
    let column = |at: usize| {
        let count = values.iter().filter(|&&value| bin(value).min(last) == at).count();
        let is_open = at == last && values.last().is_some_and(|&highest| bin(highest) > last);
        let label = number(at as f64 * width) + if is_open { "+" } else { "" };
        Column { detail: count.to_string(), label, value: count as f64, interval: None }
    };
    columns(x_label, &(first..=last).map(column).collect::<Vec<_>>())
}

pub struct Bar {
    pub label: String,
    /// A link to the procedures that the label names.
    pub route: Option<Route>,
    pub count: usize,
    /// Drawn after the count, in another colour.
    pub lost: usize,
}

/// Draws horizontal bars, which suit labels that are words.
pub fn bars(bars: &[Bar]) -> Markup {
    let most = bars.iter().map(|bar| bar.count + bar.lost).max().unwrap_or(0).max(1);
    let width = |count: usize| format!("width: {:.1}%", 100.0 * count as f64 / most as f64);
    html! {
        .bars { @for Bar { label, route, count, lost } in bars {
            a href=[route] title=(label) { (label) }
            .bar { i.series-0 style=(width(*count)) {} i.series-1 style=(width(*lost)) {} }
            span { @if *lost > 0 { small { "−" (HumanCount(*lost as u64)) " " } } (HumanCount(*count as u64)) }
        } }
    }
}

pub type Series<'a> = (&'a str, Vec<[f64; 2]>);

fn legend(series: &[Series]) -> Markup {
    html! { .legend { @for (at, (name, _)) in series.iter().enumerate() { span { i class={ "series-" (at) } {} (name) } } } }
}

fn marks(series: &[Series], place: impl Fn(f64) -> f64, y: Axis) -> Markup {
    html! {
        @for (at, (_, points)) in series.iter().enumerate() {
            g class={ "series-" (at) } {
                polyline points={ @for [a, b] in points { (place(*a)) "," (y.y(*b)) " " } } {}
                @for [a, b] in points.iter().filter(|_| points.len() <= FEW_POINTS) {
                    circle cx=(place(*a)) cy=(y.y(*b)) r="2.5" {}
                }
            }
        }
    }
}

/// A long curve is listed at a few of its points.
fn values_of(x_label: &str, series: &[Series]) -> Markup {
    let xs = series.iter().take(1).flat_map(|(_, points)| points).map(|[x, _]| *x).collect_vec();
    let cell = |points: &[[f64; 2]], x: f64| match points.iter().find(|point| point[0] == x) {
        Some([_, y]) if y.abs() < 10.0 => format!("{y:.3}"),
        Some([_, y]) => format!("{y:.1}"),
        None => "-".into(),
    };
    let row = |&x: &f64| [number(x)].into_iter().chain(series.iter().map(|(_, points)| cell(points, x))).collect();
    let header = [x_label].into_iter().chain(series.iter().map(|(name, _)| *name));
    values(header, xs.iter().step_by(xs.len().div_ceil(FEW_POINTS).max(1)).map(row))
}

pub fn lines(x_label: &str, series: &[Series]) -> Markup {
    let points = || series.iter().flat_map(|(_, points)| points);
    let x = Axis::over(points().map(|[x, _]| *x), 1.0);
    let y = Axis::over(points().map(|[_, y]| *y), 1e-3);
    let ticks = x.ticks().map(|tick| (x.x(tick), number(tick)));
    html! { (plot(x_label, ticks, y, marks(series, |value| x.x(value), y))) (legend(series)) (values_of(x_label, series)) }
}

/// Plots scores over the values of a setting, spaced evenly. The first series must have every value, in order.
pub fn sweep(x_label: &str, series: &[Series]) -> Markup {
    let tried: Vec<f64> = series.iter().take(1).flat_map(|(_, points)| points).map(|[x, _]| *x).collect();
    let x = Axis { low: -0.5, high: tried.len() as f64 - 0.5, step: 1.0 };
    let place = |value: f64| x.x(tried.partition_point(|&other| other < value) as f64);
    let y = Axis::over(series.iter().flat_map(|(_, points)| points).map(|[_, y]| *y), 1e-3);
    let ticks = tried.iter().map(|&value| (place(value), number(value)));
    html! { (plot(x_label, ticks, y, marks(series, place, y))) (legend(series)) (values_of(x_label, series)) }
}

/// Plots points that are centred on 0, without axes, since their coordinates have no unit.
pub fn scatter(series: &[Series]) -> Markup {
    let reach =
        series.iter().flat_map(|(_, points)| points).flatten().fold(1e-9, |most: f64, value| most.max(value.abs()));
    let place = |value: f64| format!("{:.1}", 145.0 * value / reach);
    html! {
        svg.scatter viewBox="-180 -150 360 300" role="img" aria-label="A scatter plot" {
            @for (at, (_, points)) in series.iter().enumerate() {
                g class={ "series-" (at) } { @for [x, y] in points { circle cx=(place(*x)) cy=(place(*y)) r="2.6" {} } }
            }
        }
        (legend(series))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_end_on_round_numbers_and_are_never_empty() {
        let ticks =
            |values: &[f64]| Axis::over(values.iter().copied(), 1e-3).ticks().map(number).collect::<Vec<_>>().join(" ");
        assert_eq!(ticks(&[3.0, 87.0]), "0 20 40 60 80 100");
        assert_eq!(ticks(&[-0.12, 0.31]), "-0.2 -0.1 0 0.1 0.2 0.3 0.4");
        assert_eq!(ticks(&[]), "0 0.001");
    }

    #[test]
    fn a_histogram_counts_every_value_once_and_an_outlier_does_not_widen_it() {
        let values = (0..300).map(|at| f64::from(2 + at % 3)).chain([5_000.0]).collect();
        let chart = histogram("steps", values, 1.0).into_string();
        let rows = chart.split_once("<tbody>").unwrap().1;
        let cells = rows.split('>').flat_map(|rest| rest.split('<').next()).filter(|text| !text.is_empty());
        assert_eq!(cells.collect_vec(), ["2", "100", "3", "100", "4+", "101"]);
    }
}
