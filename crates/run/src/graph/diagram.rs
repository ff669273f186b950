//! Draws a graph as Mermaid, DOT or SVG. Steps come from users, so each format escapes them.

use std::fmt::Write;

use hvo_core::console::printable;
use hvo_core::ordering::PartialOrder;
use hvo_core::procedure::shortened;
use itertools::Itertools;
use maud::{Markup, html};

use super::{Edge, Graph};

/// A step's text is truncated after this many characters.
const SHOWN_CHARS: usize = 60;
/// These are in SVG units: the height of a row, the width of its text, and the furthest that an edge curves out.
const ROW: usize = 26;
const TEXT_WIDTH: usize = 470;
const SWING: usize = 70;

pub struct Diagram {
    /// Each label starts with its step's number.
    labels: Vec<String>,
    stages: Vec<Vec<usize>>,
    /// A predicted edge has its probability, and a labelled one has none.
    edges: Vec<([usize; 2], Option<String>)>,
}

impl Diagram {
    pub fn of_label(steps: &[String], before: &PartialOrder) -> Self {
        let label =
            |(number, text): (usize, &String)| format!("{number}. {}", shortened(&printable(text), SHOWN_CHARS));
        let edges = before.direct().into_iter().map(|edge| (edge, None)).collect();
        Self { labels: (1..).zip(steps).map(label).collect(), stages: before.stages(), edges }
    }

    pub fn of_graph(steps: &[String], graph: &Graph) -> Self {
        let edge = |Edge { from, to, probability }| ([from, to], Some(format!("{:.0}%", 100.0 * probability)));
        Self { edges: graph.edges().into_iter().map(edge).collect(), ..Self::of_label(steps, &graph.before) }
    }

    pub fn mermaid(&self) -> String {
        let escape = |c: char| {
            if c.is_ascii_punctuation() && !",.'-()/".contains(c) { format!("#{};", c as u32) } else { c.into() }
        };
        let mut text = String::from("flowchart TD\n");
        for (at, label) in self.labels.iter().enumerate() {
            // Mermaid would take "1. " for the start of a list.
            writeln!(text, "  s{at}[\"{}\"]", label.replacen(". ", ": ", 1).chars().map(escape).join("")).ok();
        }
        for ([from, to], sure) in &self.edges {
            writeln!(text, "  s{from} -->{} s{to}", sure.iter().map(|sure| format!("|\"{sure}\"|")).join("")).ok();
        }
        text
    }

    pub fn dot(&self) -> String {
        let mut text = String::from("digraph steps {\n  node [shape=box];\n");
        for (at, label) in self.labels.iter().enumerate() {
            let escaped = label.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
            writeln!(text, "  s{at} [label=\"{escaped}\"];").ok();
        }
        for ([from, to], sure) in &self.edges {
            writeln!(text, "  s{from} -> s{to}{};", sure.iter().map(|sure| format!(" [label=\"{sure}\"]")).join(""))
                .ok();
        }
        text + "}\n"
    }

    /// Draws a row for each step and a band for each stage, so that no edge crosses any text.
    pub fn svg(&self) -> Markup {
        let in_rows = self.stages.concat();
        let middle_of = |step: usize| in_rows.iter().position(|&own| own == step).unwrap_or(0) * ROW + ROW / 2;
        let left = SWING + 10;
        let (width, height) = (left + TEXT_WIDTH, in_rows.len() * ROW);
        let path = |[from, to]: [usize; 2]| {
            let [top, bottom] = [from, to].map(middle_of);
            let rows = (bottom - top) / ROW;
            let out = left - if rows == 1 { 0 } else { SWING.min(14 * rows) };
            format!("M{left} {top}C{out} {top} {out} {bottom} {left} {bottom}")
        };
        let ancestors = |step: usize| {
            let own = self.edges.iter().filter(|([_, to], _)| *to == step);
            own.map(|([from, _], sure)| format!("after {} {}", from + 1, sure.as_deref().unwrap_or_default()))
                .join("\n")
        };
        html! {
            svg.graph xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (width) " " (height) } width=(width) font-family="sans-serif" font-size="13" fill="currentColor" {
                @for stage in self.stages.iter().step_by(2) {
                    rect y=(middle_of(stage[0]) - ROW / 2) width=(width) height=(stage.len() * ROW) fill="#888" fill-opacity="0.14" {}
                }
                @for (edge, sure) in &self.edges {
                    path d=(path(*edge)) fill="none" stroke="#3f83d4" stroke-width="1.6" { @if let Some(sure) = sure { title { (sure) } } }
                }
                @for &step in &in_rows {
                    circle cx=(left) cy=(middle_of(step)) r="4" fill="#3f83d4" { title { (ancestors(step)) } }
                    text x=(left + 12) y=(middle_of(step) + 4) { (self.labels[step]) }
                }
            }
        }
    }
}
